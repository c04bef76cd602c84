"""Self-alignment: which correction each pair gets, and what is left that counts against its confidence."""

import math
from dataclasses import dataclass

import numpy as np

from ..camera import StereoCamera
from ..frame import Correction, Finding
from ..settings import Settings
from .corners import ViewPair
from .drift import YAW, Optics
from .tracking import DriftTracker

SOUND_OFFSET = 0.33  # pixels; a rig that starts within this is left alone
FIRST_STEP = 0.1  # the drift since then at which the correction begins
STEP = 0.07  # and at which it follows
OFFSET_WEIGHT = 3  # a vertical offset beyond SOUND_OFFSET does as much harm as this many times as much yaw
MAX_DOUBT = 0.4  # as a share of error_tolerance; beyond it, the doubt alone would spend the budget
CAUTION = 4  # log-odds, times the square of that share
BEYOND_INFINITY_SHARE = 0.15  # of the corners; a sound rig has next to none there
BEYOND_INFINITY_PIXELS = 1.0


@dataclass(frozen=True)
class Alignment:
    """For one pair."""

    pair: ViewPair
    homography: np.ndarray  # from the aligned right view to the one that the camera gave
    correction: Correction
    misalignment: float | None  # None if the pair has too few corners
    findings: tuple[Finding, ...]


def _yaw_finding(uncertainty: float) -> Finding:
    message = (
        f"The right camera has turned, and every disparity may be wrong by about {uncertainty:.1f} px. "
        "Drive forward for a few frames so that this can be measured, or calibrate the rig again."
    )
    return Finding("yaw", message, blind=True)


def _offset_finding(offset: float, yaw: float) -> Finding:
    message = (
        f"The views are {offset:.1f} px apart vertically, and disparities are off by {abs(yaw):.1f} px. "
        "Set self_align to true, or calibrate the rig again."
    )
    return Finding("misaligned", message, blind=True)


class Aligner:
    """Watches one stream of pairs. It starts afresh when the images' size or their calibration changes."""

    def __init__(self) -> None:
        self.caution = 0.0  # what to take off every log-odds of the last pair
        self._tracker: DriftTracker | None = None
        self._reset()

    def _reset(self) -> None:
        self.homography = np.eye(3)
        self._correction = np.zeros(4)
        self._drift_when_decided: np.ndarray | None = None
        self._age: int | None = None

    def align(
        self, left: np.ndarray, right: np.ndarray, camera: StereoCamera | None, settings: Settings, applied: np.ndarray
    ) -> Alignment:
        """The views are grey. `applied` is the homography of a correction that the right one has had already."""
        optics = Optics.of(left.shape, camera)
        if self._tracker is None or self._tracker.optics != optics:
            self._tracker = DriftTracker(optics)
            self._reset()
        tracker = self._tracker
        search = range(settings.min_disparity, settings.min_disparity + settings.disparity_range)
        pair = ViewPair(left, right, search, applied)
        unexplained = tracker.update(pair)
        if camera:
            _check_infinity(tracker)
        self._decide(tracker, settings.self_align)

        yaw_left_over = (tracker.drift[YAW] - self._correction[YAW]) * optics.fx
        left_over = tracker.apparent - self._correction
        left_over[YAW] = 0
        offset = tracker.optics.offset(left_over)
        yaw_uncertainty = tracker.yaw.deviation if tracker.yaw else 0.0
        offset_doubt = OFFSET_WEIGHT * max(offset - SOUND_OFFSET * optics.scale, 0)
        doubt = math.hypot(yaw_uncertainty, yaw_left_over, offset_doubt) / settings.error_tolerance
        findings = [unexplained] if unexplained else []
        if doubt > MAX_DOUBT and not findings:
            uncorrected = not settings.self_align and yaw_uncertainty <= MAX_DOUBT * settings.error_tolerance
            findings.append(_offset_finding(offset, yaw_left_over) if uncorrected else _yaw_finding(yaw_uncertainty))
        self.caution = CAUTION * min(doubt, MAX_DOUBT) ** 2
        return Alignment(
            pair,
            self.homography,
            self._public_correction(tracker.optics, yaw_uncertainty),
            offset if tracker.measurement else None,
            tuple(findings),
        )

    def _decide(self, tracker: DriftTracker, enabled: bool) -> None:
        """The correction follows the drift in small steps, so that noise does not change it in every frame."""
        if not enabled:
            self._reset()
            return
        if self._age is not None:
            self._age += 1
        if tracker.measurement is None:
            return
        optics = tracker.optics
        drift = tracker.drift
        if self._drift_when_decided is None:
            self._drift_when_decided = drift
            due = _size(drift, optics) > SOUND_OFFSET
        else:
            due = _size(drift - self._drift_when_decided, optics) > (FIRST_STEP if self._age is None else STEP)
        if due:
            self._correction = drift
            self._drift_when_decided = drift
            self._age = 0
            self.homography = optics.homography(drift)

    def _public_correction(self, optics: Optics, yaw_uncertainty: float) -> Correction:
        pitch, yaw, roll, zoom = self._correction.tolist()
        offset = optics.offset(self._correction)
        return Correction(
            math.degrees(pitch), math.degrees(yaw), math.degrees(roll), zoom, offset, yaw_uncertainty, self._age
        )


def _size(drift: np.ndarray, optics: Optics) -> float:
    """How far a drift moves the view, in pixels."""
    return math.hypot(optics.offset(drift), drift[YAW] * optics.fx)


def _check_infinity(tracker: DriftTracker) -> None:
    """Points beyond infinity prove a yaw, or a wrong principal point, although not how large it is."""
    if tracker.measurement is None or tracker.yaw is None:
        return
    optics = tracker.optics
    disparities = tracker.measurement.corners.aligned_disparity(optics.homography(tracker.drift))
    excess = optics.disparity_offset - disparities[tracker.measurement.inliers]
    beyond = excess[excess > BEYOND_INFINITY_PIXELS * optics.scale]
    if len(beyond) >= max(BEYOND_INFINITY_SHARE * len(excess), 6):
        tracker.yaw.distrust(float(np.median(beyond)))
