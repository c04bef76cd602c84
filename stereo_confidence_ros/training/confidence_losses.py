"""The losses of confidence models. A truth of NaN is unknown; one of infinity has no right answer."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, max_pool2d

from ..confidence import ConfidenceModel
from ..confidence.estimator import TOLERANCES, Prediction, Region
from ..confidence.laf_fast.cells import CELL
from ..confidence.laf_fast.pixel_head import SURE_LOGIT
from ..matching import Match
from .trainer import weighted_mean

TOLERANCE_WEIGHTS = (0.1, 0.2, 0.2, 1.5, 0.3, 1.0, 1.0)  # most for those that apply without downscaling
CELL_TOLERANCE = 1.5
LEAST_FOCUS = 0.4
HEAD_USE_TOLERANCE = TOLERANCES.index(1.5)
# For each step on the cells. The refinement's candidates lie on one surface, so any blend of them is sound.
DISPARITY_WEIGHTS = {"scales": 0.3, "first_plane": 0.5, "correction": 0.7, "second_plane": 1.0, "refinement": 1.5}
CANDIDATE_WEIGHTS = {"scales": 0.1, "correction": 0.2, "refinement": 0.02}
CELL_PIXELS = ((1, 1), (2, 2), (0, 3), (3, 0))  # that stand for a cell; the first lies in its middle
# What is narrower than THIN pixels has few of them, yet stops a robot.
THIN = 9
THIN_WEIGHT = 3.0
# A disparity that is too small by more than SEE_THROUGH pixels lets a costmap clear the space of an object.
SEE_THROUGH = 10
FAR_OFF = 1e4  # stands in for a truth that is not finite


@cache
def _per_channel(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Cx1x1. It is copied to the device once, because each copy waits for it."""
    return torch.tensor(values, device=device).view(-1, 1, 1)


