"""What diagnostics say about a processed pair."""

import re
from enum import IntEnum
from typing import NamedTuple

from ..frame import Finding
from .results import Result

LARGE_CORRECTION = 1.0  # pixels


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


def _problem_of(finding: Finding) -> Problem:
    if finding.blind:
        return Problem(Level.ERROR, f"blind: {finding.message}")
    return Problem(Level.ERROR if finding.withholds_clouds else Level.WARN, finding.message)


def problems_of(result: Result) -> list[Problem]:
    frame = result.frame
    problems = [_problem_of(finding) for finding in frame.health]
    if result.calibration_problem:
        problems.append(Problem(Level.ERROR, f"no depth: {result.calibration_problem}"))
    if frame.correction.offset > LARGE_CORRECTION and not frame.blind:
        message = (
            f"The rig has drifted by {frame.correction.offset:.1f} px, and this is corrected. "
            "To keep the repair, record a bag and run `stereo-confidence calibrate`, or calibrate the rig again."
        )
        problems.append(Problem(Level.WARN, message))
    return problems + [Problem(Level.WARN, warning) for warning in result.prepared.geometry.warnings]


def figures_of(result: Result) -> dict[str, str]:
    frame = result.frame
    correction = frame.correction
    return {
        "kept_share": f"{frame.kept_share:.3f}",
        "depth_share": f"{frame.depth_share if result.camera else 0:.3f}",
        "threshold": f"{frame.threshold:.3f}",
        "expected_error": f"{frame.expected_error:.4f}",
        "misalignment_px": "unknown" if frame.misalignment is None else f"{frame.misalignment:.2f}",
        "correction_pitch_deg": f"{correction.pitch:+.3f}",
        "correction_yaw_deg": f"{correction.yaw:+.3f}",
        "correction_roll_deg": f"{correction.roll:+.3f}",
        "correction_zoom": f"{correction.zoom:+.5f}",
        "correction_age_frames": "none" if correction.age is None else str(correction.age),
        "yaw_uncertainty_px": f"{correction.yaw_uncertainty:.2f}",
    }
