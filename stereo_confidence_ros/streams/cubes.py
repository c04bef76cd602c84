"""Compiled loops that thin pixels to one per cube of space, and check doubtful ones against both views."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from ..frame import Rejection
from ..kernels.runtime.jit import inlined
from ..rig.compiling import View, host_function, host_helper

FloatMap = Annotated[Any, "float32", "H W"]
Points = Annotated[Any, "float32", "K 3: metres in the optical frame"]
Agreements = Annotated[Any, "float32", "K: from -1 to 1"]
Flags = Annotated[Any, "bool", "K"]
Keys = Annotated[Any, "int64", "K: one number per cube"]
Table = Annotated[Any, "int64", "a power of two: an open hash set of keys"]

KEY_BITS = 21  # per axis
LAST_INDEX = 2.0 ** (KEY_BITS - 1) - 2
_STEPS = (0, -1, 1)
# Added to a cube's key, these give its own and those of the cubes that touch it.
NEIGHBOURS = np.array([(x << 2 * KEY_BITS) + (y << KEY_BITS) + z for x in _STEPS for y in _STEPS for z in _STEPS])
NO_KEY = -(2**63)
CONFIRMED = 1.0  # pixels between the final disparity and the matcher's own clear one
LIKELY = 0.5  # as a confidence
SUPPORT_DISTANCE = 4
WINDOW_ROWS = 5  # on each side; a tall and narrow window fits a pole
WINDOW_COLUMNS = 2
NOISE_VARIANCE = 0.5  # of a grey level; it keeps two blank windows from agreeing
WHOLE = 16  # steps of the interpolation between two pixels
NONE = int(Rejection.NONE)
UNCERTAIN = int(Rejection.UNCERTAIN)
TOO_NEAR = int(Rejection.TOO_NEAR)


class Projection(NamedTuple):
    fx: float
    fy: float
    cx: float
    cy: float
    focal_baseline: float
    disparity_offset: float


class Maps(NamedTuple):
    """The arrays of a frame."""

    disparity: FloatMap
    confidence: FloatMap
    uncorrected: FloatMap
    rejection: Annotated[Any, "uint8", "H W"]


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
def _point(projection: Projection, x: float, y: float, disparity: float) -> tuple[Any, Any, Any]:
    z = np.float32(projection.focal_baseline) / (np.float32(disparity) - np.float32(projection.disparity_offset))
    right = (np.float32(x) - np.float32(projection.cx)) * np.float32(1 / projection.fx)
    down = (np.float32(y) - np.float32(projection.cy)) * np.float32(1 / projection.fy)
    return right * z, down * z, z


@inlined
def _index(position: float, per_metre: float) -> Any:
    """Of the cube along one axis. The limits keep a far or undefined position from spilling into the other axes."""
    index = np.floor(position * per_metre)
    index = index if index > -LAST_INDEX else -LAST_INDEX
    return np.int64(np.int32(min(index, LAST_INDEX)))


@inlined
def _key(x: float, y: float, z: float, side: float) -> int:
    per_metre = 1 / side
    return (_index(x, per_metre) << 2 * KEY_BITS) + (_index(y, per_metre) << KEY_BITS) + _index(z, per_metre)


@inlined
def _key_of(points: Points, index: int, side: float) -> int:
    return _key(points[index, 0], points[index, 1], points[index, 2], side)


@host_helper
def _new_table(capacity: int) -> Table:
    size = 16
    while 2 * size < 3 * capacity:
        size *= 2
    return np.full(size, NO_KEY, np.int64)


@inlined
def _slot(table: Table, key: int) -> int:
    """Where the key is, or where it would go."""
    slot = (key * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
    while table[slot] != key and table[slot] != NO_KEY:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def _holds(table: Table, key: int) -> bool:
    return table[_slot(table, key)] == key


@host_function
def cube_keys(points: Points, side: float) -> Keys:
    keys = np.empty(len(points), np.int64)
    for index in range(len(points)):
        keys[index] = _key_of(points, index, side)
    return keys


@host_function
def occupied_cubes(points: Points, side: float, farthest: float) -> Table:
    """The cubes that have a point nearer than `farthest`."""
    table = _new_table(np.count_nonzero(points[:, 2] < farthest))
    for index in range(len(points)):
        if points[index, 2] < farthest:
            key = _key_of(points, index, side)
            table[_slot(table, key)] = key
    return table


@host_function
def near_any(points: Points, side: float, tables: tuple[Table, Table]) -> Flags:
    """Whether one of the tables has each point's cube, or a cube that touches it."""
    first, second = tables
    near = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        key = _key_of(points, index, side)
        for step in NEIGHBOURS:
            if _holds(first, key + step) or _holds(second, key + step):
                near[index] = True
                break
    return near


