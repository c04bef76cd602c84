"""Which pixels both cameras saw.

Rectification leaves black areas along the border of a view, and a correction moves a part of the right view out of
the image. The host measures how far these reach in, and the device tests each pixel and its match against that.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from ..kernels.simd.arrays import FloatMaps, FloatVector, Images
from ..kernels.simd.pixels import column_numbers, lookup, read, write
from ..kernels.simd.stage import Stage, clamped
from ..kernels.simd.vector import Lanes, where
from .compiling import View, host_function, host_helper
from .matrices import inverse_of, mapped

BLACK = 2  # the highest grey level of "no image"; compression lifts it above zero
FRINGE = 3  # pixels beside a black area, whose census window reaches into it
NO_IMAGE_LOGIT = -20
# The first and the last coordinate that has image data, in the left view and in the aligned right view.
LEFT_FIRST, LEFT_LAST, RIGHT_FIRST, RIGHT_LAST = range(4)
RIGHT_IS_CUT = 4  # of a row: whether some column's bounds in the right view exclude it
# The values of a usability map. Like a plain mask, it is positive where a pixel can be used.
USABLE, MASKED, UNSEEN = 1, 0, -1
Usability = Annotated[Any, "int8", "N H W"]
Homography = Annotated[Any, "float64", "3 3"]


class ImageBounds(NamedTuple):
    of_columns: Annotated[Any, "float32", "1 4 W"]
    of_rows: Annotated[Any, "float32", "H 5"]


@host_helper
def _black_run(line: Any) -> int:
    """How many pixels at the start of a row or column have no image, or lie in the fringe of those."""
    length = 0
    while length < len(line) and line[length] <= BLACK:
        length += 1
    return length + min(length, FRINGE)


@host_helper
def _bound_view(view: View, warp: Homography, inverse: Homography, of_columns: Any, of_rows: Any) -> None:
    height, width = view.shape
    for x in range(width):
        column = min(max(round(mapped(warp, 0, x, 0)), 0), width - 1)
        of_columns[0, x] = mapped(inverse, 1, column, _black_run(view[:, column]) - 0.5)
        column = min(max(round(mapped(warp, 0, x, height - 1)), 0), width - 1)
        of_columns[1, x] = mapped(inverse, 1, column, height - _black_run(view[::-1, column]) - 0.5)
    for y in range(height):
        row = min(max(round(mapped(warp, 1, 0, y)), 0), height - 1)
        of_rows[y, 0] = max(mapped(inverse, 0, _black_run(view[row]) - 0.5, row), -0.5)
        row = min(max(round(mapped(warp, 1, width - 1, y)), 0), height - 1)
        of_rows[y, 1] = min(mapped(inverse, 0, width - _black_run(view[row, ::-1]) - 0.5, row), width - 0.5)


@host_function
def _bound_views(left: View, right: View, warp: Homography, inverse: Homography) -> tuple[Any, Any]:
    height, width = left.shape
    of_columns = np.empty((1, 4, width), np.float32)
    of_rows = np.empty((height, 5), np.float32)
    identity = np.eye(3)
    _bound_view(left, identity, identity, of_columns[0, LEFT_FIRST:], of_rows[:, LEFT_FIRST:])
    _bound_view(right, warp, inverse, of_columns[0, RIGHT_FIRST:], of_rows[:, RIGHT_FIRST:])
    top, bottom = -1.0, float(height)
    for x in range(width):
        top = max(top, of_columns[0, RIGHT_FIRST, x])
        bottom = min(bottom, of_columns[0, RIGHT_LAST, x])
    for y in range(height):
        of_rows[y, RIGHT_IS_CUT] = not top <= y <= bottom
    return of_columns, of_rows


def image_bounds(left: np.ndarray, right: np.ndarray, warp: np.ndarray) -> ImageBounds:
    """`warp` is the homography that the right view is about to get."""
    return ImageBounds(*_bound_views(left, right, np.ascontiguousarray(warp), inverse_of(warp)))


@Stage
def _exclude_unseen(
    _worker: int,
    n: int,
    y: int,
    x: Lanes,
    disparity: FloatMaps,
    bounds: ImageBounds,
    caution: FloatVector,
    mask: Images,
    logit: FloatMaps,
    usability: Usability,
) -> None:
    column = column_numbers(x)
    of_columns = bounds.of_columns
    has_image = (column >= bounds.of_rows[y, LEFT_FIRST]) & (column <= bounds.of_rows[y, LEFT_LAST])
    has_image &= (read(of_columns, (0, LEFT_FIRST), x) <= y) & (read(of_columns, (0, LEFT_LAST), x) >= y)
    write(logit, (n, y), x, where(has_image, read(logit, (n, y), x) - caution[0], NO_IMAGE_LOGIT))

    matched = column - read(disparity, (n, y), x)
    seen = has_image & (matched >= bounds.of_rows[y, RIGHT_FIRST]) & (matched <= bounds.of_rows[y, RIGHT_LAST])
    if bounds.of_rows[y, RIGHT_IS_CUT] > 0:
        nearest = clamped(matched + 0.5, 0, of_columns.shape[2] - 1)
        seen &= (lookup(of_columns[0, RIGHT_FIRST], nearest) <= y) & (lookup(of_columns[0, RIGHT_LAST], nearest) >= y)
    state = where(seen, USABLE, UNSEEN)
    if len(mask):
        state = where(read(mask, (n, y), x) > 0, state, MASKED)
    write(usability, (n, y), x, state)


def exclude_unseen(
    disparity: torch.Tensor, logit: torch.Tensor, mask: torch.Tensor, bounds: ImageBounds, caution: torch.Tensor
) -> torch.Tensor:
    """Returns the usability map, which includes the user's mask unless that is empty.

    The same pass lowers `logit` in place: by `caution` everywhere, and to NO_IMAGE_LOGIT where there is no image.
    """
    usability = torch.empty_like(disparity, dtype=torch.int8)
    _exclude_unseen(disparity, disparity, bounds, caution, mask, logit, usability)
    return usability
