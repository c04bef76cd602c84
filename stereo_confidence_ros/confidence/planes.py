"""Small helpers of the stages that prepare a network's inputs."""

from typing import Annotated, Any

import numpy as np

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import FloatPlanes, Images
from ..kernels.simd.pixels import column_numbers, lookup, read_between, write
from ..kernels.simd.stage import clamped
from ..kernels.simd.vector import Lanes, minimum


@inlined
def write_channels(planes: FloatPlanes, n: int, first: int, y: int, x: Lanes, values: tuple[Lanes, ...]) -> None:
    """Writes one value to each channel from `first` on."""
    for number in range(len(values)):
        write(planes, (n, first + number, y), x, values[number])


@inlined
def read_matched(right: Images, n: int, y: int, x: Lanes, disparity: Lanes) -> Lanes:
    """The right view's brightness where it sees the left view's pixel, if that has this disparity."""
    last_column = np.float32(right.shape[2]) - np.float32(1.01)
    return read_between(right, (n, y), clamped(column_numbers(x) - disparity, 0, last_column))


@inlined
def read_transposed(plane: Annotated[Any, "float32", "W H"], y: int, x: Lanes) -> Lanes:
    """plane[x, y]"""
    height, width = plane.shape
    return lookup(plane, minimum(column_numbers(x), height - 1) * width + y)
