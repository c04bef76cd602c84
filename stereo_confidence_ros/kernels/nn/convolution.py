"""CPU inference for narrow convolutions on contiguous planes, with bias and ReLU in the same pass.

At 16 channels PyTorch spends as long on layouts, set-up and separate passes as on arithmetic.
"""

import math
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from ..runtime.cpu import CpuKernel
from ..runtime.jit import FLOAT_LANES, inlined
from ..runtime.threads import thread_count
from ..simd import wide
from ..simd.arrays import FloatPlanes
from ..simd.pixels import beside, column_numbers, finer, read, run_of_columns, write
from ..simd.vector import Lanes, filled, maximum, where
from .products import HEADER, PAIRED, add_products, finished, paired, parameter_table, start_sums

GROUP = FLOAT_LANES // 2  # output channels at a time; for two vectors of columns, that fills half the registers
PACKED = 2 if PAIRED else 1  # input channels in one float32, which is called a slot

# The input rows under the kernel lie in a ring buffer, so that each is copied once.
BufferedRow = Annotated[Any, "float32", "slots stride pitch"]
Ring = Annotated[Any, "float32", "size slots stride pitch"]
Rings = Annotated[Any, "float32", "workers size slots stride pitch"]
Taps = Annotated[Any, "int64", "slots*size*size"]  # where in the ring the inputs of a row's first pixel lie


class _Layer(NamedTuple):
    weights: Annotated[Any, "float32", "groups (HEADER+taps)*GROUP"]  # a `parameter_table` for each group
    taps: Annotated[Any, "int64", "size slots*size*size"]  # `Taps` for each turn of the ring
    floor: float  # of the outputs: 0 with a ReLU


@inlined
def _packed(planes: FloatPlanes, n: int, slot: int, y: int, x: Lanes) -> Lanes:
    last = min(PACKED * slot + PACKED, planes.shape[1]) - 1
    values = paired(read(planes, (n, PACKED * slot, y), x), read(planes, (n, last, y), x))
    return where(column_numbers(x) < planes.shape[3], values, 0)


@inlined
def _buffer_row(planes: FloatPlanes, n: int, y: int, row: BufferedRow) -> None:
    """Copies one row of each channel between zero margins. A stride of two separates even and odd columns."""
    _, _, height, width = planes.shape
    slots, stride, pitch = row.shape
    if not 0 <= y < height:
        row.fill(0)
        return
    columns = (width + stride - 1) // stride
    zeros = filled(wide.counting(np.float32, FLOAT_LANES), 0)
    for part in range(slots * stride):
        wide.store(row, part * pitch, zeros)
        wide.store(row, part * pitch + FLOAT_LANES + columns, zeros)
    for slot in range(slots):
        for start in range(0, columns, FLOAT_LANES):
            x = run_of_columns(start, FLOAT_LANES)
            target = slot * stride * pitch + FLOAT_LANES + start
            if stride == 1:
                wide.store(row, target, _packed(planes, n, slot, y, x))
            else:
                wide.store(row, target, _packed(planes, n, slot, y, finer(x, 2)))
                wide.store(row, target + pitch, _packed(planes, n, slot, y, beside(finer(x, 2), 1)))


@inlined
def _write_group(out: FloatPlanes, n: int, group: int, y: int, x: int, layer: _Layer, sums: tuple[Lanes, ...]) -> None:
    values = finished(layer.weights, group * layer.weights.shape[1], sums)
    for member in range(GROUP):
        channel = group * GROUP + member
        if channel < out.shape[1]:
            write(out, (n, channel, y), run_of_columns(x, FLOAT_LANES), maximum(layer.floor, values[member]))


