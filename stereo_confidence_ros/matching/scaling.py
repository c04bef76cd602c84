"""Matching at a smaller size."""

import math
from collections.abc import Sequence

import torch

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import FloatMaps, Images
from ..kernels.simd.pixels import beside, coarser, column_numbers, finer, read, write
from ..kernels.simd.stage import Stage, magnitude
from ..kernels.simd.vector import Lanes, maximum, minimum, where

STEEPEST = 1.0  # of a surface, in disparity per pixel; a larger step is an edge


@Stage
def _halve(_worker: int, n: int, y: int, x: Lanes, image: Images, half: Images) -> None:
    even = finer(x, 2)
    upper = read(image, (n, 2 * y), even) + read(image, (n, 2 * y), beside(even, 1))
    lower = read(image, (n, 2 * y + 1), even) + read(image, (n, 2 * y + 1), beside(even, 1))
    write(half, (n, y), x, (upper + lower + 2) * 0.25)


@Stage
def _double(
    _worker: int, n: int, y: int, x: Lanes, half: FloatMaps, gain: float, offset: float, full: FloatMaps
) -> None:
    write(full, (n, y), x, gain * read(half, (n, y // 2), coarser(x, 0, 2)) + offset)


@inlined
def _slope(before: Lanes, own: Lanes, after: Lanes) -> Lanes:
    """The smaller of the two steps if they have one sign (minmod), so that an edge stays as sharp as it is."""
    slope = maximum(minimum(own - before, after - own), 0) + minimum(maximum(own - before, after - own), 0)
    return where(magnitude(slope) <= STEEPEST, slope, 0)


@Stage
def _double_disparity(_worker: int, n: int, y: int, x: Lanes, half: FloatMaps, full: FloatMaps) -> None:
    row = y // 2
    column = coarser(x, 0, 2)
    own = read(half, (n, row), column)
    across = _slope(read(half, (n, row), beside(column, -1)), own, read(half, (n, row), beside(column, 1)))
    down = _slope(read(half, (n, row - 1), column), own, read(half, (n, row + 1), column))
    from_centre = column_numbers(x) - 2 * column_numbers(column) - 0.5
    write(full, (n, y), x, 2 * own + across * from_centre + down * (2 * (y % 2) - 1) / 2)


def downsample(images: torch.Tensor, factor: int) -> torch.Tensor:
    """Grey NxHxW views averaged over squares whose side is a power of two. An odd side repeats its last pixel."""
    if factor == 1:
        return images
    batch, height, width = images.shape
    half = images.new_empty(batch, (height + 1) // 2, (width + 1) // 2)
    _halve(half, images, half)
    return downsample(half, factor // 2)


def upsample(maps: torch.Tensor, factor: int, size: Sequence[int], gain: float = 1, offset: float = 0) -> torch.Tensor:
    """Undoes the change of size of `downsample` by repeating pixels, which invents no depth between two surfaces.

    `gain` and `offset` apply only if the size changes.
    """
    if factor == 1:
        return maps
    half = upsample(maps, factor // 2, [(side + 1) // 2 for side in size])
    full = maps.new_empty(len(maps), *size)
    _double(full, half, float(gain), float(offset), full)
    return full


def upsample_disparity(disparity: torch.Tensor, factor: int, size: Sequence[int]) -> torch.Tensor:
    """In pixels of the new size. It follows the slope of each surface, and invents no depth between two of them."""
    if factor == 1:
        return disparity
    half = upsample_disparity(disparity, factor // 2, [(side + 1) // 2 for side in size])
    full = disparity.new_empty(len(disparity), *size)
    _double_disparity(full, half, full)
    return full


def scaled_search(min_disparity: int, disparity_range: int, factor: int) -> tuple[int, int]:
    """The search that covers the same scene in images `factor` times smaller."""
    first = min_disparity // factor
    end = math.ceil((min_disparity + disparity_range) / factor)
    return first, max(end - first, 4)
