"""Advancing LANES neighbouring paths at once, one disparity after the other.

Every path adds its penalties to one of two sums of bytes, the horizontal or the vertical. The matching cost counts
once per path. It is shared out so that neither sum overflows: diagonal paths leave theirs to the horizontal ones.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inlined
from ...kernels.simd import wide
from ...kernels.simd.vector import Lanes, filled, minimum, where
from .layout import (
    BUFFERED_ROWS,
    COLUMN_PITCH,
    JUMP_PENALTY,
    LANES,
    LEFT_CODE,
    RIGHT_CODE,
    SEGMENT,
    Band,
    Bytes,
    Layout,
    column_offset,
    row_offset,
)
from .runs import Runs, fill_gaps, run_bounds, run_count

ABSENT = -1  # in place of the offset of a slice
UNREACHABLE = 255


class Search(NamedTuple):
    first: int  # the lowest disparity
    disparities: int
    outside_cost: int
    step_penalty: int


class _Pixels(NamedTuple):
    """The LANES pixels of one step: a column of the band, or a part of a row."""

    x: int  # of the first lane
    span: int  # how far the last lane lies to the right of the first
    left_code: int  # the offset of their own codes
    right_codes: int  # the offset of the right view's codes at column 0
    x_pitch: int
    byte_pitch: int


class _State(NamedTuple):
    """The paths' costs at each disparity, then a spare vector, then the lowest cost. It may be updated in place."""

    before: int
    after: int
    pitch: int


class _Slices(NamedTuple):
    """A step writes `addend` + its penalties + `cost_weight` * the matching costs to `sums`."""

    addend: int
    sums: int
    costs: int
    cost_weight: int


@inlined
def _present(offset: int) -> int:
    """Lets the compiler see that the offset is not ABSENT, and drop that test from the loops."""
    return max(offset, 0)


@inlined
def _hamming_distance(memory: Bytes, code: tuple[Lanes, ...], other: int, byte_pitch: int) -> Lanes:
    """Both codes went through `combine_bytes`. So a carry-save adder needs two operations, and saves one count."""
    odd = code[0] ^ wide.load(memory, other, code[0])
    second_differs = code[1] ^ wide.load(memory, other + byte_pitch, odd)
    third_differs = code[2] ^ wide.load(memory, other + 2 * byte_pitch, odd)
    carry = odd ^ (second_differs | third_differs)
    return wide.bit_count(odd) + 2 * wide.bit_count(carry)


@inlined
def _cost_near_edge(
    memory: Bytes, layout: Layout, search: Search, pixels: _Pixels, code: tuple[Lanes, ...], disparity: int
) -> Lanes:
    column = pixels.x - search.first - disparity
    if not -pixels.span <= column < layout.width:
        return filled(code[0], search.outside_cost)
    cost = _hamming_distance(memory, code, pixels.right_codes + column * pixels.x_pitch, pixels.byte_pitch)
    if pixels.span == 0:
        return cost
    outside = wide.load(memory, layout.outside + LANES + column, code[0]) > 0
    return where(outside, search.outside_cost, cost)


@inlined
def _match(memory: Bytes, layout: Layout, search: Search, runs: Runs, pixels: _Pixels, costs: int) -> None:
    """Fills a slice with matching costs. Within `_advance`, this would run out of registers."""
    like = wide.counting(np.uint8, LANES)
    code = (
        wide.load(memory, pixels.left_code, like),
        wide.load(memory, pixels.left_code + pixels.byte_pitch, like),
        wide.load(memory, pixels.left_code + 2 * pixels.byte_pitch, like),
    )
    for run in range(run_count(runs)):
        start, stop = run_bounds(runs, run)
        lowest_column = pixels.x - search.first - (stop - 1)
        if lowest_column >= 0 and pixels.x - search.first - start + pixels.span < layout.width:
            for disparity in range(start, stop):
                other = pixels.right_codes + (pixels.x - search.first - disparity) * pixels.x_pitch
                wide.store(memory, costs + disparity * LANES, _hamming_distance(memory, code, other, pixels.byte_pitch))
        else:
            for disparity in range(start, stop):
                cost = _cost_near_edge(memory, layout, search, pixels, code, disparity)
                wide.store(memory, costs + disparity * LANES, cost)


@inlined
def _advance(memory: Bytes, search: Search, runs: Runs, state: _State, jump: Lanes, slices: _Slices) -> None:
    """One step of SGM's recurrence. `jump` is P2."""
    like = jump
    unreachable = filled(like, UNREACHABLE)
    lowest_before = wide.load(memory, state.before + (search.disparities + 1) * state.pitch, like)
    lowest = unreachable
    for run in range(run_count(runs)):
        start, stop = run_bounds(runs, run)
        wide.store(memory, state.before + stop * state.pitch, unreachable)
        below = unreachable
        here = wide.load(memory, state.before + start * state.pitch, like)
        for disparity in range(start, stop):
            cost = wide.load(memory, slices.costs + disparity * LANES, like)
            above = wide.load(memory, state.before + (disparity + 1) * state.pitch, like)
            stepped = wide.saturating_add(minimum(below, above), search.step_penalty)
            penalty = minimum(minimum(here, stepped) - lowest_before, jump)
            wide.store(memory, state.after + disparity * state.pitch, cost + penalty)
            lowest = minimum(lowest, cost + penalty)
            below = here
            here = above

            total = cost * slices.cost_weight + penalty
            if slices.addend != ABSENT:
                total += wide.load(memory, slices.addend + disparity * LANES, like)
            if slices.sums != ABSENT:
                wide.store(memory, slices.sums + disparity * LANES, total)
    wide.store(memory, state.after + (search.disparities + 1) * state.pitch, lowest)


