"""SGM's recurrence. One warp walks one line of one path, and writes its costs to that path's volume.

Paths 0 and 1 run right and left. The others run down and up in turn, from the leftmost slope on, within one band.
"""

from functools import cache
from typing import Annotated, Any, NamedTuple

from numba import cuda

from ...kernels.runtime.cuda import cuda_kernel
from ...kernels.runtime.jit import inlined
from ...kernels.simd import warp
from ..profile import GROUP, LEAD_IN_ROWS, TILE_COLUMNS, SearchedGroups
from .layout import (
    BOTH_HALVES,
    LOW_BYTES,
    Pairs,
    Volumes,
    int32,
    int64,
    neighbours,
    padding,
    uint32,
    uint64,
    warp_number,
    words_per_lane,
)

PATH_WARPS = 4  # per block

LeftCodes = Annotated[Any, "int32", "N*H*W"]
RightCodes = Annotated[Any, "int32", "N*H*right_pitch"]
FlatPenalties = Annotated[Any, "uint8", "N*axes*(H+1)*(W+2)"]


class Geometry(NamedTuple):
    height: int
    width: int
    band_rows: int
    right_origin: int  # where in a row of the right codes column 0 matches at the lowest disparity
    right_pitch: int
    disparities: int


class _Route(NamedTuple):
    path: int
    y: int  # of the first pixel
    x: int
    dy: int
    dx: int
    length: int
    lead_in: int  # pixels at the start whose costs are not stored
    band: int


