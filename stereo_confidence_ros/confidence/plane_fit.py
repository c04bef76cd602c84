"""A least-squares plane for every cell, through all the cells that a network joins to it.

The network gives each cell a weight, and two gates that join it to its right and its lower neighbour. A cell counts for
another with its weight times the gates on the way, first along its row and then along the other's column. So a fit
averages noise over a whole wall, carries a slope into a blank patch, and stops at an edge.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import FloatPlanes
from ..kernels.simd.pixels import column_numbers, read, read_planes, write
from ..kernels.simd.stage import ColumnStage, Stage, exponential, magnitude, sigmoid, softsign
from ..kernels.simd.vector import Lanes, converted, filled, maximum, reinterpreted
from .planes import read_transposed, write_channels

CONTROLS = 3
WEIGHT, GATE_ACROSS, GATE_DOWN = range(CONTROLS)
CUES = 8
ROW_MOMENTS = 6
MOMENTS = 10
MOST_LOG_WEIGHT = 8.0
HALF_WEIGHT_CONTROL = 4  # gives half of that
ROWS_AT_A_TIME = 4  # on a GPU, their loads are then in flight together

# What comes from above, with the cell itself, and what comes from below.
Sums = Annotated[Any, "float32", "N 2 C H W"]
Values = tuple[Any, ...]  # vectors in a stage, and tensors in training


class Fit(NamedTuple):
    plane: Tensor  # Nx1xhxw: the plane's disparity at the cell; only this has a gradient
    level: Tensor  # the mean disparity of the same cells
    cues: Tensor


@ColumnStage
def _sum_columns(_worker: int, n: int, job: int, x: Lanes, values: FloatPlanes, gates: FloatPlanes, out: Sums) -> None:
    _, channels, height, _ = values.shape
    upward = job // channels
    channel = job - upward * channels
    step = 1 - 2 * upward
    carried = filled(column_numbers(x), 0)
    for done in range(0, height, ROWS_AT_A_TIME):
        y = height - 1 - done if upward else done
        own = _four_rows(values, n, channel, y, step, x)
        onward = _four_rows(gates, n, 0, y - upward, step, x)
        for row in range(ROWS_AT_A_TIME):
            total = carried + own[row]
            if done + row < height:
                write(out, (n, upward, channel, y + step * row), x, carried if upward else total)
            carried = total * onward[row]


@inlined
def _four_rows(planes: FloatPlanes, n: int, channel: int, y: int, step: int, x: Lanes) -> tuple[Lanes, ...]:
    return (
        read(planes, (n, channel, y), x),
        read(planes, (n, channel, y + step), x),
        read(planes, (n, channel, y + 2 * step), x),
        read(planes, (n, channel, y + 3 * step), x),
    )


def _column_sums(values: Tensor, gates: Tensor) -> Tensor:
    out = values.new_empty(len(values), 2, *values.shape[1:])
    _sum_columns(out.flatten(1, 2)[:, :, 0], values, gates, out)
    return out


class GatedSum(torch.autograd.Function):
    """Sums NxCxHxW values along the columns, through Nx1xHxW gates. The operator is its own transpose."""

    @staticmethod
    def forward(context: Any, values: Tensor, gates: Tensor) -> Tensor:
        values = values.contiguous()
        gates = gates.contiguous()
        sums = _column_sums(values, gates)
        context.save_for_backward(values, gates, sums)
        return sums[:, 0] + sums[:, 1]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        values, gates, sums = context.saved_tensors
        back = _column_sums(gradient.contiguous(), gates)
        downwards = sums[:, 0, :, :-1] * (back[:, 1] + gradient)[:, :, 1:]
        upwards = back[:, 0, :, :-1] * (sums[:, 1] + values)[:, :, 1:]
        return back[:, 0] + back[:, 1], pad((downwards + upwards).sum(1, keepdim=True), (0, 0, 0, 1))


# The next six functions are plain arithmetic, so that the stages and the training share them.


@inlined
def _log_weight(control: Any, size: Any) -> Any:
    return MOST_LOG_WEIGHT * control / (size + HALF_WEIGHT_CONTROL)


@inlined
def _gate_logit(control: Any) -> Any:
    return 2 * control + 1


@inlined
def _row_moments(weight: Any, x: Any, disparity: Any) -> Values:
    weighted_x = weight * x
    weighted = weight * disparity
    return weight, weighted_x, weighted, weighted_x * x, weighted * x, weighted * disparity


@inlined
def _moments_with_y(of_row: Values, y: Any) -> Values:
    return of_row[0] * y, of_row[1] * y, of_row[2] * y, of_row[0] * y * y


@inlined
def _solve(sums: Values, x: Any, y: Any) -> Values:
    """The plane's disparity and the mean one. Then the unexplained variance, the support's area and its distance."""
    total, sum_x, sum_d, sum_xx, sum_xd, sum_dd, sum_y, sum_xy, sum_yd, sum_yy = sums
    unit = 1 / total
    mean_x = sum_x * unit
    mean_y = sum_y * unit
    level = sum_d * unit
    across = x - mean_x
    down = y - mean_y
    # The damping grows with the distance, because a small support cannot carry a slope far.
    xx = sum_xx * unit - mean_x * mean_x + (0.5 + 0.02 * across * across)
    yy = sum_yy * unit - mean_y * mean_y + (0.5 + 0.02 * down * down)
    xy = sum_xy * unit - mean_x * mean_y
    xd = sum_xd * unit - mean_x * level
    yd = sum_yd * unit - mean_y * level
    determinant = xx * yy - 0.99 * xy * xy
    slope_x = (yy * xd - xy * yd) / determinant
    slope_y = (xx * yd - xy * xd) / determinant
    variance = sum_dd * unit - level * level - slope_x * xd - slope_y * yd
    return level + slope_x * across + slope_y * down, level, variance, xx, yy, across * across + down * down


@inlined
def _from_middle(position: Any, side: int) -> Any:
    """Small coordinates keep the moments precise."""
    return position - side // 2


@ColumnStage
def _start_rows(
    _worker: int, n: int, y: int, x: Lanes, disparities: FloatPlanes, controls: FloatPlanes, moments: FloatPlanes,
    gates: FloatPlanes,
) -> None:  # fmt: skip
    """Its outputs are transposed."""
    control = read_transposed(controls[n, WEIGHT], y, x)
    weight = exponential(_log_weight(control, magnitude(control)))
    column = filled(weight, _from_middle(y, moments.shape[2]))
    write_channels(moments, n, 0, y, x, _row_moments(weight, column, read_transposed(disparities[n, 0], y, x)))
    write(gates, (n, 0, y), x, sigmoid(_gate_logit(read_transposed(controls[n, GATE_ACROSS], y, x))))


@inlined
def _row_sum(sums: Sums, n: int, moment: int, y: int, x: Lanes) -> Lanes:
    return read_transposed(sums[n, 0, moment], y, x) + read_transposed(sums[n, 1, moment], y, x)


@Stage
def _start_columns(
    _worker: int, n: int, y: int, x: Lanes, sums: Sums, controls: FloatPlanes, moments: FloatPlanes, gates: FloatPlanes
) -> None:
    first = (_row_sum(sums, n, 0, y, x), _row_sum(sums, n, 1, y, x), _row_sum(sums, n, 2, y, x))
    write_channels(moments, n, 0, y, x, first)
    for moment in range(len(first), ROW_MOMENTS):
        write(moments, (n, moment, y), x, _row_sum(sums, n, moment, y, x))
    row = filled(first[0], _from_middle(y, moments.shape[2]))
    write_channels(moments, n, ROW_MOMENTS, y, x, _moments_with_y(first, row))
    write(gates, (n, 0, y), x, sigmoid(_gate_logit(read(controls, (n, GATE_DOWN, y), x))))


@inlined
def _five_sums(sums: Sums, n: int, first: int, y: int, x: Lanes) -> tuple[Lanes, ...]:
    above = read_planes(sums, (n, 0, first, y), x, 5)
    below = read_planes(sums, (n, 1, first, y), x, 5)
    return above[0] + below[0], above[1] + below[1], above[2] + below[2], above[3] + below[3], above[4] + below[4]


@Stage
def _finish(_worker: int, n: int, y: int, x: Lanes, sums: Sums, disparities: FloatPlanes, out: Fit) -> None:
    _, _, height, width = disparities.shape
    totals = _five_sums(sums, n, 0, y, x) + _five_sums(sums, n, 5, y, x)
    row = filled(totals[0], _from_middle(y, height))
    plane, level, variance, xx, yy, distance = _solve(totals, _from_middle(column_numbers(x), width), row)
    write(out.plane, (n, 0, y), x, plane)
    write(out.level, (n, 0, y), x, level)
    cues = (
        softsign(maximum(variance, 0), 0.3),
        softsign(maximum(variance, 0), 5),
        softsign(xx, 20),
        softsign(yy, 20),
        softsign(distance, 15),
        softsign(magnitude(plane - level), 0.7),
        softsign(magnitude(plane - read(disparities, (n, 0, y), x)), 0.7),
        _logarithm(totals[0]) * 0.25,
    )
    write_channels(out.cues, n, 0, y, x, cues)


@inlined
def _logarithm(value: Lanes) -> Lanes:
    """To base two and within 0.09, from the bits of a positive number."""
    return converted(reinterpreted(value, np.int32), np.float32) * 2.0**-23 - 127


def _planes_with_gradient(disparity: Tensor, controls: Tensor) -> Tensor:
    height, width = disparity.shape[2:]
    x, y = (_from_middle(torch.arange(side, device=controls.device).float(), side) for side in (width, height))
    y = y[:, None]
    weight = _log_weight(controls[:, WEIGHT], controls[:, WEIGHT].abs()).exp()
    gates = _gate_logit(controls[:, GATE_ACROSS : GATE_DOWN + 1]).sigmoid()
    moments = torch.stack(_row_moments(weight, x, disparity[:, 0]), 1)
    of_rows = GatedSum.apply(moments.mT, gates[:, :1].mT).mT.unbind(1)
    moments = torch.stack(of_rows + _moments_with_y(of_rows, y), 1)
    return _solve(GatedSum.apply(moments, gates[:, 1:]).unbind(1), x, y)[0][:, None]


def controls_for(weights: Tensor, gates: Tensor) -> Tensor:
    """The CONTROLS that give these Nx1xHxW weights and Nx2xHxW gates, which are all from 0 to 1."""
    log_weights = weights.log().clamp(min=0.975 * -MOST_LOG_WEIGHT)
    of_weights = HALF_WEIGHT_CONTROL * log_weights / (MOST_LOG_WEIGHT + log_weights)
    return torch.cat([of_weights, (gates.logit(1e-4) - 1) / 2], 1)


def fit_planes(disparity: Tensor, controls: Tensor) -> Fit:
    """From the cells' Nx1xhxw disparity, and a network's outputs that begin with the CONTROLS."""
    batch, _, height, width = disparity.shape
    disparity = disparity.contiguous()
    controls = controls.contiguous()
    moments, gates = (disparity.new_empty(batch, count, width, height) for count in (ROW_MOMENTS, 1))
    _start_rows(gates, disparity.detach(), controls.detach(), moments, gates)
    of_rows = _column_sums(moments, gates)
    moments, gates = (disparity.new_empty(batch, count, height, width) for count in (MOMENTS, 1))
    _start_columns(gates, of_rows, controls.detach(), moments, gates)
    fit = Fit(*(disparity.new_empty(batch, count, height, width) for count in (1, 1, CUES)))
    _finish(gates, _column_sums(moments, gates), disparity.detach(), fit)
    return fit._replace(plane=_planes_with_gradient(disparity, controls)) if controls.requires_grad else fit
