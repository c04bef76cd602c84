"""CPU inference for narrow convolutions on contiguous planes, with bias and ReLU in the same pass.

At 16 channels PyTorch spends as long on layouts, set-up and separate passes as on arithmetic.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from . import wide
from .jit import FLOAT_LANES, cpu_kernel, inlined, thread_count
from .pixels import beside, column_numbers, finer, read, run_of_columns, write
from .products import PAIRED, add_products, paired, parameter_table, start_sums
from .vector import Lanes, maximum, where

GROUP = FLOAT_LANES // 2  # output channels at a time; for two vectors of columns, that fills half the registers
PACKED = 1 + PAIRED  # input channels in one float32


@inlined
def _packed(planes: Any, n: int, slot: int, y: int, x: Lanes) -> Lanes:
    last = min(PACKED * slot + PACKED, planes.shape[1]) - 1
    values = paired(read(planes, (n, PACKED * slot, y), x), read(planes, (n, last, y), x))
    return where(column_numbers(x) < planes.shape[3], values, 0)


@inlined
def _stage_row(planes: Any, n: int, y: int, stride: int, rows: Any) -> None:
    """Copies one row of each channel between zero margins. A stride of two separates even and odd columns."""
    _, _, height, width = planes.shape
    slots, _, pitch = rows.shape
    if not 0 <= y < height:
        rows.fill(0)
        return
    for slot in range(slots):
        for start in range(0, (width + stride - 1) // stride, FLOAT_LANES):
            x, at = run_of_columns(start, FLOAT_LANES), slot * stride * pitch + FLOAT_LANES + start
            if stride == 1:
                wide.store(rows, at, _packed(planes, n, slot, y, x))
            else:
                wide.store(rows, at, _packed(planes, n, slot, y, finer(x, 2)))
                wide.store(rows, at + pitch, _packed(planes, n, slot, y, beside(finer(x, 2), 1)))


@inlined
def _convolve_row(rows: Any, offsets: Any, weights: Any, floor: float, n: int, y: int, out: Any) -> None:
    like = wide.counting(np.float32, FLOAT_LANES)
    for x in range(0, out.shape[3], 2 * FLOAT_LANES):
        for group in range(len(weights)):
            at = group * weights.shape[1]
            first = second = start_sums(weights, at, like, GROUP)
            for offset in offsets:
                at += GROUP
                first = add_products(weights, at, wide.load(rows, offset + x, like), first)
                second = add_products(weights, at, wide.load(rows, offset + x + FLOAT_LANES, like), second)
            for member in range(GROUP):
                if group * GROUP + member < out.shape[1]:
                    index, columns = (n, group * GROUP + member, y), run_of_columns(x, FLOAT_LANES)
                    write(out, index, columns, maximum(floor, first[member]))
                    write(out, index, beside(columns, FLOAT_LANES), maximum(floor, second[member]))


def _convolve_kernel(workers: int, planes: Any, weights: Any, size: int, stride: int, floor: float, out: Any) -> None:
    batch, _, height, width = out.shape
    slots, pitch = (planes.shape[1] + PACKED - 1) // PACKED, (width // (2 * FLOAT_LANES) + 2) * 2 * FLOAT_LANES
    for share in prange(workers):
        # The rows under the kernel lie in a ring, so each is copied once. There is a list of taps for each turn.
        rows, taps = np.zeros((size, slots, stride, pitch), np.float32), np.empty((size, slots * size * size), np.intp)
        for turn in range(size):
            for dy in range(size):
                for dx in range(size):
                    shift, parity = divmod(dx - size // 2, stride)
                    first = ((turn + dy) % size * slots * stride + parity) * pitch + FLOAT_LANES + shift
                    for slot in range(slots):
                        taps[turn, (slot * size + dy) * size + dx] = first + slot * stride * pitch
        start, stop = height * np.intp(share) // workers, height * (np.intp(share) + 1) // workers
        for n in range(batch):
            for y in range(start, stop):
                for row in range(y * stride + (0 if y == start else max(size - stride, 0)), y * stride + size):
                    _stage_row(planes, n, row - size // 2, stride, rows[row % size])
                _convolve_row(rows, taps[y * stride % size], weights, floor, n, y, out)


_convolve = cpu_kernel(_convolve_kernel, "convolve")


class PlanarConvolution(nn.Module):
    """Stands in for a square `nn.Conv2d` of stride one or two that pads by half its size."""

    def __init__(self, layer: nn.Conv2d, rectify: bool) -> None:
        super().__init__()
        self.outputs, self.size, self.stride = layer.out_channels, layer.kernel_size[0], layer.stride[0]
        self.floor = np.float32(0 if rectify else -np.inf)
        table = parameter_table(layer.weight, torch.zeros(self.outputs) if layer.bias is None else layer.bias).numpy()
        groups = np.pad(table, ((0, 0), (0, -self.outputs % GROUP))).reshape(len(table), -1, GROUP).swapaxes(0, 1)
        self.weights = np.ascontiguousarray(groups).reshape(len(groups), -1)

    def forward(self, planes: Tensor) -> Tensor:
        batch, _, height, width = planes.shape
        out = planes.new_empty(batch, self.outputs, -(-height // self.stride), -(-width // self.stride))
        _convolve(thread_count(), planes.contiguous(), self.weights, self.size, self.stride, self.floor, out)
        return out
