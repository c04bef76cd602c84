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
from .pixels import run_of_columns, write
from .vector import maximum

# A tile of columns by output channels that fills half the registers.
COLUMNS = 2 * FLOAT_LANES
GROUP = FLOAT_LANES // 2


@inlined
def _gather_rows(planes: Any, top: int, size: int, stride: int, rows: Any) -> None:
    """Copies the rows under the kernel between zero margins. A stride of two separates even and odd columns."""
    channels, height, width = planes.shape
    for channel in range(channels):
        for dy in range(size):
            y, slot = top + dy, (channel * size + dy) * stride
            if not 0 <= y < height:
                rows[slot : slot + stride] = 0
            elif stride == 1:
                source, target = planes[channel, y], rows[slot, size // 2 :]
                for x in range(width):
                    target[x] = source[x]
            else:
                source, even, odd = planes[channel, y], rows[slot, size // 2 :], rows[slot + 1, size // 2 :]
                for x in range(width // 2):
                    even[x], odd[x] = source[2 * x], source[2 * x + 1]
                if width % 2:
                    even[width // 2] = source[width - 1]


def _convolve_kernel(
    workers: int, planes: Any, weights: Any, taps: Any, size: int, stride: int, floor: float, out: Any
) -> None:
    batch, outputs, height, width = out.shape
    pitch = (width + size + 2 * COLUMNS) // COLUMNS * COLUMNS
    for worker in prange(workers):
        rows = np.zeros((planes.shape[1] * size * stride, pitch), np.float32)
        offsets = taps[0] * pitch + taps[1]
        tile = wide.counting(np.float32, COLUMNS)
        for row in range(
            batch * height * np.intp(worker) // workers, batch * height * (np.intp(worker) + 1) // workers
        ):
            n, y = row // height, row % height
            _gather_rows(planes[n], y * stride - size // 2, size, stride, rows)
            for x in range(0, width, COLUMNS):
                for group in range(len(weights)):
                    start = group * weights.shape[1]
                    sums = wide.broadcast_each(weights, start, tile, GROUP)
                    for tap in range(len(offsets)):
                        values = wide.load(rows, offsets[tap] + x, tile)
                        sums = wide.add_products(
                            sums, values, wide.broadcast_each(weights, start + (tap + 1) * GROUP, tile, GROUP)
                        )
                    for member in range(GROUP):
                        if group * GROUP + member < outputs:
                            write(
                                out,
                                (n, group * GROUP + member, y),
                                run_of_columns(x, COLUMNS),
                                maximum(floor, sums[member]),
                            )


_convolve = cpu_kernel(_convolve_kernel, "convolve")


class PlanarConvolution(nn.Module):
    """Stands in for a square `nn.Conv2d` of stride one or two that pads by half its size."""

    def __init__(self, layer: nn.Conv2d, rectify: bool) -> None:
        super().__init__()
        self.outputs, self.size, self.stride = layer.out_channels, layer.kernel_size[0], layer.stride[0]
        self.floor = np.float32(0 if rectify else -np.inf)
        bias = torch.zeros(self.outputs) if layer.bias is None else layer.bias
        table = torch.cat([bias[:, None], layer.weight.flatten(1)], 1).detach().numpy()
        table = np.pad(table, ((0, -self.outputs % GROUP), (0, 0))).reshape(-1, GROUP, table.shape[1])
        self.weights = np.ascontiguousarray(table.swapaxes(1, 2).reshape(len(table), -1))
        row, dx = np.divmod(np.arange(layer.in_channels * self.size**2), self.size)
        shift, parity = np.divmod(dx - self.size // 2, self.stride)
        self.taps = np.stack([row * self.stride + parity, shift + self.size // 2])

    def forward(self, planes: Tensor) -> Tensor:
        batch, _, height, width = planes.shape
        out = planes.new_empty(batch, self.outputs, -(-height // self.stride), -(-width // self.stride))
        _convolve(thread_count(), planes.contiguous(), self.weights, self.taps, self.size, self.stride, self.floor, out)
        return out
