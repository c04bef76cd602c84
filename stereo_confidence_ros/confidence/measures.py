"""Hand-crafted confidence measures, each turned into a probability by a learned rising curve.

A measure's function returns its score squashed into (-1, 1), which keeps the ranking.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, softplus

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import CuePlanes, CurvePlanes, FloatMaps, FloatVector
from ..kernels.simd.masks import all_lanes
from ..kernels.simd.pixels import beside, column_numbers, lookup, read, write
from ..kernels.simd.stage import Stage, clamped, magnitude, softsign
from ..kernels.simd.vector import Lanes, converted, filled, maximum, minimum, where
from ..matching import Match, Needs
from ..matching import match as planes
from .estimator import TOLERANCES, WHOLE, Estimator, Prediction, Region

BINS = 2048
KNOTS = 65
ETA = 0.1  # keeps ratios of costs finite
RADIUS = 5  # windows are 11x11
WINDOW = (2 * RADIUS + 1) ** 2


@inlined
def _lowest_two(cues: CuePlanes, n: int, y: int, x: Lanes) -> tuple[Lanes, Lanes]:
    neighbours = minimum(read(cues, (n, planes.BELOW, y), x), read(cues, (n, planes.ABOVE, y), x))
    return read(cues, (n, planes.BEST, y), x), minimum(neighbours, read(cues, (n, planes.RIVAL, y), x))


@inlined
def _count_between(cues: CuePlanes, n: int, y: int, x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    count = filled(high, 0)
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            winner = read(cues, (n, planes.WINNER, y + dy), beside(x, dx))
            count += where((winner >= low) & (winner <= high), 1, 0)
    return count


def mmn(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Naive maximum margin."""
    best, second = _lowest_two(cues, n, y, x)
    return softsign(second - best, 32)


def pkrn(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Naive peak ratio."""
    best, second = _lowest_two(cues, n, y, x)
    return softsign((second + ETA) / (best + ETA) - 1, 1)


def pkr(cues: CuePlanes, curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Peak ratio."""
    best = read(cues, (n, planes.BEST, y), x)
    second = read(curve, (n, planes.SECOND_MINIMUM, y), x)
    return softsign((second + ETA) / (best + ETA) - 1, 2)


def wmn(cues: CuePlanes, curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Winner margin."""
    margin = read(curve, (n, planes.SECOND_MINIMUM, y), x) - read(cues, (n, planes.BEST, y), x)
    return softsign(margin / (read(curve, (n, planes.COST_SUM, y), x) + ETA), 0.005)


def lrc(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Left-right consistency."""
    return 0 - softsign(magnitude(read(cues, (n, planes.WINNER, y), x) - read(cues, (n, planes.RIGHT_WINNER, y), x)), 2)


def lrd(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Left-right difference."""
    best, second = _lowest_two(cues, n, y, x)
    return softsign((second - best + ETA) / (best - read(cues, (n, planes.RIGHT_BEST, y), x) + ETA), 50)


def var(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Variance of the disparity."""
    centre = read(cues, (n, planes.WINNER, y), x)
    total = squares = filled(centre, 0)
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            difference = read(cues, (n, planes.WINNER, y + dy), beside(x, dx)) - centre
            total += difference
            squares += difference * difference
    return 0 - softsign(squares / WINDOW - total * total / WINDOW**2, 4)


def mdd(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Distance from the median disparity, which is found by bisection. A smooth window needs few steps."""
    centre = read(cues, (n, planes.WINNER, y), x)
    median = highest = centre
    for dy in range(-RADIUS, RADIUS + 1):
        for dx in range(-RADIUS, RADIUS + 1):
            winner = read(cues, (n, planes.WINNER, y + dy), beside(x, dx))
            median = minimum(median, winner)
            highest = maximum(highest, winner)
    while not all_lanes(median >= highest):
        middle = converted(converted((median + highest) / 2, np.int32), np.float32)
        lies_above = _count_between(cues, n, y, x, 0, middle) <= WINDOW // 2
        median = where(lies_above, middle + 1, median)
        highest = where(lies_above, highest, middle)
    return 0 - softsign(magnitude(centre - median), 2)


def da(cues: CuePlanes, _curve: CurvePlanes, n: int, y: int, x: Lanes) -> Lanes:
    """Disparity agreement."""
    centre = read(cues, (n, planes.WINNER, y), x)
    return _count_between(cues, n, y, x, centre, centre) * (1.8 / WINDOW) - 0.9


SCORES = {score.__name__: score for score in (mmn, pkr, pkrn, wmn, lrc, lrd, var, mdd, da)}


@cache
def _stage(score: Callable[..., Lanes]) -> Stage:
    inlined(score)

    def measure(
        _worker: int,
        n: int,
        y: int,
        x: Lanes,
        cues: CuePlanes,
        curve: CurvePlanes,
        first: int,
        table: FloatVector,
        out: FloatMaps,
    ) -> None:
        matched = column_numbers(x) - read(cues, (n, planes.WINNER, y), x) - first
        value = where((matched >= 0) & (matched < out.shape[2]), score(cues, curve, n, y, x), -1)
        write(out, (n, y), x, lookup(table, clamped((value + 1) * (BINS // 2), 0, BINS - 1)))

    measure.__name__ = score.__name__
    return Stage(measure)


class Measure(Estimator):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.needs = Needs(curve=name in ("pkr", "wmn"))
        self.name = name
        self.middle = nn.Parameter(torch.zeros(len(TOLERANCES), 1))
        self.rises = nn.Parameter(torch.full((len(TOLERANCES), KNOTS), -2.0))
        self._tables: Tensor | None = None

    def tables(self) -> Tensor:
        """T x BINS log-odds."""
        knots = softplus(self.rises).cumsum(1)
        knots = knots - knots[:, KNOTS // 2, None] + self.middle
        return interpolate(knots[None], BINS, mode="linear", align_corners=True)[0]

    def _look_up(self, match: Match, table: Tensor) -> Tensor:
        out = torch.empty_like(match.disparity)
        curve = match.cues if match.curve is None else match.curve
        _stage(SCORES[self.name])(out, match.cues, curve, match.min_disparity, table, out)
        return out

    def forward(self, match: Match, region: Region = WHOLE) -> Prediction:
        bins = self._look_up(match, torch.arange(BINS, dtype=torch.float32, device=match.cues.device)).long()
        bins = bins[:, region[0], region[1]]
        logits = self.tables().index_select(1, bins.flatten()).view(-1, *bins.shape)
        return Prediction(match.disparity[:, region[0], region[1]], logits.transpose(0, 1))

    def estimate(self, match: Match, tolerance: int) -> tuple[Tensor, Tensor]:
        if self._tables is None:
            self._tables = self.tables().detach()
        return match.disparity, self._look_up(match, self._tables[tolerance])
