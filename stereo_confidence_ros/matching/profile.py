"""The constants that define a census SGM. The CPU and CUDA kernels read the same ones."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from ..kernels.runtime.jit import inlined

CENSUS_REACH = 3  # no census offset is longer
BAND_ROWS = 64
LEAD_IN_ROWS = 12
TILE_COLUMNS = BAND_ROWS
GROUP = 4  # neighbouring disparities that a tile searches together or not at all

SearchedGroups = Annotated[Any, "uint8", "N*bands groups tiles"]  # 1 or 0; if it is empty, all are searched


@dataclass(frozen=True)
class Profile:
    """The horizontal paths must fit a byte together, and so must the others. See `sgm_cpu.cost_aggregation`."""

    census: tuple[tuple[int, int], ...]  # 8, 16 or 24 (dy, dx), each compared with the centre
    axes: int  # 2, or 4 with the diagonals; a path runs each way along each
    step_penalty: int  # P1
    jump_penalty: int  # P2 in flat image regions...
    edge_discount: int  # ...less this per grey level between neighbours...
    edge_jump_penalty: int  # ...down to this
    outside_cost: int  # of a match outside the right image


def band_rows(height: int) -> int:
    """Vertical and diagonal paths restart LEAD_IN_ROWS outside each band, so bands are independent and fit a cache.

    An even number of equal bands shares out well among threads.
    """
    bands = 2 * math.ceil(height / (2 * BAND_ROWS))
    return math.ceil(height / bands)


@inlined
def direction(axis: int, axes: int) -> tuple[int, int]:
    """(dy, dx): along the row first, then down the image from the leftmost slope."""
    return (0, 1) if axis == 0 else (1, axis - axes // 2)


_SQUARE = tuple((dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if dy or dx)
_CHEQUERED = tuple((dy, dx) for dy in range(-3, 4) for dx in range(-3, 4) if (dy or dx) and (dy + dx) % 2 == 0)

PROFILES = {
    "sgm": Profile(
        _CHEQUERED, axes=2, step_penalty=12, jump_penalty=100, edge_discount=6, edge_jump_penalty=24, outside_cost=12
    ),
    "sgm_paper": Profile(
        _SQUARE, axes=4, step_penalty=2, jump_penalty=32, edge_discount=0, edge_jump_penalty=32, outside_cost=24
    ),
}