@inlined
def _is_like(disparities: FloatMap, x: int, y: int, disparity: float, reach: float) -> bool:
    height, width = disparities.shape
    return 0 <= x < width and 0 <= y < height and abs(disparities[y, x] - disparity) < reach


@inlined
def _is_on_a_surface(disparities: FloatMap, x: int, y: int) -> bool:
    """False for a speckle, and for a pixel that floats between its neighbours at an edge."""
    own = disparities[y, x]
    far = SUPPORT_DISTANCE
    return (
        (_is_like(disparities, x - 1, y, own, 0.5) or _is_like(disparities, x + 1, y, own, 0.5))
        and (_is_like(disparities, x, y - 1, own, 1) or _is_like(disparities, x, y + 1, own, 1))
        and (
            _is_like(disparities, x - far, y, own, 1.5)
            or _is_like(disparities, x + far, y, own, 1.5)
            or _is_like(disparities, x, y - far, own, 1.5)
            or _is_like(disparities, x, y + far, own, 1.5)
        )
    )


@inlined
def _write_sure_keys(maps: Maps, projection: Projection, sure: float, side: float, y: int, keys: Keys) -> int:
    """Of every second pixel of a row, or NO_KEY. Returns how many are sure. It has no branches, so it vectorises."""
    count = 0
    for sample in range(len(keys)):
        x = 2 * sample
        disparity = maps.disparity[y, x]
        has_depth = (maps.rejection[y, x] == NONE) | (maps.rejection[y, x] == TOO_NEAR)
        is_confirmed = abs(maps.uncorrected[y, x] - disparity) <= CONFIRMED
        is_sure = has_depth & is_confirmed & (maps.confidence[y, x] >= sure)
        right, down, ahead = _point(projection, x, y, disparity)
        key = _key(right, down, ahead, side)
        keys[sample] = key if is_sure else NO_KEY
        count += is_sure
    return count


