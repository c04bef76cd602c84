"""The disparities that each tile of a band searches, as runs of neighbouring ones."""

from typing import Annotated, Any

from ...kernels.runtime.jit import inlined
from ...kernels.simd import wide
from ...kernels.simd.vector import Lanes
from ..profile import GROUP, SearchedGroups
from .layout import LANES

Runs = Annotated[Any, "int32", "runs_length"]  # their number, then the start and the stop of each
BandRuns = Annotated[Any, "int32", "tiles runs_length"]


def runs_length(count: int) -> int:
    """For `count` disparities, of whose groups every second one may begin a run."""
    return count // GROUP + 4


@inlined
def find_runs(searched: SearchedGroups, job: int, count: int, runs: BandRuns) -> None:
    for tile in range(len(runs)):
        end = 0  # where the stop of the last run is stored
        for start in range(0, count, GROUP):
            if len(searched) and not searched[job, start // GROUP, tile]:
                continue
            if end == 0 or runs[tile, end] != start:
                end += 2
                runs[tile, end - 1] = start
            runs[tile, end] = min(start + GROUP, count)
        runs[tile, 0] = end // 2


@inlined
def run_count(runs: Runs) -> int:
    return wide.element(runs, 0)


@inlined
def run_bounds(runs: Runs, run: int) -> tuple[int, int]:
    return wide.element(runs, 2 * run + 1), wide.element(runs, 2 * run + 2)


@inlined
def fill_gaps(memory: Any, offset: int, runs: Runs, count: int, value: Lanes) -> None:
    """Writes `value` to a slice at each disparity that is not searched, and at the one after the range."""
    gap = 0
    for run in range(run_count(runs) + 1):
        start, stop = run_bounds(runs, run) if run < run_count(runs) else (count + 1, 0)
        for disparity in range(gap, start):
            wide.store(memory, offset + disparity * LANES, value)
        gap = stop
