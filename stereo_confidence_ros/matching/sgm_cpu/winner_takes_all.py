"""Reading the cues and the curve off the total costs of one column, and writing a band's results out."""

from typing import Annotated, Any

import numpy as np

from ...kernels.runtime.jit import FLOAT_LANES, inlined
from ...kernels.simd import wide
from ...kernels.simd.transposition import ROW_BYTES, transpose
from ...kernels.simd.vector import Lanes, converted, filled, maximum, minimum, where
from .. import match as planes
from ..match import MAX_COST, TOP_K
from .layout import BLOCK, KEY_BITS, LANES, NO_KEY, Band, Bytes, CurveWords, Layout, Words
from .runs import Runs, fill_gaps, run_bounds, run_count

PART = LANES if FLOAT_LANES == 16 else 16  # rows of a column at a time, so that a loop's values fit the registers
LOW_BITS = BLOCK - 1

Planes = Annotated[Any, "int16 or int32", "C H W"]


@inlined
def _plane_offset(layout: Layout, plane: int, x: int) -> int:
    return (plane * layout.tiles * LANES + x) * LANES


@inlined
def _cue_offset(layout: Layout, plane: int, x: int) -> int:
    return layout.results + _plane_offset(layout, plane, x)


@inlined
def _right_key_offset(layout: Layout, x: int, disparity: int) -> int:
    """Of the right pixel that x matches at this disparity, in that disparity's block."""
    block = disparity >> KEY_BITS
    return layout.right_keys + (block * (layout.width + BLOCK) + x + BLOCK - (disparity & LOW_BITS)) * LANES


@inlined
def reset_right_keys(words: Words, layout: Layout) -> None:
    for offset in range(layout.right_keys, layout.results, LANES):
        wide.store(words, offset, filled(wide.counting(np.uint16, LANES), NO_KEY))


@inlined
def reset_keys(words: Words, layout: Layout, runs: Runs, count: int) -> None:
    fill_gaps(words, layout.keys, runs, count, filled(wide.counting(np.uint16, LANES), NO_KEY))


@inlined
def winner_takes_all(
    memory: Bytes, words: Words, layout: Layout, runs: Runs, count: int, x: int, vertical_sums: int
) -> None:
    """Also leaves the column's keys in `layout.keys`, and offers them to the pixels of the right view."""
    no_key = filled(wide.counting(np.uint16, LANES), NO_KEY)
    best = no_key
    winner = no_key
    for start in range(0, count, BLOCK):
        lowest_key = no_key
        for run in range(run_count(runs)):
            lowest, end = run_bounds(runs, run)
            lowest = max(lowest, start)
            low_bits = filled(no_key, lowest - start)
            right = _right_key_offset(layout, x, lowest)
            for offset in range(lowest * LANES, min(start + BLOCK, end) * LANES, LANES):
                vertical = converted(wide.load(memory, vertical_sums + offset, no_key), np.uint16)
                horizontal = converted(wide.load(memory, layout.horizontal_sums + offset, no_key), np.uint16)
                key = ((vertical + horizontal) << KEY_BITS) | low_bits
                wide.store(words, layout.keys + offset, key)
                wide.store(words, right, minimum(wide.load(words, right, no_key), key))
                lowest_key = minimum(lowest_key, key)
                low_bits += 1
                right -= LANES
        cost = lowest_key >> KEY_BITS
        winner = where(cost < best, (lowest_key & LOW_BITS) + start, winner)
        best = minimum(best, cost)
    wide.store(words, _cue_offset(layout, planes.WINNER, x), winner)
    wide.store(words, _cue_offset(layout, planes.BEST, x), best)


@inlined
def find_rivals(words: Words, layout: Layout, runs: Runs, x: int) -> None:
    """The last key near a winner is the one above it, and the key two before that is the one below."""
    for y in range(0, LANES, PART):
        winner = wide.load(words, _cue_offset(layout, planes.WINNER, x) + y, wide.counting(np.uint16, PART))
        rival = below = above = one_before = two_before = filled(winner, NO_KEY)
        for run in range(run_count(runs)):
            start, stop = run_bounds(runs, run)
            distance = start + 1 - winner  # from the disparity below the winner, unsigned
            for disparity in range(start, stop + 1):  # the one at `stop` has NO_KEY
                key = wide.load(words, layout.keys + disparity * LANES + y, winner)
                near = distance < 3
                rival = minimum(rival, where(near, NO_KEY, key))
                below = where(near, two_before, below)
                above = where(near, key, above)
                two_before = one_before
                one_before = key
                distance += 1
        # If only one neighbour was searched, both are that one.
        below = where(below < NO_KEY, below, above)
        above = where(above < NO_KEY, above, below)
        wide.store(words, _cue_offset(layout, planes.BELOW, x) + y, below >> KEY_BITS)
        wide.store(words, _cue_offset(layout, planes.ABOVE, x) + y, above >> KEY_BITS)
        wide.store(words, _cue_offset(layout, planes.RIVAL, x) + y, rival >> KEY_BITS)