def _cross_entropy(logits: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    return weighted_mean(binary_cross_entropy_with_logits(logits.float(), right.float(), reduction="none"), weights)


def _weights(disparity: Tensor, truth: Tensor, see_through_weight: float) -> Tensor:
    sees_through = truth.nan_to_num(-FAR_OFF, -FAR_OFF) > disparity + SEE_THROUGH
    return torch.where(sees_through, see_through_weight, 1.0).masked_fill(truth.isnan(), 0)


def confidence_losses(
    model: ConfidenceModel, match: Match, whole_truth: Tensor, region: Region, step: int, see_through_weight: float
) -> dict[str, Tensor]:
    prediction = model.estimator(match, region)
    truth = whole_truth[:, region[0], region[1]]
    disparity = prediction.disparity.detach()
    learns = prediction.logits.requires_grad
    losses = {}
    if model.thresnet is not None:
        # ThresNet does not change the estimator, which stays calibrated for users who turn it off.
        takes_turns = learns and not truth.is_cuda  # a GPU replays one recorded step
        indices = [step % len(TOLERANCES)] if takes_turns else range(len(TOLERANCES))
        used, logits = _as_in_use(prediction, region)
        used_error = (used - truth).abs()
        counted = _may_be_kept(used, prediction.parts, region).masked_fill(truth.isnan(), 0)
        each = [
            _threshold_loss(model, match, used, logits[:, index], used_error, counted, index, region[0].step)
            for index in indices
        ]
        losses["threshold"] = torch.stack(each).mean()
    if not learns:
        return losses
    parts = prediction.parts
    focus: Tensor | float = 1.0
    if "head_logit" in parts:
        losses["head_use"] = _head_use_loss(prediction, region, ~truth.isnan())
        # The pixel head learns most where it will run.
        focus = LEAST_FOCUS + (_at_pixels(parts["head_logit"].detach(), region) + SURE_LOGIT).sigmoid()
    right = (disparity - truth).abs()[:, None] <= _per_channel(TOLERANCES, truth.device)
    weights = _weights(disparity, truth, see_through_weight)[:, None] * focus
    all_weights = weights * _per_channel(TOLERANCE_WEIGHTS, truth.device)
    losses["confidence"] = sum(TOLERANCE_WEIGHTS) * _cross_entropy(prediction.logits, right, all_weights)
    if "choices" in parts:
        losses |= _choice_losses(parts, truth[:, None], focus)
        losses |= _cell_losses(parts, whole_truth[:, None], see_through_weight)
    return losses


@torch.no_grad()
def _as_in_use(prediction: Prediction, region: Region) -> tuple[Tensor, Tensor]:
    """The disparity and the logits, with the cells' own where they skip the pixel head."""
    parts = prediction.parts
    logits = prediction.logits.detach().float()
    if "head_logit" not in parts:
        return prediction.disparity.detach(), logits
    skips = _at_pixels(parts["head_logit"], region) < -SURE_LOGIT
    disparity = torch.where(skips[:, 0], parts["choices"][:, -1], prediction.disparity)
    return disparity, torch.where(skips, _at_pixels(parts["slope_logits"], region), logits)


@torch.no_grad()
def _may_be_kept(disparity: Tensor, parts: dict[str, Any], region: Region) -> Tensor:
    """From 0 to 1. The pipeline rejects the other pixels itself, so their errors must not make ThresNet cautious."""
    columns = (region[1].start or 0) + torch.arange(disparity.shape[2], device=disparity.device)
    seen = (columns - disparity > -0.5).float()
    if "doubt" not in parts:
        return seen
    return seen * (1 - _at_columns(parts["doubt"][:, region[0]], region[1]))


def _at_columns(of_cells: Tensor, columns: slice) -> Tensor:
    """Gives each of these pixel columns the value of its cell."""
    return torch.stack([of_cells] * CELL, -1).flatten(-2)[..., columns]


def _at_pixels(of_cells: Tensor, region: Region) -> Tensor:
    """NxCxhxw to the values that the pixels of a region get from their cells."""
    rows = torch.arange(CELL * of_cells.shape[2], device=of_cells.device)[region[0]] // CELL
    return _at_columns(of_cells.index_select(2, rows), region[1])


def _head_use_loss(prediction: Prediction, region: Region, known: Tensor) -> Tensor:
    """Each cell is to foresee whether the pixel head would move a pixel, or change the rating of a good one."""
    parts = prediction.parts
    with torch.no_grad():
        of_head = prediction.logits[:, HEAD_USE_TOLERANCE].sigmoid()
        of_slope = _at_pixels(parts["slope_logits"][:, HEAD_USE_TOLERANCE, None], region)[:, 0].sigmoid()
        moved = (prediction.disparity - parts["choices"][:, -1]).abs() > 0.75
        rerated = (2 * (of_head**3 - of_slope**3).abs() - 0.3).clamp(0, 1)
        use = torch.maximum(moved * of_head, rerated)
    return _cross_entropy(_at_pixels(parts["head_logit"], region)[:, 0], use, known)


def _threshold_loss(
    model: ConfidenceModel, match: Match, disparity: Tensor, logit: Tensor, error: Tensor, counted: Tensor, index: int,
    row_step: int,
) -> Tensor:  # fmt: skip
    """The budget is spent on a frame's most confident pixels, so those count most."""
    assert model.thresnet is not None
    if model.thresnet.form == "frame":
        recalibrated = model.thresnet(match, disparity.contiguous(), logit.contiguous(), index)
    else:
        recalibrated = model.thresnet(match, disparity, logit.repeat_interleave(row_step, 1), index)[:, ::row_step]
    weights = counted * (logit - 1).sigmoid()
    weights = weights / (weights.mean((1, 2), keepdim=True) + 0.1)
    return _cross_entropy(recalibrated, error <= TOLERANCES[index], weights)


def _choice_losses(parts: dict[str, Tensor], truth: Tensor, focus: Tensor | float) -> dict[str, Tensor]:
    error = (parts["choices"] - truth.nan_to_num(FAR_OFF, FAR_OFF)).abs()
    within_one = ((1.25 - error.detach()) * 2).clamp(0, 1)
    within_three = ((3.5 - error.detach()) / 2).clamp(0, 1)
    level = truth.nan_to_num(0, 0)
    eroded = -max_pool2d(-level, (1, THIN), 1, (0, THIN // 2))
    opened = max_pool2d(eroded, (1, THIN), 1, (0, THIN // 2))
    weights = torch.where(level > opened + 3, THIN_WEIGHT, 1.0).masked_fill(truth.isnan(), 0)
    own_error = error[:, :1]
    return {
        "choice": 2 * _cross_entropy(parts["scores"], (within_one + within_three) / 2, focus * weights),
        "subpixel": weighted_mean(own_error, own_error < 1.5),
    }


def _pixels_of_cells(maps: Tensor) -> Tensor:
    """Nx1xHxW to one plane for each of CELL_PIXELS."""
    return torch.cat([maps[..., y::CELL, x::CELL] for y, x in CELL_PIXELS], 1)


def _cell_losses(parts: dict[str, Any], truth: Tensor, see_through_weight: float) -> dict[str, Tensor]:
    truths = _pixels_of_cells(truth)
    solvable = truths.isfinite()
    middle_is_solvable = solvable[:, :1]
    values = truths.nan_to_num(FAR_OFF, FAR_OFF)

    def rating_loss(logits: Tensor, disparity: Tensor, tolerances: tuple[float, ...]) -> Tensor:
        """Each cell's logits are to give the share of its pixels that lie within each tolerance."""
        weights = _weights(disparity, truths, see_through_weight)
        total = weights.sum(1, keepdim=True)
        within = (disparity - truths).abs()[:, None] <= _per_channel(tolerances, truth.device)[..., None]
        right = (weights[:, None] * within).sum(2)
        importance = _per_channel(TOLERANCE_WEIGHTS, truth.device) if tolerances == TOLERANCES else 1
        return _cross_entropy(logits, right / total.clamp(min=1), total * importance)

    def disparity_loss(name: str, disparity: Tensor) -> Tensor:
        errors = ((disparity - values) ** 2 + 0.04).sqrt().log1p()
        return DISPARITY_WEIGHTS[name] * weighted_mean(errors, solvable)

    losses = {name: disparity_loss(name, plane) for name, plane in parts.get("planes", {}).items()}
    for name, (choice, logit) in parts["cell_steps"].items():
        # Rewarding the chance of drawing a good candidate keeps the blend from settling between two surfaces.
        misses = (choice.base + choice.offsets) - values[:, :1]
        merit = (choice.scores.softmax(1) / (1 + misses.detach() ** 2)).sum(1, keepdim=True)
        losses[f"{name}_disparity"] = disparity_loss(name, choice.disparity)
        losses[f"{name}_candidates"] = CANDIDATE_WEIGHTS[name] * weighted_mean(
            -(merit + 0.02).log(), middle_is_solvable
        )
        losses[f"{name}_confidence"] = 0.5 * rating_loss(logit, choice.disparity.detach(), (CELL_TOLERANCE,))
    if "match_logit" in parts:
        losses["match_confidence"] = 0.5 * rating_loss(parts["match_logit"], choice.base, (CELL_TOLERANCE,))
    if "slope_logits" in parts:
        slope = _pixels_of_cells(interpolate(choice.disparity.detach(), scale_factor=CELL, mode="bilinear"))
        losses["slope_confidence"] = 4 * rating_loss(parts["slope_logits"], slope, TOLERANCES)
    return losses
