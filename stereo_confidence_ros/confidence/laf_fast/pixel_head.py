"""The last step of `laf_fast`: a tiny network at full size that picks each pixel's disparity and rates it.

Pixels skip it where it would change little. They take the slope through the cells around them, and their cell's rating.
"""

from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...kernels.nn.pointwise import Table
from ...kernels.nn.products import dense, parameter_table
from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatMaps, FloatPlanes, FloatVector
from ...kernels.simd.masks import all_lanes
from ...kernels.simd.pixels import coarser, read, read_planes, write
from ...kernels.simd.stage import NarrowStage, clamped
from ...kernels.simd.vector import Lanes, maximum, where
from ...networks.layers import Convolution, mix_planes, prepare_for_inference
from ..estimator import TOLERANCES, Region
from ..planes import write_channels
from .cells import CELL
from .pixel_cues import CHOICES, CUES, OWN_CUES, Surroundings, describe_pixel, slope_through_cells

CONTEXT = 15  # features of its cell that each pixel gets
HIDDEN = 16
OUTPUTS = CHOICES + 2  # for one tolerance: the scores, a change of the pixel's own disparity, and the rating
# A cell skips the head if the log-odds that this changes nothing exceed SURE_LOGIT.
SURE_LOGIT = 2.0
# For each of TOLERANCES. They stay below the lowest threshold even after ThresNet and the margin have raised them.
DOUBTED_LOGITS = (-0.8, -0.8, -0.8, -1.0, -1.1, -1.1, -1.5)

RowNumbers = Annotated[Any, "int64", "H"]


class _Weights(NamedTuple):
    entry: Table
    middle: Table
    last: Table
    gain: FloatVector


class _Rating(NamedTuple):
    slope_logits: FloatPlanes  # for each cell and tolerance
    head_logits: FloatPlanes  # that the head changes a pixel of the cell
    doubt: FloatMaps  # for each strip: how far the log-odds fall towards `doubted_logit`
    doubted_logit: float
    tolerance: int
    sure_logit: float


@NarrowStage
def _write_cues(
    _worker: int, n: int, y: int, x: Lanes, surroundings: Surroundings, rows: RowNumbers, out: FloatPlanes
) -> None:
    choices, cues = describe_pixel(surroundings, n, rows[y], x)
    write_channels(out, n, 0, y, x, choices + cues)


