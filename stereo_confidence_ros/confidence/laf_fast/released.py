"""Version 1 of `laf_fast`, which the weight files of release 0.1.0 have."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ...kernels.nn.fused import concatenate
from ...matching import Match
from ...networks.layers import Convolution, blocks, convolutions, output_layer
from ..estimator import TOLERANCES
from ..laf import LafConfig, LAFNet
from . import correction, pixel_cues, rows
from .cell_estimator import CellEstimator, RatedCells
from .cells import BRIGHTNESS, COST_CHANNELS, DISPARITY, DISPARITY_CHANNELS, IMAGE_CHANNELS, arrays_of, describe_cells
from .choice import Choice, choose
from .pixel_cues import Surroundings
from .pixel_head import CONTEXT, PixelHead

REAL_TIME = LafConfig(
    cost=COST_CHANNELS,
    disparity=DISPARITY_CHANNELS,
    image=IMAGE_CHANNELS,
    steps=2,
    width=16,
    branch_kernels=(1,),
    attention_kernels=(1,),
    fusion_kernels=(1,),
    scale_kernels=(1,),
    predictor_kernels=(3, 1),
    pyramid=(32, 48, 48),
)
HIDDEN = 16


class Correction(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.network = blocks([Convolution(features + correction.CUES, 24, 1), *convolutions(24, HIDDEN, (3, 3))])
        self.last = output_layer(HIDDEN, correction.CANDIDATES + 1 + CONTEXT)

    def forward(self, summary: Tensor, logit: Tensor, features: Tensor) -> tuple[Choice, Tensor]:
        """The corrected cells and the pixel head's context, from the summary and LAF-Net's log-odds and features."""
        offsets, cues = correction.propose([summary], logit)
        hidden = self.network(concatenate([features, cues.to(features.dtype)]))
        outputs = self.last(hidden).float().contiguous()
        return choose(summary[:, DISPARITY, None], offsets, outputs), outputs[:, correction.CANDIDATES + 1 :]


class ReleasedLaf(CellEstimator):
    """Keywords replace fields of the `LafConfig`."""

    def __init__(self, **switches: Any) -> None:
        super().__init__()
        config = replace(REAL_TIME, **switches)
        self.network = LAFNet(config)
        self.correction = Correction(config.width)
        self.head = PixelHead(pixel_cues.OWN_CUES)

    def rate_cells(self, match: Match) -> RatedCells:
        assert match.halved is not None, "match with Needs(halved=True)"
        cells = describe_cells(match, COST_CHANNELS, DISPARITY_CHANNELS, IMAGE_CHANNELS)
        logit, features = self.network([cells.cost, cells.shape, cells.texture])
        corrected, context = self.correction(cells.summary, logit, features)
        planes = concatenate([corrected.disparity, cells.summary[:, BRIGHTNESS, None], context[:, :1]])
        # Reads repeat an array's edge, so one zero says "no structure", "no doubt" and "do not skip the head".
        strip_cues, slope_logits, head_logit, doubt = (
            torch.zeros(len(context), *channels, 1, 1, device=context.device)
            for channels in ([rows.STRIP_CUES], [len(TOLERANCES)], [1], [])
        )
        surroundings = Surroundings(arrays_of(match), match.halved.disparity, planes.detach().contiguous(), strip_cues)
        parts = {"match_logit": logit, "cell_steps": {"correction": (corrected, context[:, :1])}}
        return RatedCells(surroundings, context, slope_logits, head_logit, doubt, parts)
