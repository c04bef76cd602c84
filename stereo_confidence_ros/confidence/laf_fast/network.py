"""`laf_fast`: LAF-Net on cells of 4x4 pixels, then a correction of the disparity and a head at full size."""

from collections.abc import Sequence

from ...kernels.nn.fused import concatenate
from ...matching import Match, Needs
from ...networks.layers import Perceptron, output_layer
from .. import plane_fit
from . import agreement, correction, pixel_cues, repetition, rows, scales
from .cell_estimator import CellEstimator, RatedCells
from .cells import (
    BRIGHTNESS,
    COST_CHANNELS,
    DISPARITY,
    DISPARITY_CHANNELS,
    IMAGE_CHANNELS,
    arrays_of,
    describe_cells,
)
from .choice import choose
from .doubt import doubt_of_strips
from .pixel_cues import Surroundings
from .pixel_head import PixelHead
from .pointwise_laf import WIDTH, PointwiseLaf
from .refinement import Refinement

# Where each further group of cost channels begins.
FIRST_AGREEMENT = COST_CHANNELS
FIRST_REPETITION = FIRST_AGREEMENT + agreement.CHANNELS
FIRST_QUARTER = FIRST_REPETITION + repetition.CHANNELS
INPUTS = (
    FIRST_QUARTER + scales.COST_CHANNELS,
    DISPARITY_CHANNELS + scales.SHAPE_CHANNELS,
    IMAGE_CHANNELS + rows.CHANNELS,
)
CORRECTION_OUTPUTS = 16  # those of its choice, its rating, and a few features for the refinement
CORRECTION_RATING = correction.CANDIDATES + 1


class FastLaf(CellEstimator):
    """`pyramid` and `second_pyramid` are the widths of the coarser levels of LAF-Net and of the refinement."""

    needs = Needs(halved=True, narrowed=True)

    def __init__(self, pyramid: Sequence[int] = (24, 40, 56), second_pyramid: Sequence[int] = (24, 32)) -> None:
        super().__init__()
        self.network = PointwiseLaf(*INPUTS, tuple(pyramid))
        self.controls = output_layer(WIDTH, plane_fit.CONTROLS + scales.SCALES + 1)
        self.correction = Perceptron(WIDTH + correction.CUES + plane_fit.CUES, 24, CORRECTION_OUTPUTS)
        self.refinement = Refinement(WIDTH + CORRECTION_OUTPUTS, tuple(second_pyramid))
        self.head = PixelHead(pixel_cues.CUES)

    def rate_cells(self, match: Match) -> RatedCells:
        assert match.halved is not None, "match with Needs(halved=True)"
        cells = describe_cells(match, *INPUTS)
        views = agreement.views_of(match, cells)
        agreement.write_agreement(views, cells.summary, cells.cost, FIRST_AGREEMENT)
        repetition.write_repetition(match, cells.summary, cells.cost, FIRST_REPETITION)
        scale_offsets = scales.write_scales(match.halved, cells, FIRST_QUARTER)
        strips = rows.write_row_structure(match.image, cells.texture, IMAGE_CHANNELS)
        brightness = cells.summary[:, BRIGHTNESS, None]

        logit, features = self.network([cells.cost, cells.shape, cells.texture])
        controls = self.controls(features).float().contiguous()
        chosen = choose(cells.summary[:, DISPARITY, None], scale_offsets, controls[:, plane_fit.CONTROLS :])
        fit = plane_fit.fit_planes(chosen.disparity, controls)

        offsets, cues = correction.propose([chosen.disparity.detach(), fit.plane.detach(), brightness], logit)
        outputs = self.correction([features, cues, fit.cues]).float().contiguous()
        corrected = choose(chosen.disparity.detach(), offsets, outputs)
        refined = self.refinement(views, corrected.disparity, fit.plane, chosen, [features, outputs])

        final_logit = refined.context[:, :1]
        planes = concatenate([refined.choice.disparity, brightness, final_logit]).detach().contiguous()
        surroundings = Surroundings(arrays_of(match), match.halved.disparity, planes, strips.cues)
        doubt = doubt_of_strips(cells.cost, refined.agreement, strips, match.min_disparity + match.disparity_range)
        parts = {
            "cell_steps": {
                "scales": (chosen, logit),
                "correction": (corrected, outputs[:, CORRECTION_RATING, None]),
                "refinement": (refined.choice, final_logit),
            },
            "planes": {"first_plane": fit.plane, "second_plane": refined.plane},
            "slope_logits": refined.slope_logits,
            "head_logit": refined.head_logit,
            "doubt": doubt,
        }
        return RatedCells(surroundings, refined.context, refined.slope_logits, refined.head_logit, doubt, parts)
