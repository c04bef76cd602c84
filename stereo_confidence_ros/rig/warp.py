"""Taking a drift out of the right view, on the device, with bicubic interpolation.

A drift moves neighbouring pixels almost alike. So each of two passes, one per axis, reads five whole vectors and
needs no gather. The homography is an input of the frame, so a new correction compiles and records nothing.
"""

from typing import Any

import numpy as np
import torch

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import FloatVector, Images
from ..kernels.simd.pixels import beside, column_numbers, first_column, read, write
from ..kernels.simd.stage import Stage, clamped
from ..kernels.simd.vector import Lanes, where
from .compiling import host_function
from .matrices import Square, inverse_of

# The elements of `warp_parameters`.
ACTIVE = 0
FORWARD = 1  # the homography, row by row
INVERSE = 10
ROUNDING = np.float32(16384.5)  # keeps a shift positive, so that truncating it rounds it


@host_function
def _parameters(homography: Square, inverse: Square) -> Any:
    parameters = np.zeros(INVERSE + 9, np.float32)
    for index in range(9):
        row, column = divmod(index, 3)
        parameters[FORWARD + index] = homography[row, column]
        parameters[INVERSE + index] = inverse[row, column]
        if abs(homography[row, column] - (row == column)) > 1e-9:
            parameters[ACTIVE] = 1
    return parameters


def warp_parameters(homography: np.ndarray) -> np.ndarray:
    """For a homography from the pixels of the result to those of the view."""
    return _parameters(np.ascontiguousarray(homography, np.float64), inverse_of(homography))


@inlined
def _nearest(shift: float) -> int:
    return np.int32(shift + ROUNDING) - int(ROUNDING)  # type: ignore[return-value]


@inlined
def _interpolate(taps: tuple[Lanes, Lanes, Lanes, Lanes, Lanes], shift: Lanes) -> Lanes:
    """The Catmull-Rom spline through five pixels, at most one pixel from the middle one, as a rounded byte."""
    before = shift < 0
    a = where(before, taps[0], taps[1])
    b = where(before, taps[1], taps[2])
    c = where(before, taps[2], taps[3])
    d = where(before, taps[3], taps[4])
    t = where(before, shift + 1, shift)
    value = b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    return clamped(value + 0.5, 0, 255)


@Stage
def _warp_vertically(_worker: int, n: int, y: int, x: Lanes, view: Images, warp: FloatVector, out: Images) -> None:
    if warp[ACTIVE] > 0:
        # The pixels that end in row y lie on a straight line of the view.
        row = np.float32(y)
        along_y = warp[INVERSE + 4] - row * warp[INVERSE + 7]
        slope = (row * warp[INVERSE + 6] - warp[INVERSE + 3]) / along_y
        start = (row * warp[INVERSE + 8] - warp[INVERSE + 5]) / along_y - row
        whole = _nearest(start + slope * np.float32(first_column(x)))
        taps = (
            read(view, (n, y + whole - 2), x),
            read(view, (n, y + whole - 1), x),
            read(view, (n, y + whole), x),
            read(view, (n, y + whole + 1), x),
            read(view, (n, y + whole + 2), x),
        )
        write(out, (n, y), x, _interpolate(taps, start + slope * column_numbers(x) - whole))


@inlined
def _horizontal_shift(warp: FloatVector, y: int, column: Lanes) -> Lanes:
    row = np.float32(y)
    across = warp[FORWARD] * column + (warp[FORWARD + 1] * row + warp[FORWARD + 2])
    return across / (warp[FORWARD + 6] * column + (warp[FORWARD + 7] * row + warp[FORWARD + 8])) - column


@Stage
def _warp_horizontally(
    _worker: int, n: int, y: int, x: Lanes, view: Images, levelled: Images, warp: FloatVector, out: Images
) -> None:
    if warp[ACTIVE] > 0:
        whole = _nearest(_horizontal_shift(warp, y, np.float32(first_column(x))))
        taps = (
            read(levelled, (n, y), beside(x, whole - 2)),
            read(levelled, (n, y), beside(x, whole - 1)),
            read(levelled, (n, y), beside(x, whole)),
            read(levelled, (n, y), beside(x, whole + 1)),
            read(levelled, (n, y), beside(x, whole + 2)),
        )
        write(out, (n, y), x, _interpolate(taps, _horizontal_shift(warp, y, column_numbers(x)) - whole))
    else:
        write(out, (n, y), x, read(view, (n, y), x))


def warp_view(view: torch.Tensor, parameters: torch.Tensor) -> torch.Tensor:
    """Of a grey HxW view. What lies outside it repeats its edge."""
    views = view[None]
    levelled = torch.empty_like(views)
    out = torch.empty_like(views)
    _warp_vertically(views, views, parameters, levelled)
    _warp_horizontally(views, views, levelled, parameters, out)
    return out[0]
