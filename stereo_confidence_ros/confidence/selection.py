"""Which pixels to keep: the most confident ones whose expected wrong share stays within the budget."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..kernels.pixels import column_numbers, read, tally, write
from ..kernels.stage import Stage, sigmoid, worker_count
from ..kernels.vector import Lanes, minimum, where

BINS = 4096  # a power of two, so that the edges are exact
CAP_FACTOR = 5  # a pixel that is wrong with a chance below this many budgets is always kept


@Stage
def _count_confidence(
    worker: int, n: int, y: int, x: Lanes, logit: Any, mask: Any, confidence: Any, counts: Any
) -> None:
    value = sigmoid(read(logit, (n, y), x))
    write(confidence, (n, y), x, value)
    bins = where(column_numbers(x) < logit.shape[2], minimum(value * BINS, BINS - 1), BINS)  # the last is not counted
    if len(mask):
        bins = where(read(mask, (n, y), x) > 0, bins, BINS)
    tally(counts[worker], bins)


@dataclass(frozen=True)
class Cut:
    confidence: Tensor  # 1xHxW
    figures: Tensor  # the threshold, the number of pixels kept, and how many of them are expected to be wrong


def cut_to_budget(logit: Tensor, mask: Tensor, min_confidence: float, budget: float) -> Cut:
    """Finds one frame's threshold from a histogram, without leaving the device. An empty `mask` hides nothing.

    Each pixel counts with the lowest confidence of its bin, so rounding never overspends the budget.
    """
    confidence = torch.empty_like(logit)
    counts = logit.new_zeros((worker_count(logit.device), BINS + 1), dtype=torch.int32)
    _count_confidence(logit, logit, mask, confidence, counts)
    risks = torch.linspace(1 / BINS, 1, BINS, device=logit.device)
    pixels = counts[:, :BINS].sum(0, dtype=torch.float32).flip(0)
    affordable = ((pixels * (risks - budget)).cumsum(0) <= 0).sum()
    threshold = (1 - affordable / BINS).clamp(min_confidence, max(min_confidence, 1 - CAP_FACTOR * budget))
    kept = pixels * (risks <= 1 - threshold)
    return Cut(confidence, torch.stack([threshold, kept.sum(), (kept * risks).sum()]))
