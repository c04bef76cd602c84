"""GPU inference for narrow convolutions on contiguous planes, with bias and ReLU in the same kernel.

At 16 channels, cuDNN and PyTorch need several launches for a layer, and each takes longer than the arithmetic.
"""

import math
from functools import cache
from typing import Annotated, Any

from torch import Tensor, nn
from torch.nn.functional import pad

from ..runtime.jit import inlined
from ..simd.arrays import FloatPlanes
from ..simd.pixels import beside, column_numbers, finer, first_column, read, write
from ..simd.stage import Stage
from ..simd.vector import Lanes, filled, maximum
from .convolution import FusedConvolution
from .products import HEADER, add_products, parameter_table, start_sums

GROUP = 8  # output channels of one thread

Weights = Annotated[Any, "float32", "groups (HEADER+taps)*GROUP"]  # a `parameter_table` for each group


def _channels_at_a_time(size: int) -> int:
    """Their loads are in flight together, which hides the memory's delay in the small layers."""
    return 8 if size == 1 else 2


@inlined
def _inside(planes: FloatPlanes, y: int, x: int) -> bool:
    return (y >= 0) & (y < planes.shape[2]) & (x >= 0) & (x < planes.shape[3])


@cache
def _convolution(size: int, stride: int) -> Stage:
    together = _channels_at_a_time(size)

    def convolve_directly(
        _worker: int, job: int, y: int, x: Lanes, planes: FloatPlanes, weights: Weights, floor: float, out: FloatPlanes
    ) -> None:
        groups, pitch = weights.shape
        channels = planes.shape[1]
        n = job // groups
        group = job - n * groups
        sums = start_sums(weights, group * pitch, column_numbers(x), GROUP)
        weight = group * pitch + HEADER * GROUP
        first = 0
        while first < channels:
            for member in range(together):
                channel = min(first + member, channels - 1)  # the weights of the surplus are zero
                for tap in range(size * size):
                    row = stride * y + tap // size - size // 2
                    column = beside(finer(x, stride), tap % size - size // 2)
                    value = read(planes, (n, channel, row), column)
                    if size > 1:
                        value = value if _inside(planes, row, first_column(column)) else filled(value, 0)
                    sums = add_products(weights, weight, value, sums)
                    weight += GROUP
            first += together
        for member in range(GROUP):
            if group * GROUP + member < out.shape[1]:
                write(out, (n, group * GROUP + member, y), x, maximum(floor, sums[member]))

    return Stage(convolve_directly)


class DirectConvolution(FusedConvolution):
    def __init__(self, layer: nn.Conv2d, relu: bool) -> None:
        super().__init__(layer, relu)
        weight = pad(layer.weight, (0, 0, 0, 0, 0, -layer.in_channels % _channels_at_a_time(self.size)))
        table = pad(parameter_table(weight, self.bias), (0, -self.outputs % GROUP))
        self.weights = table.unflatten(1, (-1, GROUP)).transpose(0, 1).flatten(1).contiguous()

    def forward(self, planes: Tensor) -> Tensor:
        batch, _, *sides = planes.shape
        height, width = (math.ceil(side / self.stride) for side in sides)
        out = planes.new_empty(batch, self.outputs, height, width)
        jobs = out[:1, 0].expand(batch * len(self.weights), -1, -1)
        _convolution(self.size, self.stride)(jobs, planes.contiguous(), self.weights, self.floor, out)
        return out
