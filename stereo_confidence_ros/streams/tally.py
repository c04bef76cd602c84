"""Summing up processed pairs, in the words that `match` and `replay` print."""

from collections import Counter

import numpy as np

from ..camera import describe_range
from ..frame import Correction
from .results import Result
from .status import problems_of


def rig_notes(result: Result) -> list[str]:
    """How the images and the calibration were taken, and what the rig can see."""
    working_range = [describe_range(result.camera, result.settings)] if result.camera else []
    return [*result.prepared.geometry.notes, *working_range]


class Tally:
    def __init__(self) -> None:
        self.pairs = 0
        self.pairs_with_camera = 0
        self.calibration_problem = ""  # the latest
        self._sums: dict[str, float] = {"kept": 0.0, "wrong": 0.0}  # of shares of all pixels
        self._counts: Counter[str] = Counter()  # by each problem's gist
        self._examples: dict[str, str] = {}
        self._described: Result | None = None
        self._correction = Correction()  # the latest

    def add(self, result: Result) -> None:
        frame = result.frame
        self.pairs += 1
        self._correction = frame.correction
        self._sums["kept"] += frame.kept_share
        self._sums["wrong"] += frame.kept_share * frame.expected_error
        if frame.depth is not None:
            share = np.count_nonzero(np.isfinite(frame.depth)) / frame.depth.size
            self._sums["depth"] = self._sums.get("depth", 0.0) + share
        if result.camera:
            self.pairs_with_camera += 1
            self._described = result
        self.calibration_problem = result.calibration_problem or self.calibration_problem
        for problem in problems_of(result):
            self._counts[problem.gist] += 1
            self._examples.setdefault(problem.gist, problem.message)

    def warnings(self) -> list[str]:
        if self.pairs == 1:
            return list(self._examples.values())
        return [f"{count} of {self.pairs} pairs: {self._examples[gist]}" for gist, count in self._counts.most_common()]

    def summary(self) -> list[str]:
        kept = self._sums["kept"]
        lines = rig_notes(self._described) if self._described else []
        if self._correction.age is not None:
            lines.append(self._correction.description())
        expected = f", and {self._sums['wrong'] / kept:.1%} of those are expected to be wrong" if kept else ""
        lines.append(f"The error budget kept {kept / self.pairs:.1%} of the pixels{expected}.")
        if "depth" in self._sums:
            share = self._sums["depth"] / self.pairs
            lines.append(f"{share:.1%} of the pixels have depth: they were kept and lie within the working range.")
        return lines