@host_function
def sure_points(maps: Maps, projection: Projection, sure: float, side: float) -> Points:
    """One point per cube, of pixels that are kept, sure by themselves, and confirmed by the matcher.

    It includes those that are nearer than min_depth. Surfaces are two pixels wide, so it skips every second one.
    """
    disparities = maps.disparity
    height, width = disparities.shape
    keys = np.empty(((height + 1) // 2, (width + 1) // 2), np.int64)
    most = 0
    for row in range(len(keys)):
        most += _write_sure_keys(maps, projection, sure, side, 2 * row, keys[row])
    points = np.empty((most, 3), np.float32)
    table = _new_table(most)
    count = 0
    for row in range(len(keys)):
        last_key = NO_KEY
        for sample in range(keys.shape[1]):
            key = keys[row, sample]
            if (key == NO_KEY) | (key == last_key) | ((row > 0) & (key == keys[row - 1, sample])):
                continue
            slot = _slot(table, key)
            if table[slot] == NO_KEY:
                x = 2 * sample
                y = 2 * row
                if not _is_on_a_surface(disparities, x, y):
                    keys[row, sample] = NO_KEY  # so that the pixel below may still stand for this cube
                    continue
                table[slot] = key
                points[count, 0], points[count, 1], points[count, 2] = _point(projection, x, y, disparities[y, x])
                count += 1
            last_key = key
    return points[:count]


@inlined
def _agreement(left: View, right: View, x: int, y: int, disparity: float) -> float:
    """The correlation of a window in both views, lowered where their contrasts differ. It is 0 at the border."""
    height, width = left.shape
    shift = math.floor(-disparity)
    weight = int(WHOLE * (-disparity - shift))
    if min(x, x + shift) < WINDOW_COLUMNS or max(x, x + shift + 1) + WINDOW_COLUMNS >= width:
        return 0.0
    columns = 2 * WINDOW_COLUMNS + 1
    first = np.uintp(x - WINDOW_COLUMNS)  # unsigned, or each read would check for a negative index
    first_matched = np.uintp(x - WINDOW_COLUMNS + shift)
    covariance = variances = np.int64(0)
    for signed_row in range(max(y - WINDOW_ROWS, 0), min(y + WINDOW_ROWS + 1, height)):
        row = np.uintp(signed_row)
        own_sum = matched_sum = products = squares = np.int64(0)
        for column in range(columns):
            own = WHOLE * np.int64(left[row, first + np.uintp(column)])
            before = np.int64(right[row, first_matched + np.uintp(column)])
            after = np.int64(right[row, first_matched + np.uintp(column + 1)])
            matched = WHOLE * before + weight * (after - before)
            own_sum += own
            matched_sum += matched
            products += own * matched
            squares += own * own + matched * matched
        # Each row loses its own mean, because only a change along the row says anything about a disparity.
        covariance += columns * products - own_sum * matched_sum
        variances += columns * squares - own_sum**2 - matched_sum**2 + int(2 * NOISE_VARIANCE * (columns * WHOLE) ** 2)
    return float(2 * covariance / variances)


@inlined
def _find_worth_checking(search: Search, maps: Maps, y: int, columns: Annotated[Any, "int64", "W"]) -> int:
    """Lists the columns of a row whose matches may be lone, and returns their number."""
    count = 0
    row = y * search.step
    for x in range(search.disparity.shape[1]):
        column = np.uintp(x * search.step)
        disparity = search.gain * search.disparity[y, x]
        reason = maps.rejection[row, column]
        is_usable = (reason == NONE) | (reason == UNCERTAIN) | (reason == TOO_NEAR)
        is_kept = (reason == NONE) & (abs(maps.disparity[row, column] - disparity) <= CONFIRMED)
        # Most pixels are kept, and few of those are lone.
        is_skipped = is_kept & (x * search.step & 1 == 1)
        columns[np.uintp(count)] = x
        count += (disparity > search.lowest) & is_usable & ~is_skipped
    return count


@host_function
def lone_matches(search: Search, maps: Maps, projection: Projection, occupied: Table, side: float) -> Matches:
    """The clear matches that lie outside the occupied cubes, and how well both views agree on each."""
    left, right, disparities, step, row_step, gain, _ = search
    final, confidence, _, _ = maps
    height, width = disparities.shape
    points = np.empty((height * width, 3), np.float32)
    agreements = np.empty(height * width, np.float32)
    likely = np.empty(height * width, np.bool_)
    columns = np.empty(width, np.int64)
    centre = (step - 1) / 2
    count = 0
    for y in range(0, height, row_step):
        for number in range(_find_worth_checking(search, maps, y, columns)):
            x = columns[number]
            disparity = gain * disparities[y, x]
            points[count, 0], points[count, 1], points[count, 2] = _point(
                projection, x * step + centre, y * step + centre, disparity
            )
            if not _holds(occupied, _key_of(points, count, side)):
                agreements[count] = _agreement(left, right, x, y, disparity / step)
                is_confirmed = abs(final[y * step, x * step] - disparity) <= CONFIRMED
                likely[count] = is_confirmed and confidence[y * step, x * step] >= LIKELY
                count += 1
    return Matches(points[:count], agreements[:count], likely[:count])


@host_function
def supported(matches: Matches, evidence: Evidence, cell: float, density: float) -> Flags:
    """Which of the matches have the evidence. `density` is the most matches per square metre at a depth of 1 m."""
    points, agreements, likely = matches
    chosen = (agreements > evidence.agreement) & (likely | (points[:, 2] > evidence.nearest))
    indices = np.flatnonzero(chosen)
    table = _new_table(len(indices))
    counts = np.zeros(len(table), np.int32)
    slots = np.empty_like(indices)
    for number, index in enumerate(indices):
        key = _key_of(points, index, cell)
        slots[number] = _slot(table, key)
        table[slots[number]] = key
        counts[slots[number]] += 1
    for number, index in enumerate(indices):
        on_face = density * (cell / points[index, 2]) ** 2
        chosen[index] = counts[slots[number]] >= max(evidence.matches, evidence.coverage * on_face)
    return chosen


@host_function
def best_of_each_cube(matches: Matches, side: float) -> Points:
    points, agreements, _ = matches
    table = _new_table(len(points))
    best = np.full(len(table), -1, np.int64)
    for index in range(len(points)):
        key = _key_of(points, index, side)
        slot = _slot(table, key)
        table[slot] = key
        if best[slot] < 0 or agreements[index] > agreements[best[slot]]:
            best[slot] = index
    return points[best[best >= 0]]
