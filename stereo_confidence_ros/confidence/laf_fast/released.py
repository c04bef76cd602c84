"""Version 1 of `laf_fast`, which the weight files of release 0.1.0 have."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...kernels.nn.fused import concatenate
from ...matching import Match
from ...networks.layers import Block, Convolution, blocks, convolutions, output_layer
from ..estimator import TOLERANCES
from ..laf import LafConfig, LAFNet
from . import agreement, correction, pixel_cues, repetition, rows
from .cell_estimator import CellEstimator, RatedCells
from .cells import BRIGHTNESS, COST_CHANNELS, DISPARITY, DISPARITY_CHANNELS, IMAGE_CHANNELS, arrays_of, describe_cells
from .choice import Choice, choose
from .doubt import doubt_of_strips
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
VERIFYING = replace(
    REAL_TIME, cost=COST_CHANNELS + agreement.CHANNELS + repetition.CHANNELS, image=IMAGE_CHANNELS + rows.CHANNELS
)
HIDDEN = 16


class Corrected(NamedTuple):
    choice: Choice
    features: Tensor  # of the last hidden layer
    context: Tensor  # the further outputs that were asked for


class Correction(nn.Module):
    def __init__(self, features: int, context: int) -> None:
        super().__init__()
        self.network = blocks([Convolution(features + correction.CUES, 24, 1), *convolutions(24, HIDDEN, (3, 3))])
        self.last = output_layer(HIDDEN, correction.CANDIDATES + 1 + context)

    def forward(self, summary: Tensor, logit: Tensor, features: Tensor) -> Corrected:
        """From the cells' summary, and LAF-Net's log-odds and features."""
        offsets, cues = correction.propose([summary], logit)
        hidden = self.network(concatenate([features, cues.to(features.dtype)]))
        outputs = self.last(hidden).float().contiguous()
        choice = choose(summary[:, DISPARITY, None], offsets, outputs)
        return Corrected(choice, hidden, outputs[:, correction.CANDIDATES + 1 :])


class Verification(nn.Module):
    """Rates the corrected cells again, now that the right view can be asked about their new disparity."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence = Block(Convolution(agreement.CHANNELS, 8, 3))
        self.mix = Block(Convolution(HIDDEN + 8, 24, 1))
        self.last = Convolution(24, CONTEXT + len(TOLERANCES), 1)
        nn.init.normal_(self.last.weight, std=0.1)

    def forward(self, features: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """The pixel head's context, and the log-odds that the slope through the cells is within each tolerance."""
        outputs = self.last(self.mix(concatenate([features, self.evidence(cues)]))).float().contiguous()
        context, slope_logits = outputs.split([CONTEXT, len(TOLERANCES)], 1)
        return context, slope_logits


class ReleasedLaf(CellEstimator):
    """Other keywords replace fields of the `LafConfig`.

    `verify` adds the cues of what was not measured, and the shortcut for smooth and sure cells.
    Release 0.1.0 had neither.
    """

    def __init__(self, verify: bool = False, **switches: Any) -> None:
        super().__init__()
        self._inputs = VERIFYING if verify else REAL_TIME
        config = replace(self._inputs, **switches)
        self.network = LAFNet(config)
        self.correction = Correction(config.width, 0 if verify else CONTEXT)
        self.verification = Verification() if verify else None
        self.head = PixelHead(pixel_cues.CUES if verify else pixel_cues.OWN_CUES, sure_logit=3.0)

    def rate_cells(self, match: Match) -> RatedCells:
        assert match.halved is not None, "match with Needs(halved=True)"
        cells = describe_cells(match, self._inputs.cost, DISPARITY_CHANNELS, self._inputs.image)
        if self.verification is not None:
            views = agreement.views_of(match, cells)
            agreement.write_agreement(views, cells.summary, cells.cost, COST_CHANNELS)
            repetition.write_repetition(match, cells.summary, cells.cost, COST_CHANNELS + agreement.CHANNELS)
            strips = rows.write_row_structure(match.image, cells.texture, IMAGE_CHANNELS)
        logit, features = self.network([cells.cost, cells.shape, cells.texture])
        corrected = self.correction(cells.summary, logit, features)
        parts: dict[str, Any] = {"match_logit": logit}
        if self.verification is not None:
            cues, _ = agreement.agreement_at(views, corrected.choice.disparity.detach().contiguous())
            context, slope_logits = self.verification(corrected.features, cues)
            strip_cues = strips.cues
            doubt = doubt_of_strips(cells.cost, cues, strips)
            parts["slope_logits"] = slope_logits
        else:
            # Reads repeat an array's edge, so one column of zeros says "no structure", "no doubt" and "not sure".
            context = corrected.context
            doubt = torch.zeros(len(context), 1, 1, device=context.device)
            strip_cues = torch.zeros(len(context), rows.STRIP_CUES, 1, 1, device=context.device)
            slope_logits = torch.zeros(len(context), len(TOLERANCES), 1, 1, device=context.device)
        parts["cell_steps"] = {"correction": (corrected.choice, context[:, :1])}
        planes = concatenate([corrected.choice.disparity, cells.summary[:, BRIGHTNESS, None], context[:, :1]])
        surroundings = Surroundings(arrays_of(match), match.halved.disparity, planes.detach().contiguous(), strip_cues)
        return RatedCells(surroundings, context, slope_logits, None, doubt, parts)
