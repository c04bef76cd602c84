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
Values = tuple[Lanes, ...]  # one for each channel of a group


class Layer(NamedTuple):
    weights: Annotated[Any, "float32", "groups (HEADER+taps)*GROUP"]  # a `parameter_table` for each group
    taps: Annotated[Any, "int64", "size slots*size*size"]  # `Taps` for each turn of the ring
    stride: int
    floor: float  # of the outputs: 0 with a ReLU


@inlined
def _packed(planes: FloatPlanes, n: int, slot: int, y: int, x: Lanes) -> Lanes:
    last = min(PACKED * slot + PACKED, planes.shape[1]) - 1
    values = paired(read(planes, (n, PACKED * slot, y), x), read(planes, (n, last, y), x))
    return where(column_numbers(x) < planes.shape[3], values, 0)


@inlined
def _buffer_row(planes: FloatPlanes, n: int, y: int, row: BufferedRow) -> None:
    """Copies one row of each channel between zero margins. A stride of two separates even and odd columns."""
    width = planes.shape[3]
    slots, stride, pitch = row.shape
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
def sum_two_vectors(ring: Ring, taps: Taps, x: int, layer: Layer, table: int) -> tuple[Values, Values]:
    """Two vectors of columns share each weight of the table that starts at this flat offset."""
    like = wide.counting(np.float32, FLOAT_LANES)
    weights = layer.weights
    first = second = start_sums(weights, table, like, GROUP)
    weight = table + HEADER * GROUP
    for tap in taps:
        first = add_products(weights, weight, wide.load(ring, tap + x, like), first)
        second = add_products(weights, weight, wide.load(ring, tap + x + FLOAT_LANES, like), second)
        weight += GROUP
    return finished(weights, table, first), finished(weights, table, second)


@inlined
def sum_two_groups(ring: Ring, taps: Taps, x: int, layer: Layer, table: int, to_second: int) -> tuple[Values, Values]:
    """One vector of columns serves two tables."""
    like = wide.counting(np.float32, FLOAT_LANES)
    weights = layer.weights
    first = start_sums(weights, table, like, GROUP)
    second = start_sums(weights, table + to_second, like, GROUP)
    weight = table + HEADER * GROUP
    for tap in taps:
        values = wide.load(ring, tap + x, like)
        first = add_products(weights, weight, values, first)
        second = add_products(weights, weight + to_second, values, second)
        weight += GROUP
    return finished(weights, table, first), finished(weights, table + to_second, second)


@inlined
def _write_group(out: FloatPlanes, n: int, group: int, y: int, x: int, floor: float, values: Values) -> None:
    for member in range(GROUP):
        channel = group * GROUP + member
        if channel < out.shape[1]:
            write(out, (n, channel, y), run_of_columns(x, FLOAT_LANES), maximum(floor, values[member]))


def row_kernel(
    name: str, pixels_per_lane: int, buffer_row: Any, two_vectors: Any, two_groups: Any, write_group: Any
) -> CpuKernel:
    """A convolution from functions like `_buffer_row`, `sum_two_vectors`, `sum_two_groups` and `_write_group`."""

    @inlined
    def convolve_row(ring: Ring, taps: Taps, layer: Layer, n: int, y: int, out: FloatPlanes) -> None:
        groups, pitch = layer.weights.shape
        lanes = (out.shape[3] + pixels_per_lane - 1) // pixels_per_lane
        for x in range(0, lanes - FLOAT_LANES, 2 * FLOAT_LANES):
            for group in range(groups):
                first, second = two_vectors(ring, taps, x, layer, group * pitch)
                write_group(out, n, group, y, x, layer.floor, first)
                write_group(out, n, group, y, x + FLOAT_LANES, layer.floor, second)
        last_vector = (lanes - 1) // FLOAT_LANES
        if last_vector % 2:
            return
        x = last_vector * FLOAT_LANES
        for group in range(0, groups, 2):
            first, second = two_groups(ring, taps, x, layer, group * pitch, pitch if group + 1 < groups else 0)
            write_group(out, n, group, y, x, layer.floor, first)
            write_group(out, n, group + 1, y, x, layer.floor, second)

    def convolve_rows(
        worker: int, start: int, stop: int, planes: FloatPlanes, layer: Layer, rings: Rings, out: FloatPlanes
    ) -> None:
        """One job is one output row."""
        height = out.shape[2]
        ring = rings[worker]
        size = len(ring)
        for job in range(start, stop):
            n, y = divmod(job, height)
            top = y * layer.stride
            still_buffered = 0 if job == start or y == 0 else max(size - layer.stride, 0)
            for row in range(top + still_buffered, top + size):
                if 0 <= row - size // 2 < planes.shape[2]:
                    buffer_row(planes, n, row - size // 2, ring[row % size])
                else:
                    ring[row % size].fill(0)
            convolve_row(ring, layer.taps[top % size], layer, n, y, out)

    return CpuKernel(convolve_rows, name)


_convolve = row_kernel("convolve", 1, _buffer_row, sum_two_vectors, sum_two_groups, _write_group)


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


def group_tables(weight: Tensor, bias: Tensor) -> np.ndarray:
    """One row for each GROUP of outputs, with their `parameter_table`."""
    table = np.pad(parameter_table(weight, bias).numpy(), ((0, 0), (0, -len(bias) % GROUP)))
    groups = table.reshape(len(table), -1, GROUP).swapaxes(0, 1)
    return np.ascontiguousarray(groups).reshape(len(groups), -1)


def ring_pitch(lanes: int) -> int:
    return (lanes // (2 * FLOAT_LANES) + 2) * 2 * FLOAT_LANES


class PlanarConvolution(FusedConvolution):
    kernel = _convolve

    def __init__(self, layer: nn.Conv2d, relu: bool) -> None:
        super().__init__(layer, relu)
        self.weights = self.tables(layer.weight.detach())

    def tables(self, weight: Tensor) -> np.ndarray:
        return group_tables(weight, self.bias)

    def ring_layout(self, slots: int, width: int) -> tuple[tuple[int, ...], np.ndarray]:
        """The shape of a `Ring` for outputs of this width, and the `Layer.taps` in it."""
        shape = (self.size, slots, self.stride, ring_pitch(width))
        return shape, _taps(*shape)

    def forward(self, planes: Tensor) -> Tensor:
        batch, channels, *sides = planes.shape
        height, width = (math.ceil(side / self.stride) for side in sides)
        ring_shape, taps = self.ring_layout(math.ceil(channels / PACKED), width)
        out = planes.new_empty(batch, self.outputs, height, width)
        rings = planes.new_empty(thread_count(), *ring_shape)
        layer = Layer(self.weights, taps, self.stride, self.floor)
        least_rows = max(4 * (self.size - 1), 1)  # each chunk of rows fills the ring anew
        self.kernel(batch * height, planes.contiguous(), layer, rings, out, least_chunk=least_rows)
        return out
