"""Which pixels to keep: the most confident ones whose expected wrong share stays within the budget."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import FloatMaps, FloatVector, Images
from ..kernels.simd.pixels import column_numbers, lookup, read, tally, write
from ..kernels.simd.stage import Stage, sigmoid, worker_count
from ..kernels.simd.vector import Lanes, converted, filled, minimum, where

BINS = 4096  # a power of two, so that the edges are exact
RUN = 64  # bins that are taken at once, because one thread of a GPU is slow
COPIES = 4  # of each histogram, as neighbours fall into one bin and would wait for each other

Histograms = Annotated[Any, "int32", "1 COPIES*workers BINS+1"]  # the last bin takes what is not counted
Histogram = Annotated[Any, "float32", "1 1 BINS"]
Runs = Annotated[Any, "float32", "1 2 BINS/RUN"]  # the pixels in each, and the expected wrong ones


@Stage
def _clear(_worker: int, n: int, y: int, x: Lanes, counts: Histograms) -> None:
    write(counts, (n, y), x, filled(column_numbers(x), 0))


@Stage
def _to_confidence(_worker: int, n: int, y: int, x: Lanes, logit: FloatMaps, confidence: FloatMaps) -> None:
    write(confidence, (n, y), x, sigmoid(read(logit, (n, y), x)))


@Stage
def _count_confidence(
    worker: int, n: int, y: int, x: Lanes, confidence: FloatMaps, mask: Images, counts: Histograms
) -> None:
    """Apart from the sigmoid, because the next pixels may have to wait until these addresses are known."""
    value = read(confidence, (n, y), x)
    bins = where(column_numbers(x) < confidence.shape[2], minimum(value * BINS, BINS - 1), BINS)
    if len(mask):
        bins = where(read(mask, (n, y), x) > 0, bins, BINS)
    copy = converted(converted(column_numbers(x), np.int32) & COPIES - 1, np.float32)
    tally(counts[0, COPIES * worker], bins + copy * (BINS + 1))


@Stage
def _add_workers(_worker: int, n: int, y: int, x: Lanes, counts: Histograms, histogram: Histogram) -> None:
    total = filled(column_numbers(x), 0)
    for worker in range(counts.shape[1]):
        total += read(counts, (n, worker), x)
    write(histogram, (n, y), x, total)


@Stage
def _sum_runs(_worker: int, _n: int, _y: int, x: Lanes, histogram: Histogram, runs: Runs) -> None:
    kept = wrong = filled(column_numbers(x), 0)
    for member in range(RUN):
        taken = RUN * column_numbers(x) + member
        count = lookup(histogram, BINS - 1 - taken)
        kept += count
        wrong += count * (taken + 1) * (1 / BINS)
    write(runs, (0, 0), x, kept)
    write(runs, (0, 1), x, wrong)


@inlined
def _risk(taken: int) -> np.float32:
    """The highest chance of error in the bin that comes after so many others."""
    return np.float32(taken + 1) / np.float32(BINS)


@Stage
def _spend(
    _worker: int,
    _n: int,
    _y: int,
    _x: Lanes,
    histogram: Histogram,
    runs: Runs,
    floor: float,
    budget: float,
    figures: FloatVector,
) -> None:
    """Takes bins from the most confident one down, until the next would overspend the budget."""
    kept = wrong = np.float32(0)
    first = 0
    # The wrong share only grows, so a run whose end is within the budget can be taken whole.
    for run in range(BINS // RUN):
        overspends = wrong + runs[0, 1, run] > budget * (kept + runs[0, 0, run])
        if overspends or np.float32(1) - _risk(first + RUN - 1) < floor:
            break
        kept += runs[0, 0, run]
        wrong += runs[0, 1, run]
        first += RUN
    threshold = np.float32(floor)
    for taken in range(first, BINS):
        count = histogram[0, 0, BINS - 1 - taken]
        risk = _risk(taken)
        if wrong + count * risk > budget * (kept + count):
            threshold = np.float32(BINS - taken) / np.float32(BINS)
            break
        if np.float32(1) - risk < floor:
            break
        kept += count
        wrong += count * risk
    figures[0] = threshold
    figures[1] = kept
    figures[2] = wrong


@dataclass(frozen=True)
class Cut:
    confidence: Tensor  # 1xHxW
    figures: Tensor  # the threshold, the number of pixels kept, and how many of them are expected to be wrong


def cut_to_budget(logit: Tensor, mask: Tensor, min_confidence: float, budget: float) -> Cut:
    """Finds one frame's threshold from a histogram, without leaving the device. An empty `mask` hides nothing.

    A frame that cannot meet the budget keeps fewer pixels, or none. Each pixel counts with the lowest confidence of
    its bin, so rounding never overspends the budget.
    """
    confidence = torch.empty_like(logit)
    counts = logit.new_empty((1, COPIES * worker_count(logit.device), BINS + 1), dtype=torch.int32)
    histogram = logit.new_empty(1, 1, BINS)
    runs = logit.new_empty(1, 2, BINS // RUN)
    figures = logit.new_empty(3)
    _clear(counts, counts)
    _to_confidence(logit, logit, confidence)
    _count_confidence(logit, confidence, mask, counts)
    _add_workers(histogram, counts, histogram)
    _sum_runs(runs[:, :1], histogram, runs)
    _spend(histogram[..., :1], histogram, runs, float(min_confidence), float(budget), figures)
    return Cut(confidence, figures)