@inlined
def leave_tile(memory: Bytes, search: Search, runs: Runs, state: int) -> None:
    """A horizontal path must jump to a disparity that the tile before did not search."""
    fill_gaps(memory, state, runs, search.disparities, filled(wide.counting(np.uint8, LANES), UNREACHABLE))


@inlined
def _match_column(memory: Bytes, layout: Layout, search: Search, runs: Runs, x: int, costs: int) -> None:
    left_code = column_offset(layout, LEFT_CODE, x)
    pixels = _Pixels(x, 0, left_code, column_offset(layout, RIGHT_CODE, 0), COLUMN_PITCH, LANES)
    _match(memory, layout, search, runs, pixels, costs)


@inlined
def _jump_at(memory: Bytes, layout: Layout, x: int) -> Lanes:
    """P2 across the left edge of a column."""
    return wide.load(memory, column_offset(layout, JUMP_PENALTY, x), wide.counting(np.uint8, LANES))


@inlined
def checkpoint_rightward(memory: Bytes, layout: Layout, search: Search, runs: Runs, segment: int) -> None:
    """Follows the rightward path over one segment, only to leave the checkpoint of the next."""
    start = segment * SEGMENT
    checkpoint = layout.checkpoints + segment * layout.slice_pitch
    following = checkpoint + layout.slice_pitch
    for x in range(start, min(start + SEGMENT, layout.width)):
        state = _State(following if x > start else checkpoint, following, LANES)
        _match_column(memory, layout, search, runs, x, layout.rightward_costs)
        slices = _Slices(ABSENT, ABSENT, layout.rightward_costs, 0)
        _advance(memory, search, runs, state, _jump_at(memory, layout, x), slices)
    if (start + SEGMENT) % LANES == 0:
        leave_tile(memory, search, runs, following)


@inlined
def aggregate_rightward(memory: Bytes, layout: Layout, search: Search, runs: Runs, segment: int, slopes: int) -> None:
    """Fills `layout.rightward_sums` for one segment, and uses up its checkpoint."""
    start = segment * SEGMENT
    checkpoint = layout.checkpoints + segment * layout.slice_pitch
    for x in range(start, min(start + SEGMENT, layout.width)):
        offset = (x - start) * layout.slice_pitch
        slices = _Slices(ABSENT, _present(layout.rightward_sums + offset), layout.rightward_costs + offset, slopes)
        _match_column(memory, layout, search, runs, x, slices.costs)
        _advance(memory, search, runs, _State(checkpoint, checkpoint, LANES), _jump_at(memory, layout, x), slices)


@inlined
def aggregate_leftward(memory: Bytes, layout: Layout, search: Search, runs: Runs, x: int, slopes: int) -> None:
    """Fills `layout.horizontal_sums` for one column."""
    offset = x % SEGMENT * layout.slice_pitch
    rightward = _present(layout.rightward_sums + offset)
    slices = _Slices(rightward, _present(layout.horizontal_sums), layout.rightward_costs + offset, slopes)
    _advance(memory, search, runs, _State(layout.states, layout.states, LANES), _jump_at(memory, layout, x + 1), slices)


@inlined
def aggregate_vertically(
    memory: Bytes, layout: Layout, search: Search, runs: Runs, band: Band, first_tile: int, upward: bool, slopes: int
) -> None:
    """For one group of tiles, the downward paths fill `layout.vertical_sums` and the upward ones add to it.

    `slopes` is 1, or 3 with the diagonals.
    """
    like = wide.counting(np.uint8, LANES)
    lead_in = band.top - band.first
    buffered = band.end - band.first
    state_size = (search.disparities + 2) * layout.state_pitch
    state_margin = 2 if slopes > 1 else 0  # in tiles
    for walked in range(buffered - lead_in if upward else lead_in + band.rows):
        row = buffered - 1 - walked if upward else walked
        in_band = lead_in <= row < lead_in + band.rows
        for member in range(layout.group):
            x = (first_tile + member) * LANES
            left_code = row_offset(layout, LEFT_CODE, row) + x
            right_codes = row_offset(layout, RIGHT_CODE, row)
            pixels = _Pixels(x, LANES - 1, left_code, right_codes, 1, BUFFERED_ROWS * layout.row_pitch)
            # The results of the lead-in are not needed. They go to two slices that are idle now.
            offset = (member * LANES + row - lead_in) * layout.slice_pitch
            sums = _present(layout.vertical_sums + offset if in_band else layout.horizontal_sums)
            costs = layout.vertical_costs + offset if in_band else layout.rightward_sums
            visited = upward and in_band
            if not visited:
                _match(memory, layout, search, runs, pixels, costs)
            for slope in range(slopes):
                dx = slope - slopes // 2
                edge_row = row + 1 if upward else row
                edge_x = x + dx if upward else x
                jump = wide.load(memory, row_offset(layout, JUMP_PENALTY + 1 + slope, edge_row) + edge_x, like)
                jump = jump if walked else filled(like, 0)
                # A diagonal path keeps its position in the state from row to row.
                position = layout.states + (1 + slope) * state_size + (member + state_margin) * LANES
                position += (dx if upward else -dx) * walked
                state = _State(position, position, layout.state_pitch if slopes > 1 else LANES)
                weight = 1 if dx == 0 else 0
                if slope > 0 or visited:
                    _advance(memory, search, runs, state, jump, _Slices(sums, sums, costs, weight))
                else:
                    _advance(memory, search, runs, state, jump, _Slices(ABSENT, sums, costs, weight))
