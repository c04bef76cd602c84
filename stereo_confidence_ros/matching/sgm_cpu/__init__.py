"""Census SGM on the CPU. A vector holds the 8-bit costs of 64 pixels at one disparity, so no step mixes lanes.

In each band of rows, the rightward path runs first. Then, from the right, each square tile is aggregated down and
up, transposed while it is still in cache, and finished by the leftward path.
"""

import math
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch

from ...kernels.runtime.cpu import CpuKernel
from ...kernels.runtime.threads import thread_count
from ...kernels.simd.arrays import CuePlanes, CurvePlanes, Images
from ...kernels.simd.transposition import transpose
from ..profile import LEAD_IN_ROWS, Profile, SearchedGroups, band_rows
from .census_transform import (
    CensusOffsets,
    Jumps,
    census_transform,
    combine_bytes,
    copy_codes,
    find_jump_penalties,
    mark_outside,
    transpose_to_columns,
)
from .cost_aggregation import (
    Search,
    aggregate_leftward,
    aggregate_rightward,
    aggregate_vertically,
    checkpoint_rightward,
    leave_tile,
)
from .layout import CODE_BYTES, LANES, SEGMENT, Band, Layout, lay_out
from .runs import find_runs, run_bounds, run_count, runs_length
from .winner_takes_all import (
    describe_curve,
    find_right_winners,
    find_rivals,
    reset_keys,
    reset_right_keys,
    winner_takes_all,
    write_planes,
)


class _Inputs(NamedTuple):
    image: Images
    left: Images  # the views again, or their codes, N x CODE_BYTES x H x W
    right: Images
    census_offsets: CensusOffsets
    jumps: Jumps
    band_rows: int
    searched: SearchedGroups


class _Scratch(NamedTuple):
    memory: Annotated[Any, "uint8", "workers byte_count"]
    words: Annotated[Any, "uint16", "workers word_count"]
    curve_words: Annotated[Any, "uint32", "workers curve_count"]
    runs: Annotated[Any, "int32", "workers tiles runs_length"]


class _Outputs(NamedTuple):
    cues: CuePlanes
    curve: CurvePlanes


@cache
def _band_kernel(axes: int, encoded: bool, with_curve: bool) -> CpuKernel:
    """One job is one band of one pair."""
    load_view = copy_codes if encoded else census_transform
    slopes = axes - 1

    def match_bands(
        worker: int, start: int, stop: int, inputs: _Inputs, search: Search, layout: Layout, scratch: _Scratch,
        out: _Outputs,
    ) -> None:  # fmt: skip
        memory = scratch.memory[worker]
        words = scratch.words[worker]
        curve_words = scratch.curve_words[worker]
        band_runs = scratch.runs[worker]
        height = out.cues.shape[2]
        count = search.disparities
        bands_per_pair = (height + inputs.band_rows - 1) // inputs.band_rows
        for job in range(start, stop):
            n, number = divmod(job, bands_per_pair)
            top = number * inputs.band_rows
            rows = min(inputs.band_rows, height - top)
            band = Band(top, rows, max(top - LEAD_IN_ROWS, 0), min(top + rows + LEAD_IN_ROWS, height))

            for side in range(2):
                view = inputs.right[n] if side else inputs.left[n]
                load_view(memory, layout, band, view, inputs.census_offsets, side * CODE_BYTES)
                combine_bytes(memory, layout, band, side * CODE_BYTES)
            find_jump_penalties(memory, layout, band, inputs.image[n], inputs.jumps)
            transpose_to_columns(memory, layout, band)
            mark_outside(memory, layout)
            reset_right_keys(words, layout)
            find_runs(inputs.searched, job, count, band_runs)

            for segment in range((layout.width - 1) // SEGMENT):
                checkpoint_rightward(memory, layout, search, band_runs[segment * SEGMENT // LANES], segment)
            for tile in range(layout.tiles - 1, -1, -1):
                runs = band_runs[tile]
                if tile % layout.group == layout.group - 1:
                    aggregate_vertically(memory, layout, search, runs, band, tile + 1 - layout.group, False, slopes)
                    aggregate_vertically(memory, layout, search, runs, band, tile + 1 - layout.group, True, slopes)
                sums = layout.vertical_sums + tile % layout.group * LANES * layout.slice_pitch
                for run in range(run_count(runs)):
                    lowest, end = run_bounds(runs, run)
                    for square in range(sums + lowest * LANES, sums + end * LANES, LANES):
                        transpose(memory, square, layout.slice_pitch, square, layout.slice_pitch, layout.spare)
                reset_keys(words, layout, runs, count)
                for x in range(min((tile + 1) * LANES, layout.width) - 1, tile * LANES - 1, -1):
                    if x == layout.width - 1 or (x + 1) % SEGMENT == 0:
                        aggregate_rightward(memory, layout, search, runs, x // SEGMENT, slopes)
                    aggregate_leftward(memory, layout, search, runs, x, slopes)
                    winner_takes_all(memory, words, layout, runs, count, x, sums + x % LANES * layout.slice_pitch)
                    if with_curve:
                        describe_curve(words, curve_words, layout, count, x)
                    find_rivals(words, layout, runs, x)
                leave_tile(memory, search, runs, layout.states)

            find_right_winners(words, layout, count, rows)
            write_planes(words, layout.results, layout, band, out.cues[n])
            if with_curve:
                write_planes(curve_words, 0, layout, band, out.curve[n])

    return CpuKernel(match_bands, "sgm")


@cache
def _census_offsets(profile: Profile, row_pitch: int) -> np.ndarray:
    return np.array([dy * row_pitch + dx for dy, dx in profile.census])


def fill_planes(
    profile: Profile,
    left: torch.Tensor,
    views: tuple[torch.Tensor, torch.Tensor],
    first: int,
    count: int,
    searched: torch.Tensor,
    cues: torch.Tensor,
    curve: torch.Tensor,
) -> None:
    """Fills the integer planes of a `Match`. `views` are the two images, or their codes."""
    batch, height, width = left.shape
    with_curve = curve.numel() > 0
    layout = lay_out(width, count, profile.axes, with_curve)
    rows = band_rows(height)
    jobs = batch * math.ceil(height / rows)
    workers = min(thread_count(), jobs)
    scratch = _Scratch(
        left.new_empty(workers, layout.byte_count, dtype=torch.uint8),
        left.new_empty(workers, layout.word_count, dtype=torch.uint16),
        left.new_empty(workers, layout.curve_count, dtype=torch.uint32),
        left.new_empty(workers, layout.tiles, runs_length(count), dtype=torch.int32),
    )
    offsets = _census_offsets(profile, layout.row_pitch)
    jumps = Jumps(profile.axes, profile.jump_penalty, profile.edge_discount, profile.edge_jump_penalty)
    inputs = _Inputs(left.contiguous(), views[0].contiguous(), views[1].contiguous(), offsets, jumps, rows, searched)
    search = Search(first, count, profile.outside_cost, profile.step_penalty)
    kernel = _band_kernel(profile.axes, views[0].ndim == 4, with_curve)
    kernel(jobs, inputs, search, layout, scratch, _Outputs(cues, curve))