@inlined
def _choose(
    surroundings: Surroundings, context: FloatPlanes, weights: _Weights, n: int, y: int, x: Lanes
) -> tuple[Lanes, Lanes]:
    """`PixelHead.forward` without its large intermediate tensors."""
    choices, cues = describe_pixel(surroundings, n, y, x)
    own, far, near, slope = choices
    from_context = read_planes(context, (n, 0, y // CELL), coarser(x, 0, 4), HIDDEN)
    hidden = dense(cues, weights.entry, from_context, True)
    hidden = dense(hidden, weights.middle, HIDDEN, True)
    own_score, far_score, near_score, slope_score, residual, rating = dense(hidden, weights.last, OUTPUTS, False)
    surface = where(far_score >= near_score, far, near)
    surface_score = maximum(far_score, near_score)
    surface = where(surface_score >= slope_score, surface, slope)
    surface_score = maximum(surface_score, slope_score)
    chosen = where(own_score >= surface_score, own + residual, surface)
    return chosen, rating + weights.gain[0] * maximum(own_score, surface_score)


@NarrowStage
def _decide(
    _worker: int, n: int, y: int, x: Lanes, surroundings: Surroundings, context: FloatPlanes, weights: _Weights,
    rating: _Rating, disparities: FloatMaps, logits: FloatMaps,
) -> None:  # fmt: skip
    cell = coarser(x, 0, 4)
    sure = 0 - read(rating.head_logits, (n, 0, y // CELL), cell) > rating.sure_logit
    disparity = slope_through_cells(surroundings.cells, n, y, x)
    logit = read(rating.slope_logits, (n, rating.tolerance, y // CELL), cell)
    if not all_lanes(sure):
        chosen, chosen_logit = _choose(surroundings, context, weights, n, y, x)
        disparity = where(sure, disparity, chosen)
        logit = where(sure, logit, chosen_logit)
    lowest = surroundings.match.min_disparity
    write(disparities, (n, y), x, clamped(disparity, lowest, lowest + surroundings.match.disparity_range - 1))
    fall = read(rating.doubt, (n, y), cell) * maximum(logit - rating.doubted_logit, 0)
    write(logits, (n, y), x, logit - fall)


class PixelHead(nn.Module):
    """It reads the first `cues` of the pixel's CUES."""

    def __init__(self, cues: int) -> None:
        super().__init__()
        self.entry = nn.Linear(cues + CONTEXT, HIDDEN)
        self.middle = nn.Linear(HIDDEN, HIDDEN)
        self.last = nn.Linear(HIDDEN, CHOICES + 1 + len(TOLERANCES))
        self.gain = nn.Parameter(torch.full((len(TOLERANCES),), 0.5))  # of the winning score, in each rating
        self.sure_logit = SURE_LOGIT
        self._packed: dict[int, tuple[nn.Module, _Weights]] = {}

    def _entry_weights(self) -> tuple[Tensor, Tensor]:
        """For all CUES, and for the context, whose weights are stored between the pixel's own cues and its strip's."""
        weight = pad(self.entry.weight, (0, CUES + CONTEXT - self.entry.in_features))
        for_own, for_context, for_strip = weight.split([OWN_CUES, CONTEXT, CUES - OWN_CUES], 1)
        return torch.cat([for_own, for_strip], 1), for_context

    def forward(
        self, surroundings: Surroundings, context: Tensor, region: Region
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """The disparity, the logits for all tolerances, and the `choices` with their `scores`. No pixel skips it."""
        match = surroundings.match
        batch, height, width = match.disparity.shape
        rows = torch.arange(height, device=context.device)[region[0]].contiguous()
        columns = region[1]
        planes = match.disparity.new_empty(batch, CHOICES + CUES, len(rows), width)
        _write_cues(planes, surroundings, rows, planes)
        planes = planes[..., columns]

        for_cues, for_context = self._entry_weights()
        from_context = mix_planes(for_context, self.entry.bias, context.index_select(2, rows // CELL))
        from_context = torch.stack([from_context] * CELL, -1).flatten(3)[..., :width][..., columns]
        hidden = (mix_planes(for_cues, None, planes[:, CHOICES:]) + from_context).relu()
        hidden = mix_planes(self.middle.weight, self.middle.bias, hidden).relu()
        outputs = mix_planes(self.last.weight, self.last.bias, hidden).float()
        scores, residual, ratings = outputs.split([CHOICES, 1, len(TOLERANCES)], 1)

        choices = torch.cat([planes[:, :1] + residual, planes[:, 1:CHOICES]], 1)
        top_score, chosen = scores.detach().max(1, keepdim=True)
        logits = ratings + self.gain.view(-1, 1, 1) * top_score
        max_disparity = match.min_disparity + match.disparity_range - 1
        disparity = choices.gather(1, chosen)[:, 0].clamp(match.min_disparity, max_disparity)
        return disparity, logits, {"choices": choices, "scores": scores}

    def _pack(self, tolerance: int) -> tuple[nn.Module, _Weights]:
        """The context's part of the first layer, which runs once per cell, and the tables for all the rest."""
        for_cues, for_context = self._entry_weights()
        from_context = nn.Sequential(Convolution(CONTEXT, HIDDEN, 1))
        from_context[0].load_state_dict({"weight": for_context[..., None, None], "bias": self.entry.bias})
        prepare_for_inference(from_context, for_context.device)
        outputs = [*range(CHOICES + 1), CHOICES + 1 + tolerance]
        return from_context, _Weights(
            parameter_table(for_cues, self.entry.bias),
            parameter_table(self.middle.weight, self.middle.bias),
            parameter_table(self.last.weight[outputs], self.last.bias[outputs]),
            self.gain[tolerance, None].detach(),
        )

    def estimate(
        self,
        surroundings: Surroundings,
        context: Tensor,
        slope_logits: Tensor,
        head_logit: Tensor,
        doubt: Tensor,
        tolerance: int,
    ) -> tuple[Tensor, Tensor]:
        if tolerance not in self._packed:
            self._packed[tolerance] = self._pack(tolerance)
        from_context, weights = self._packed[tolerance]
        of_cells = (slope_logits.contiguous(), head_logit.contiguous())
        rating = _Rating(*of_cells, doubt, DOUBTED_LOGITS[tolerance], tolerance, self.sure_logit)
        disparity = torch.empty_like(surroundings.match.disparity)
        logit = torch.empty_like(disparity)
        _decide(disparity, surroundings, from_context(context).float().contiguous(), weights, rating, disparity, logit)
        return disparity, logit