@inlined
def _insert(lowest: tuple[Lanes, ...], value: Lanes) -> tuple[Lanes, ...]:
    """Inserts the value into an ascending tuple of TOP_K vectors, and drops the highest."""
    return (
        minimum(lowest[0], value),
        minimum(lowest[1], maximum(lowest[0], value)),
        minimum(lowest[2], maximum(lowest[1], value)),
        minimum(lowest[3], maximum(lowest[2], value)),
        minimum(lowest[4], maximum(lowest[3], value)),
        minimum(lowest[5], maximum(lowest[4], value)),
        minimum(lowest[6], maximum(lowest[5], value)),
    )


@inlined
def describe_curve(words: Words, curve: CurveWords, layout: Layout, count: int, x: int) -> None:
    for y in range(0, LANES, PART):
        top = filled(wide.counting(np.uint16, PART), MAX_COST)
        lowest: tuple[Lanes, ...] = (top, top, top, top, top, top, top)
        first_minimum = second_minimum = top
        highest = filled(top, 0)
        total = squares = converted(highest, np.uint32)
        below = top
        here = wide.load(words, layout.keys + y, top) >> KEY_BITS
        for following in range(1, count + 1):
            above = wide.load(words, layout.keys + following * LANES + y, top) >> KEY_BITS if following < count else top
            lowest = _insert(lowest, here)
            highest = maximum(highest, here)
            cost = converted(here, np.uint32)
            total += cost
            squares += cost * cost
            local_minimum = where((here < below) & (here <= above), here, top)
            second_minimum = minimum(second_minimum, maximum(first_minimum, local_minimum))
            first_minimum = minimum(first_minimum, local_minimum)
            below = here
            here = above
        for rank in range(TOP_K):
            wide.store(curve, _plane_offset(layout, rank, x) + y, converted(lowest[rank], np.uint32))
        second_minimum = minimum(second_minimum, highest)
        wide.store(curve, _plane_offset(layout, planes.SECOND_MINIMUM, x) + y, converted(second_minimum, np.uint32))
        wide.store(curve, _plane_offset(layout, planes.COST_SUM, x) + y, total)
        wide.store(curve, _plane_offset(layout, planes.SQUARE_SUM, x) + y, squares)


@inlined
def find_right_winners(words: Words, layout: Layout, count: int, rows: int) -> None:
    """For each left pixel, the winner and the cost of the right pixel that it matches."""
    for x in range(layout.width):
        winners = _cue_offset(layout, planes.WINNER, x)
        right_winners = _cue_offset(layout, planes.RIGHT_WINNER, x)
        right_costs = _cue_offset(layout, planes.RIGHT_BEST, x)
        if count <= BLOCK:
            for y in range(rows):
                matched = x - wide.element(words, winners + y)
                wide.put(words, right_winners + y, wide.element(words, _right_key_offset(layout, matched, 0) + y))
            keys = wide.load(words, right_winners, wide.counting(np.uint16, LANES))
            wide.store(words, right_winners, keys & LOW_BITS)
            wide.store(words, right_costs, keys >> KEY_BITS)
            continue
        for y in range(rows):
            matched = x - wide.element(words, winners + y)
            best = NO_KEY << 16  # a cost above a whole disparity
            for start in range(0, count, BLOCK):
                if -BLOCK < matched + start < layout.width:
                    key = wide.element(words, _right_key_offset(layout, matched + start, start) + y)
                    cost = key >> KEY_BITS
                    best = min(best, (cost << 16) | (start + (key & LOW_BITS)))
            wide.put(words, right_winners + y, best)
            wide.put(words, right_costs + y, best >> 16)


@inlined
def write_planes(results: Words, start: int, layout: Layout, band: Band, out: Planes) -> None:
    """Transposes the planes from the offset `start` on into a band of `out`. `results` may also be `CurveWords`."""
    count, height, width = out.shape
    side = ROW_BYTES // results.itemsize
    pitch = layout.tiles * LANES
    by_rows = start + _plane_offset(layout, count, 0)
    spare = start + _plane_offset(layout, count + 1, 0)
    for plane in range(count):
        for y in range(0, band.rows, side):
            for x in range(0, width, side):
                transpose(results, start + _plane_offset(layout, plane, x) + y, LANES, by_rows + x, pitch, spare)
            for row in range(min(side, band.rows - y)):
                wide.copy(results, by_rows + row * pitch, out, (plane * height + band.top + y + row) * width, width)
