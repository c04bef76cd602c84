"""From pixels to cubes of space, and sets of such cubes."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ..frame import Rejection
from ..kernels.runtime.jit import inlined
from ..rig.compiling import host_function, host_helper

FloatMap = Annotated[Any, "float32", "H W"]
Points = Annotated[Any, "float32", "K 3: metres in the optical frame"]
Flags = Annotated[Any, "bool", "K"]
Keys = Annotated[Any, "int64", "K: one number per cube"]
Numbers = Annotated[Any, "int64", "K: small, and equal for the points of one cube"]
Table = Annotated[Any, "int64", "a power of two: an open hash set of keys"]

KEY_BITS = 21  # per axis
LAST_INDEX = 2.0 ** (KEY_BITS - 1) - 2
_STEPS = (0, -1, 1)
# Added to a cube's key, these give its own and those of the cubes that touch it.
NEIGHBOURS = np.array([(x << 2 * KEY_BITS) + (y << KEY_BITS) + z for x in _STEPS for y in _STEPS for z in _STEPS])
NO_KEY = -(2**63)
CONFIRMED = 1.0  # pixels between the final disparity and the matcher's own clear one
NONE = int(Rejection.NONE)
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


@inlined
def point_at(projection: Projection, x: float, y: float, disparity: float) -> tuple[Any, Any, Any]:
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
def cube_key(x: float, y: float, z: float, side: float) -> int:
    per_metre = np.float64(np.float32(1) / np.float32(side))  # kernels get a float32, and all must agree
    return (_index(x, per_metre) << 2 * KEY_BITS) + (_index(y, per_metre) << KEY_BITS) + _index(z, per_metre)


@inlined
def key_of(points: Points, index: int, side: float) -> int:
    return cube_key(points[index, 0], points[index, 1], points[index, 2], side)


@host_helper
def new_table(capacity: int) -> Table:
    size = 16
    while 2 * size < 3 * capacity:
        size *= 2
    return np.full(size, NO_KEY, np.int64)


@inlined
def slot_of(table: Table, key: int) -> int:
    """Where the key is, or where it would go."""
    slot = (key * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
    while table[slot] != key and table[slot] != NO_KEY:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def holds(table: Table, key: int) -> bool:
    return table[slot_of(table, key)] == key


@host_function
def cube_keys(points: Points, side: float) -> Keys:
    keys = np.empty(len(points), np.int64)
    for index in range(len(points)):
        keys[index] = key_of(points, index, side)
    return keys


@host_function
def occupied_cubes(points: Points, side: float, farthest: float) -> Table:
    """The cubes that have a point nearer than `farthest`."""
    table = new_table(np.count_nonzero(points[:, 2] < farthest))
    for index in range(len(points)):
        if points[index, 2] < farthest:
            key = key_of(points, index, side)
            table[slot_of(table, key)] = key
    return table


@host_function
def near_any(points: Points, side: float, tables: tuple[Table, Table]) -> Flags:
    """Whether one of the tables has each point's cube, or a cube that touches it."""
    first, second = tables
    near = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        key = key_of(points, index, side)
        for step in NEIGHBOURS:
            if holds(first, key + step) or holds(second, key + step):
                near[index] = True
                break
    return near


@host_function
def cube_numbers(points: Points, side: float) -> Numbers:
    table = new_table(len(points))
    numbers = np.empty(len(points), np.int64)
    for index in range(len(points)):
        key = key_of(points, index, side)
        numbers[index] = slot_of(table, key)
        table[numbers[index]] = key
    return numbers
