"""LAF-Net with 1x1 kernels outside its pyramid. For inference, one stage runs before the pyramid and one after it."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ...kernels.nn.pointwise import Table, Vectors
from ...kernels.nn.products import dense, parameter_table
from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatPlanes
from ...kernels.simd.pixels import read_planes, write
from ...kernels.simd.stage import Stage, exponential, sigmoid
from ...kernels.simd.vector import Lanes, filled
from ...networks.layers import Fusable, table_of
from ..laf import LafConfig, LAFNet
from ..planes import write_channels

WIDTH = 16
KERNELS: dict[str, Any] = {
    "branch_kernels": (1,),
    "attention_kernels": (1,),
    "fusion_kernels": (1,),
    "scale_kernels": (1,),
    "predictor_kernels": (1, 1),
}


class _Branch(NamedTuple):
    features: Table
    attention: Table


class _Step(NamedTuple):
    hidden: Table
    logit: Table


@inlined
def _branch(inputs: Vectors, tables: _Branch) -> tuple[Vectors, Lanes]:
    """Its features, and its share of the attention before that is normalised."""
    features = dense(inputs, tables.features, WIDTH, True)
    return features, exponential(dense(features, tables.attention, 1, False)[0])


@inlined
def _scaled_four(values: Vectors, factor: Lanes) -> Vectors:
    return values[0] * factor, values[1] * factor, values[2] * factor, values[3] * factor


@inlined
def _scaled(values: Vectors, factor: Lanes) -> Vectors:
    """Of WIDTH values."""
    first_half = _scaled_four(values[:4], factor) + _scaled_four(values[4:8], factor)
    return first_half + _scaled_four(values[8:12], factor) + _scaled_four(values[12:], factor)


@cache
def _attention(cost_channels: int, shape_channels: int, image_channels: int) -> Stage:
    def attend(
        _worker: int, n: int, y: int, x: Lanes, inputs: tuple[FloatPlanes, ...], branches: tuple[_Branch, ...],
        fusion: Table, out: FloatPlanes,
    ) -> None:  # fmt: skip
        cost, cost_share = _branch(read_planes(inputs[0], (n, 0, y), x, cost_channels), branches[0])
        shape, shape_share = _branch(read_planes(inputs[1], (n, 0, y), x, shape_channels), branches[1])
        image, image_share = _branch(read_planes(inputs[2], (n, 0, y), x, image_channels), branches[2])
        unit = 1 / (cost_share + shape_share + image_share)
        attended = _scaled(cost, unit * cost_share) + _scaled(shape, unit * shape_share)
        attended_all = attended + _scaled(image, unit * image_share)
        write_channels(out, n, 0, y, x, dense(attended_all, fusion, WIDTH, True))

    return Stage(attend)


@Stage
def _predict(
    _worker: int, n: int, y: int, x: Lanes, context: FloatPlanes, steps: tuple[_Step, ...], out: FloatPlanes
) -> None:
    features = read_planes(context, (n, 0, y), x, WIDTH)
    logit = filled(features[0], 0)
    for step in range(len(steps)):
        hidden = dense((*features, sigmoid(logit)), steps[step].hidden, WIDTH, True)
        logit = dense(hidden, steps[step].logit, 1, False)[0]
    write(out, (n, 0, y), x, logit)


class PointwiseLaf(LAFNet, Fusable):
    def __init__(self, cost: int, disparity: int, image: int, pyramid: tuple[int, ...]) -> None:
        super().__init__(LafConfig(cost, disparity, image, steps=2, width=WIDTH, pyramid=pyramid, **KERNELS))
        self._tables: tuple[tuple[_Branch, ...], Tensor, tuple[_Step, ...]] | None = None

    def fuse(self) -> None:
        pairs = zip(self.branches, self.attention, strict=True)
        branches = tuple(_Branch(table_of(branch), table_of(attention)) for branch, attention in pairs)
        steps = tuple(_Step(self._hidden_table(norm), table_of(rest)) for norm, _, rest in self.steps)
        self._tables = (branches, table_of(self.fusion), steps)

    def _hidden_table(self, norm: Any) -> Tensor:
        weight = nn.Parameter(torch.cat([self.from_context.weight, self.from_confidence.weight], 1))
        statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
        return parameter_table(*fuse_conv_bn_weights(weight, self.from_context.bias, *statistics))

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        if self._tables is None:
            return super().forward(inputs)
        branches, fusion, steps = self._tables
        batch, _, height, width = inputs[0].shape
        fused = inputs[0].new_empty(batch, WIDTH, height, width)
        _attention(*(part.shape[1] for part in inputs))(fused, tuple(inputs), branches, fusion, fused)
        context = self.context(fused)
        logit = context.new_empty(batch, 1, height, width)
        _predict(logit, context, steps, logit)
        return logit, context