@inlined
def _convolve_row(ring: Ring, taps: Taps, layer: _Layer, n: int, y: int, out: FloatPlanes) -> None:
    like = wide.counting(np.float32, FLOAT_LANES)
    weights = layer.weights
    groups, pitch = weights.shape
    width = out.shape[3]
    # Two vectors of columns share each weight.
    for x in range(0, width - FLOAT_LANES, 2 * FLOAT_LANES):
        for group in range(groups):
            first = second = start_sums(weights, group * pitch, like, GROUP)
            weight = group * pitch + HEADER * GROUP
            for tap in taps:
                first = add_products(weights, weight, wide.load(ring, tap + x, like), first)
                second = add_products(weights, weight, wide.load(ring, tap + x + FLOAT_LANES, like), second)
                weight += GROUP
            _write_group(out, n, group, y, x, layer, first)
            _write_group(out, n, group, y, x + FLOAT_LANES, layer, second)
    last_vector = (width - 1) // FLOAT_LANES
    if last_vector % 2:
        return
    # A single vector is left. It serves two groups at a time instead.
    x = last_vector * FLOAT_LANES
    for group in range(0, groups, 2):
        to_second = pitch if group + 1 < groups else 0
        first = start_sums(weights, group * pitch, like, GROUP)
        second = start_sums(weights, group * pitch + to_second, like, GROUP)
        weight = group * pitch + HEADER * GROUP
        for tap in taps:
            values = wide.load(ring, tap + x, like)
            first = add_products(weights, weight, values, first)
            second = add_products(weights, weight + to_second, values, second)
            weight += GROUP
        _write_group(out, n, group, y, x, layer, first)
        if to_second:
            _write_group(out, n, group + 1, y, x, layer, second)


def _convolve_rows(
    worker: int, start: int, stop: int, planes: FloatPlanes, layer: _Layer, rings: Rings, out: FloatPlanes
) -> None:
    """One job is one output row."""
    height = out.shape[2]
    ring = rings[worker]
    size, _, stride, _ = ring.shape
    for job in range(start, stop):
        n, y = divmod(job, height)
        still_buffered = 0 if job == start or y == 0 else max(size - stride, 0)
        for row in range(y * stride + still_buffered, y * stride + size):
            _buffer_row(planes, n, row - size // 2, ring[row % size])
        _convolve_row(ring, layer.taps[y * stride % size], layer, n, y, out)


_convolve = CpuKernel(_convolve_rows, "convolve")


@lru_cache(256)
def _taps(size: int, slots: int, stride: int, pitch: int) -> np.ndarray:
    turn, slot, dy, dx = np.ogrid[:size, :slots, :size, :size]
    shift, parity = np.divmod(dx - size // 2, stride)
    row = (turn + dy) % size
    offsets = ((row * slots + slot) * stride + parity) * pitch + FLOAT_LANES + shift
    return offsets.reshape(size, -1)


class FusedConvolution(nn.Module):
    """Stands in for a square `nn.Conv2d` of stride one or two that pads by half its size."""

    def __init__(self, layer: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.outputs = layer.out_channels
        self.size = layer.kernel_size[0]
        self.stride = layer.stride[0]
        self.floor = 0.0 if relu else -math.inf
        self.bias = layer.weight.new_zeros(self.outputs) if layer.bias is None else layer.bias.detach()


class PlanarConvolution(FusedConvolution):
    def __init__(self, layer: nn.Conv2d, relu: bool) -> None:
        super().__init__(layer, relu)
        table = np.pad(parameter_table(layer.weight, self.bias).numpy(), ((0, 0), (0, -self.outputs % GROUP)))
        groups = table.reshape(len(table), -1, GROUP).swapaxes(0, 1)
        self.weights = np.ascontiguousarray(groups).reshape(len(groups), -1)

    def forward(self, planes: Tensor) -> Tensor:
        batch, channels, *sides = planes.shape
        height, width = (math.ceil(side / self.stride) for side in sides)
        pitch = (width // (2 * FLOAT_LANES) + 2) * 2 * FLOAT_LANES
        ring_shape = (self.size, math.ceil(channels / PACKED), self.stride, pitch)
        out = planes.new_empty(batch, self.outputs, height, width)
        rings = planes.new_empty(thread_count(), *ring_shape)
        layer = _Layer(self.weights, _taps(*ring_shape), self.floor)
        least_rows = max(4 * (self.size - 1), 1)  # each chunk of rows fills the ring anew
        _convolve(batch * height, planes.contiguous(), layer, rings, out, least_chunk=least_rows)
        return out
