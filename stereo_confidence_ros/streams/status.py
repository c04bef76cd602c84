"""What diagnostics say about a processed pair."""

import re
from enum import IntEnum
from typing import NamedTuple

from .messages import Result


class Level(IntEnum):
    """As in a DiagnosticStatus."""

    OK = 0
    WARN = 1
    ERROR = 2


class Problem(NamedTuple):
    level: Level
    message: str

    @property
    def gist(self) -> str:
        """Without the figures, which change from frame to frame."""
        return re.sub(r"[-+]?\b[\d.]+\b", "", self.message)


def problems_of(result: Result) -> list[Problem]:
    frame, budget = result.frame, result.settings.error_budget
    problems = [
        Problem(Level.ERROR, f"blind: {finding.message}") if finding.blind else Problem(Level.WARN, finding.message)
        for finding in frame.health
    ]
    if result.calibration_problem:
        problems.append(Problem(Level.ERROR, f"no depth: {result.calibration_problem}"))
    if frame.expected_error > 1.05 * budget:
        message = (
            f"{frame.expected_error:.1%} of the kept pixels are expected wrong, over the error_budget of {budget:.1%}"
        )
        problems.append(Problem(Level.WARN, message))
    return problems


def figures_of(result: Result) -> dict[str, str]:
    frame = result.frame
    return {
        "kept_share": f"{frame.kept_share:.3f}",
        "threshold": f"{frame.threshold:.3f}",
        "expected_error": f"{frame.expected_error:.4f}",
        "misalignment_px": "unknown" if frame.misalignment is None else f"{frame.misalignment:.2f}",
    }