@inlined
def lines_per_band(width: int, band_rows: int, slopes: int) -> int:
    """Diagonals also enter by the sides."""
    return width + (band_rows + LEAD_IN_ROWS) * (slopes // 2)


@inlined
def _route(line: int, family: int, geometry: Geometry, slopes: int) -> _Route:
    """A family is all lines of a horizontal path, or those of another path in one band."""
    height = geometry.height
    width = geometry.width
    if family < 2:  # rows are the longest lines, so they start first
        length = width if line < height else 0
        return _Route(
            int64(family), line, family * (width - 1), 0, 1 - 2 * family, length, 0, line // geometry.band_rows
        )
    path = (family - 2) % (2 * slopes)
    band = (family - 2) // (2 * slopes)
    top = band * geometry.band_rows
    bottom = min(top + geometry.band_rows, height)
    dy = 1 - 2 * (path % 2)
    dx = dy * (path // 2 - slopes // 2)
    if dy > 0:
        y = max(top - LEAD_IN_ROWS, 0)
        lead_in = top - y
    else:
        y = min(bottom + LEAD_IN_ROWS, height) - 1
        lead_in = y + 1 - bottom
    length = lead_in + bottom - top
    x = line
    if dx > 0:
        x -= lines_per_band(width, geometry.band_rows, slopes) - width
        length = min(length, width - x)
    elif dx < 0:
        length = min(length, x + 1)
    elif x >= width:
        length = 0
    outside = max(0, -x if dx > 0 else x - width + 1)  # steps before the line enters the image
    return _Route(2 + path, y + dy * outside, x + dx * outside, dy, dx, length - outside, lead_in - outside, band)


@inlined
def _mark_unsearched(searched: SearchedGroups, band: int, tile: int, lane: int, count: int, out: Pairs) -> None:
    """Writes 255 to the halves whose disparity the tile does not search, and zero to the others."""
    pairs = len(out)
    for pair in range(pairs):
        out[pair] = padding(pair, pairs, lane, count, 255)
        if len(searched):
            for upper in range(2):
                group = min((32 * (pair + upper * pairs) + lane) // GROUP, searched.shape[1] - 1)
                out[pair] |= 0 if searched[uint32(band), uint32(group), uint32(tile)] else 255 << 16 * upper


@cache
def aggregation_kernel(pairs: int, axes: int) -> Any:
    words = words_per_lane(pairs)
    slots = 2 * pairs

    def cost_aggregation(
        left: LeftCodes, right: RightCodes, jumps: FlatPenalties, searched: SearchedGroups, geometry: Geometry,
        step_penalty: int, out: Volumes,
    ) -> None:  # fmt: skip
        height = geometry.height
        width = geometry.width
        lane = int32(cuda.threadIdx.x & 31)
        n = cuda.blockIdx.z
        line = cuda.blockIdx.x * PATH_WARPS + warp_number(cuda.threadIdx.x)
        path, y, x, dy, dx, length, lead_in, band = _route(line, cuda.blockIdx.y, geometry, axes - 1)
        if length <= 0:
            return
        # Offsets at the first pixel. A path that runs backwards finds its P2 at the pixel that it comes from.
        steps_back = path % 2
        jump_row = (n * axes + path // 2) * (height + 1) + y - steps_back * dy
        jump_offset = jump_row * (width + 2) + x + 1 - steps_back * dx
        left_offset = (n * height + y) * width + x
        right_offset = (n * height + y) * geometry.right_pitch + geometry.right_origin + x - lane
        out_offset = (left_offset * 2 * axes + path) * words * 32 + lane

        costs = cuda.local.array(pairs, uint32)
        penalties = cuda.local.array(pairs, uint32)
        unsearched = cuda.local.array(pairs, uint32)
        hamming = cuda.local.array(slots, uint32)
        right_codes = cuda.local.array(slots, int32)
        for pair in range(pairs):
            costs[pair] = 0
        for slot in range(slots):
            right_codes[slot] = right[uint64(right_offset - 32 * slot)]
        left_code = left[uint64(left_offset)]
        next_jump = uint32(jumps[uint64(jump_offset)])
        lowest = uint32(0)
        done = int32(0)
        band += n * ((height + geometry.band_rows - 1) // geometry.band_rows)
        tile_end = int32(0)  # the step at which the path enters another tile
        while done < int32(length):
            if done == tile_end:
                column = x + done * dx
                _mark_unsearched(searched, band, column // TILE_COLUMNS, lane, geometry.disparities, unsearched)
                for pair in range(pairs):
                    costs[pair] |= unsearched[pair]
                inside = column % TILE_COLUMNS
                tile_end = int32(done + (length if dy else TILE_COLUMNS - inside if dx > 0 else inside + 1))
            for slot in range(slots):
                # A code outside the image is negative. It masks the left code, so its own bits are the cost.
                hamming[slot] = warp.bit_count((left_code & ~(right_codes[slot] >> 31)) ^ right_codes[slot])
            jump = uint32(next_jump * BOTH_HALVES)
            done = int32(done + 1)

            # The next pixel's loads are in flight while this one is worked on.
            ahead = min(done, int32(length - 1))
            left_code = left[uint32(left_offset + ahead * (dy * width + dx))]
            next_jump = uint32(jumps[uint32(jump_offset + ahead * (dy * (width + 2) + dx))])
            next_right = uint32(right_offset + ahead * (dy * geometry.right_pitch + dx))
            for slot in range(slots):
                right_codes[slot] = right[uint64(next_right - 32 * slot)]

            for pair in range(pairs):
                below, above = neighbours(costs, pair, lane, 255)
                stepped = warp.pair_minimum(below, above) + step_penalty * BOTH_HALVES
                penalties[pair] = warp.pair_minimum(warp.pair_minimum(costs[pair], stepped) - lowest, jump)
            own_lowest = uint32(LOW_BYTES)
            for pair in range(pairs):
                cost = hamming[pair] + (hamming[pair + pairs] << 16) + penalties[pair]
                costs[pair] = cost | unsearched[pair]
                own_lowest = warp.pair_minimum(own_lowest, costs[pair])
            swapped = ((own_lowest & 0xFFFF) << 16) | (own_lowest >> 16)
            lowest = warp.warp_minimum(warp.pair_minimum(own_lowest, swapped))

            if done > int32(lead_in):
                for word in range(words):
                    odd_pair = costs[min(2 * word + 1, pairs - 1)]
                    out[uint64(out_offset + 32 * word)] = costs[2 * word] | (odd_pair << 8)
            out_offset += (dy * width + dx) * 2 * axes * words * 32

    return cuda_kernel(cost_aggregation, "cost_aggregation")
