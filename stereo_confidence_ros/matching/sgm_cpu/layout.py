"""Where a band's data lie in a thread's scratch memory. All offsets count elements."""

from typing import NamedTuple

from ..match import CUE_COUNT, CURVE_COUNT
from ..profile import BAND_ROWS, CENSUS_REACH, LEAD_IN_ROWS

LANES = BAND_ROWS  # a vector holds one column of a band, or as many pixels of a row
CODE_BYTES = 3
KEY_BITS = 7  # a key is a total above the low bits of its disparity, so one minimum finds both
BLOCK = 1 << KEY_BITS  # disparities that keys tell apart
NO_KEY = 0xFFFF
STAGED_ROWS = BAND_ROWS + 2 * (LEAD_IN_ROWS + CENSUS_REACH)
STRETCH = 16  # columns whose path to the right is held at a time; walking it twice is faster than fetching it
JUMPS = 2 * CODE_BYTES  # the planes of `rows` and `columns`: the left code, the right code, then P2 along each axis


class Layout(NamedTuple):
    width: int
    tiles: int  # squares of LANES columns
    group: int  # tiles that are swept together: all of them if paths run diagonally, else one
    pitch: int  # of a row with a margin of LANES on both sides
    pencil: int  # a vector per disparity and two more; an odd number spreads pencils over the cache's sets
    slots: int  # of a path's state at one disparity
    # In bytes. `rows` and `columns` point past their margins.
    rows: int  # plane, y, x
    columns: int  # x, plane, y
    image: int  # y, x
    outside: int  # x: whether it lies in the margin
    across: int  # tile, y, disparity, x: the sum of the paths across rows. Transposed, x and y swap places
    across_costs: int
    forward: int  # x, disparity, y: the path to the right, over one stretch
    forward_costs: int
    checkpoints: int  # that path's state before each stretch
    along: int  # disparity, y: both paths along the rows, at one column
    states: int  # path, disparity, slot
    spare: int
    byte_count: int
    # In 16-bit words.
    keys: int  # disparity, y
    right_keys: int  # block, x - disparity + BLOCK, y
    results: int  # plane, x, y, then room to transpose one plane
    word_count: int
    curve_count: int  # 32-bit words, laid out like `results`


def lay_out(width: int, count: int, axes: int, with_curve: bool) -> Layout:
    tiles = -(-width // LANES)
    group, pitch, pencil = tiles if axes > 2 else 1, (tiles + 2 | 1) * LANES, (count + 2 | 1) * LANES
    slots, plane = (group + 4 * (axes > 2) | 1) * LANES, tiles * LANES * LANES
    byte_sizes = (
        (JUMPS + axes) * STAGED_ROWS * pitch,
        (JUMPS + 1) * pitch * LANES,
        STAGED_ROWS * pitch,
        pitch,
        *[group * LANES * pencil] * 2,
        *[STRETCH * pencil] * 2,
        -(-width // STRETCH) * pencil,
        pencil,
        axes * (count + 2) * slots,
        LANES * LANES,
    )
    word_sizes = (pencil, -(-count // BLOCK) * (width + BLOCK) * LANES, (CUE_COUNT + 2) * plane)
    (rows, columns, *others), words = ([sum(s[:n]) for n in range(len(s) + 1)] for s in (byte_sizes, word_sizes))
    offsets = rows + LANES, columns + (JUMPS + 1) * LANES * LANES, *others, *words
    return Layout._make((width, tiles, group, pitch, pencil, slots, *offsets, (CURVE_COUNT + 2) * plane * with_curve))
