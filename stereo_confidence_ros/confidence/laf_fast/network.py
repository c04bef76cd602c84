"""`laf_fast`: LAF-Net on cells of 4x4 pixels, then a correction of the disparity and a head at full size."""

from dataclasses import replace
from typing import Any

from ...kernels.nn.fused import concatenate
from ...matching import Match
from ..laf import LafConfig, LAFNet
from . import agreement, correction, pixel_cues, repetition, rows, scales
from .cell_estimator import CellEstimator, RatedCells
from .cells import BRIGHTNESS, COST_CHANNELS, DISPARITY_CHANNELS, IMAGE_CHANNELS, arrays_of, describe_cells
from .doubt import doubt_of_strips
from .pixel_cues import Surroundings
from .pixel_head import PixelHead
from .refinement import Refinement

# Where each further group of cost channels begins.
FIRST_AGREEMENT = COST_CHANNELS
FIRST_REPETITION = FIRST_AGREEMENT + agreement.CHANNELS
FIRST_QUARTER = FIRST_REPETITION + repetition.CHANNELS

REAL_TIME = LafConfig(
    cost=FIRST_QUARTER + scales.COST_CHANNELS,
    disparity=DISPARITY_CHANNELS + scales.SHAPE_CHANNELS,
    image=IMAGE_CHANNELS + rows.CHANNELS,
    steps=2,
    width=16,
    branch_kernels=(1,),
    attention_kernels=(1,),
    fusion_kernels=(1,),
    scale_kernels=(1,),
    predictor_kernels=(1, 1),
    pyramid=(32, 48, 64),
)


class FastLaf(CellEstimator):
    """Keywords replace fields of the `LafConfig`."""

    def __init__(self, **switches: Any) -> None:
        super().__init__()
        config = replace(REAL_TIME, **switches)
        self.network = LAFNet(config)
        self.chooser = scales.ScaleChooser(config.width)
        self.correction = correction.Correction(config.width, 1)
        self.refinement = Refinement(correction.HIDDEN)
        self.head = PixelHead(pixel_cues.CUES)

    def rate_cells(self, match: Match) -> RatedCells:
        assert match.halved is not None, "match with Needs(halved=True)"
        cells = describe_cells(match, REAL_TIME.cost, REAL_TIME.disparity, REAL_TIME.image)
        views = agreement.views_of(match, cells)
        agreement.write_agreement(views, cells.summary, cells.cost, FIRST_AGREEMENT)
        repetition.write_repetition(match, cells.summary, cells.cost, FIRST_REPETITION)
        scale_offsets = scales.write_scales(match.halved, cells, FIRST_QUARTER)
        strips = rows.write_row_structure(match.image, cells.texture, IMAGE_CHANNELS)
        brightness = cells.summary[:, BRIGHTNESS, None]

        logit, features = self.network([cells.cost, cells.shape, cells.texture])
        chosen = self.chooser(cells.summary, scale_offsets, features)
        summary = concatenate([chosen.disparity.detach(), chosen.base, brightness])
        corrected = self.correction(summary, logit, features)
        refined = self.refinement(views, corrected.choice.disparity, corrected.context, corrected.features)

        final_logit = refined.context[:, :1]
        planes = concatenate([refined.choice.disparity, brightness, final_logit]).detach().contiguous()
        surroundings = Surroundings(arrays_of(match), match.halved.disparity, planes, strips.cues)
        doubt = doubt_of_strips(cells.cost, refined.agreement, strips)
        steps = {
            "scales": (chosen, logit),
            "correction": (corrected.choice, corrected.context),
            "refinement": (refined.choice, final_logit),
        }
        parts = {"cell_steps": steps, "slope_logits": refined.slope_logits}
        return RatedCells(surroundings, refined.context, refined.slope_logits, doubt, parts)
