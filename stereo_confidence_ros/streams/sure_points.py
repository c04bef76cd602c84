"""The points that a costmap may trace rays to, thinned to one per cube."""

from typing import Annotated, Any

import numpy as np

from ..kernels.runtime.cpu import CpuKernel
from ..kernels.runtime.jit import inlined
from ..rig.compiling import host_function
from .cubes import (
    CONFIRMED,
    NO_KEY,
    NONE,
    TOO_NEAR,
    FloatMap,
    Maps,
    Points,
    Projection,
    cube_key,
    new_table,
    point_at,
    slot_of,
)

KeyMap = Annotated[Any, "int64", "H/2 W/2: of every second pixel"]

SUPPORT_DISTANCE = 4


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


def _write_sure_keys(
    _worker: int, start: int, stop: int, maps: Maps, projection: Projection, sure: float, side: float, keys: KeyMap
) -> None:
    """NO_KEY stands for a pixel that is not sure. The loop has no branches, so it vectorises."""
    for row in range(start, stop):
        y = 2 * row
        for sample in range(keys.shape[1]):
            x = 2 * sample
            disparity = maps.disparity[y, x]
            has_depth = (maps.rejection[y, x] == NONE) | (maps.rejection[y, x] == TOO_NEAR)
            is_confirmed = abs(maps.uncorrected[y, x] - disparity) <= CONFIRMED
            is_sure = has_depth & is_confirmed & (maps.confidence[y, x] >= sure)
            right, down, ahead = point_at(projection, x, y, disparity)
            key = cube_key(right, down, ahead, side)
            keys[row, sample] = key if is_sure else NO_KEY


_sure_keys = CpuKernel(_write_sure_keys, "sure_keys")


@host_function
def _first_of_each_cube(keys: KeyMap, disparities: FloatMap, projection: Projection) -> Points:
    most = np.count_nonzero(keys != NO_KEY)
    points = np.empty((most, 3), np.float32)
    table = new_table(most)
    count = 0
    for row in range(len(keys)):
        last_key = NO_KEY
        for sample in range(keys.shape[1]):
            key = keys[row, sample]
            if (key == NO_KEY) | (key == last_key) | ((row > 0) & (key == keys[row - 1, sample])):
                continue
            slot = slot_of(table, key)
            if table[slot] == NO_KEY:
                x = 2 * sample
                y = 2 * row
                if not _is_on_a_surface(disparities, x, y):
                    keys[row, sample] = NO_KEY  # so that the pixel below may still stand for this cube
                    continue
                table[slot] = key
                points[count, 0], points[count, 1], points[count, 2] = point_at(projection, x, y, disparities[y, x])
                count += 1
            last_key = key
    return points[:count]


def sure_points(maps: Maps, projection: Projection, sure: float, side: float) -> Points:
    """One point per cube, of pixels that are kept, sure by themselves, and confirmed by the matcher.

    It includes those that are nearer than min_depth. Surfaces are two pixels wide, so it skips every second one.
    """
    keys = np.empty(maps.disparity[::2, ::2].shape, np.int64)
    _sure_keys(len(keys), maps, projection, sure, side, keys, least_chunk=4)
    return _first_of_each_cube(keys, maps.disparity, projection)
