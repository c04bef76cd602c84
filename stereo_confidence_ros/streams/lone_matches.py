"""Clear matches that lie apart from every sure point, and the evidence that both views give for them."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..frame import Rejection
from ..kernels.runtime.cpu import CpuKernel
from ..kernels.runtime.jit import inlined
from ..kernels.simd import wide
from ..kernels.simd.vector import Lanes, converted, filled, where
from ..rig.compiling import View, host_function
from .cubes import (
    CONFIRMED,
    NONE,
    TOO_NEAR,
    Flags,
    FloatMap,
    Maps,
    Numbers,
    Points,
    Projection,
    Table,
    cube_key,
    holds,
    point_at,
)

Agreements = Annotated[Any, "float32", "K: from -1 to 1"]

LIKELY = 0.5  # as a confidence
WINDOW_ROWS = 5  # on each side; a tall and narrow window fits a pole
WINDOW_COLUMNS = 2
WINDOW_LANES = 8  # of the vector that holds one of its rows
NOISE_VARIANCE = 0.5  # of a grey level; it keeps two blank windows from agreeing
UNCERTAIN = int(Rejection.UNCERTAIN)


class Search(NamedTuple):
    """Clear matches at some size of the views, and which of them are worth checking."""

    left: View
    right: View
    disparity: FloatMap  # NaN where no match is clear
    step: int  # pixels of the frame per pixel here
    row_step: int  # between the rows that are checked
    gain: float  # pixels of the frame per unit of `disparity`
    lowest: float  # in pixels of the frame


class Evidence(NamedTuple):
    """What a doubtful point needs: enough matches in its cell on which both views agree well enough."""

    agreement: float
    matches: int
    coverage: float = 0.0  # they must also cover this share of the cell's face, which is large near the camera
    nearest: float = 0.0  # the least depth, in metres, for which this is enough unless the match is likely


class Matches(NamedTuple):
    points: Points
    agreements: Agreements
    likely: Flags  # whether the network has the same disparity, and holds it for more likely right than wrong


@inlined
def _window_row(loaded: Lanes) -> tuple[Lanes, Any]:
    """One row of a window and its sum. The lanes beyond the window are zero."""
    pixels = converted(loaded, np.int32)
    pixels = where(wide.counting(np.int32, WINDOW_LANES) <= 2 * WINDOW_COLUMNS, pixels, 0)
    return converted(pixels, np.float32), np.float32(wide.total(pixels))


@inlined
def _agreement(left: View, right: View, x: int, y: int, disparity: float) -> float:
    """The correlation of a window in both views, lowered where their contrasts differ. It is 0 at the border."""
    height, width = left.shape
    shift = math.floor(-disparity)
    weight = np.float32(-disparity - shift)
    first = x - WINDOW_COLUMNS
    if min(first, first + shift) < 0 or max(first, first + shift + 1) + WINDOW_LANES > width:
        return 0.0
    rows = range(max(y - WINDOW_ROWS, 0), min(y + WINDOW_ROWS + 1, height))
    products = squares = filled(wide.counting(np.float32, WINDOW_LANES), 0)
    sum_products = sum_squares = np.float32(0)
    for row in rows:
        own, own_sum = _window_row(wide.load(left, row * width + first, products))
        before, before_sum = _window_row(wide.load(right, row * width + first + shift, products))
        after, after_sum = _window_row(wide.load(right, row * width + first + shift + 1, products))
        matched = before + weight * (after - before)
        matched_sum = before_sum + weight * (after_sum - before_sum)
        products += own * matched
        squares += own * own + matched * matched
        sum_products += own_sum * matched_sum
        sum_squares += own_sum * own_sum + matched_sum * matched_sum
    # Each row loses its own mean, because only a change along the row says anything about a disparity.
    columns = 2 * WINDOW_COLUMNS + 1
    covariance = wide.total(converted(products, np.int32)) - sum_products / columns
    variances = wide.total(converted(squares, np.int32)) - sum_squares / columns
    return float(2 * covariance / (variances + 2 * NOISE_VARIANCE * columns * len(rows)))


@inlined
def _find_worth_checking(search: Search, maps: Maps, y: int, columns: Annotated[Any, "int32", "W"]) -> int:
    """Lists the columns of a row whose matches may be lone, and returns their number."""
    step = search.step
    row = y * step
    for x in range(search.disparity.shape[1]):
        column = np.uintp(x * step)
        disparity = search.gain * search.disparity[y, x]
        reason = maps.rejection[row, column]
        is_usable = (reason == NONE) | (reason == UNCERTAIN) | (reason == TOO_NEAR)
        is_kept = (reason == NONE) & (abs(maps.disparity[row, column] - disparity) <= CONFIRMED)
        # Most pixels are kept, and few of those are lone.
        is_skipped = is_kept & (x * step & 1 == 1)
        columns[x] = (disparity > search.lowest) & is_usable & ~is_skipped
    # Apart from this, the loop above vectorises.
    count = 0
    for x in range(search.disparity.shape[1]):
        is_listed = columns[x]
        columns[np.uintp(count)] = x
        count += is_listed
    return count


class _Rows(NamedTuple):
    """The lone matches of each row that is checked. They fill the start of the row."""

    counts: Annotated[Any, "int64", "rows"]
    columns: Annotated[Any, "int32", "rows W"]
    points: Annotated[Any, "float32", "rows W 3"]
    agreements: FloatMap
    likely: Annotated[Any, "bool", "rows W"]


def _check_rows(
    _worker: int, start: int, stop: int, search: Search, maps: Maps, projection: Projection, occupied: Table,
    side: float, out: _Rows,
) -> None:  # fmt: skip
    step = search.step
    centre = (step - 1) / 2
    for row in range(start, stop):
        y = row * search.row_step
        columns = out.columns[row]
        count = 0
        for number in range(_find_worth_checking(search, maps, y, columns)):
            x = columns[number]
            disparity = search.gain * search.disparity[y, x]
            right, down, ahead = point_at(projection, x * step + centre, y * step + centre, disparity)
            out.points[row, count, 0], out.points[row, count, 1], out.points[row, count, 2] = right, down, ahead
            columns[count] = x
            count += not holds(occupied, cube_key(right, down, ahead, side))  # a branch would often be mispredicted
        out.counts[row] = count
        for number in range(count):
            x = columns[number]
            disparity = search.gain * search.disparity[y, x]
            out.agreements[row, number] = _agreement(search.left, search.right, x, y, disparity / step)
            is_confirmed = abs(maps.disparity[y * step, x * step] - disparity) <= CONFIRMED
            out.likely[row, number] = is_confirmed & (maps.confidence[y * step, x * step] >= LIKELY)


_row_kernel = CpuKernel(_check_rows, "lone_matches")


@host_function
def _joined(rows: _Rows) -> Matches:
    total = rows.counts.sum()
    matches = Matches(np.empty((total, 3), np.float32), np.empty(total, np.float32), np.empty(total, np.bool_))
    index = 0
    for row, count in enumerate(rows.counts):
        for number in range(count):
            for axis in range(3):
                matches.points[index, axis] = rows.points[row, number, axis]
            matches.agreements[index] = rows.agreements[row, number]
            matches.likely[index] = rows.likely[row, number]
            index += 1
    return matches


def lone_matches(search: Search, maps: Maps, projection: Projection, occupied: Table, side: float) -> Matches:
    """The clear matches that lie outside the occupied cubes, and how well both views agree on each."""
    shape = search.disparity[:: search.row_step].shape
    rows = _Rows(
        counts=np.empty(shape[0], np.int64),
        columns=np.empty(shape, np.int32),
        points=np.empty((*shape, 3), np.float32),
        agreements=np.empty(shape, np.float32),
        likely=np.empty(shape, bool),
    )
    _row_kernel(shape[0], search, maps, projection, occupied, side, rows, least_chunk=4)
    return _joined(rows)


@host_function
def supported(matches: Matches, cells: Numbers, evidence: Evidence, per_face: float) -> Flags:
    """Which of the matches have the evidence. `per_face` is the most matches on a cell's face at a depth of 1 m."""
    points, agreements, likely = matches
    chosen = np.empty(len(points), np.bool_)
    counts = np.zeros(cells.max() + 1 if len(cells) else 0, np.int32)
    for index in range(len(points)):
        is_plausible = likely[index] | (points[index, 2] > evidence.nearest)
        chosen[index] = is_plausible & (agreements[index] > evidence.agreement)
        counts[cells[index]] += chosen[index]
    for index in range(len(points)):
        count = counts[cells[index]]
        covers_face = count * points[index, 2] ** 2 >= evidence.coverage * per_face
        chosen[index] &= covers_face & (count >= evidence.matches)
    return chosen


@host_function
def best_of_each_cube(matches: Matches, cubes: Numbers) -> Points:
    points, agreements, _ = matches
    best = np.full(cubes.max() + 1 if len(cubes) else 0, -1, np.int64)
    for index, cube in enumerate(cubes):
        if best[cube] < 0 or agreements[index] > agreements[best[cube]]:
            best[cube] = index
    return points[best[best >= 0]]
