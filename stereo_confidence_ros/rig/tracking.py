"""One rig's drift over a stream of pairs: refined while it is steady, and measured anew after a knock."""

import math

import numpy as np

from ..frame import Finding
from .corners import ViewPair
from .drift import PITCH, ROLL, YAW, ZOOM, Measurement, Optics, measure_drift
from .matrices import inverse_of, quadratic_form
from .motion import Reading
from .survey import MIN_SUPPORT, survey, why_unexplained
from .yaw import YawTracker

PIXELS_PER_CORNER = 7000  # of the check that every frame gets
CORNERS = (28, 64)  # the fewest and the most
MIN_QUICK_SUPPORT = 8
SUDDEN_LACK = 0.45
STEADY_INLIER_SHARE = 0.7
KNOCK = 20  # a chi-square of four degrees of freedom
GAIN = 0.25
SWAPPED_SHARE = 0.7  # of the corners, below the range
# Sound lenses mimic a zoom with a vertical offset of up to the first figure, in pixels. To correct that would move
# pixels sideways by several times as much. From the second figure on, all of it is taken for drift.
LENS_ERROR = (0.17, 0.3)
# Nothing in one pair shows the yaw. It is taken for zero while pitch and roll are this small, in radians and in pixels.
HARMLESS_ANGLE = math.radians(0.16)
HARMLESS_PIXELS = 2.2
HARMLESS_APPARENT_YAW = math.radians(0.75)  # lens error can mimic this much


def _turn(drift: np.ndarray) -> float:
    """The typical angle of a drift about one axis."""
    return math.hypot(drift[PITCH], drift[ROLL]) / math.sqrt(2)


def _false_zoom(first: Measurement, optics: Optics) -> float:
    """The part of a rig's first zoom that is taken for lens error, and is not to be corrected."""
    significant = abs(first.drift[ZOOM]) - math.sqrt(first.covariance[ZOOM, ZOOM])
    return first.drift[ZOOM] * np.interp(significant * optics.sensitivity[ZOOM] / optics.scale, LENS_ERROR, (1, 0))


def _first_yaw_deviation(first: Measurement, optics: Optics) -> float:
    """In pixels. Whatever turned the camera about two axes has probably turned it about the third as well."""
    deviations = np.sqrt(np.diag(first.covariance))
    turn = _turn(np.maximum(np.abs(first.drift) - deviations, 0)) * optics.fx
    harmless = min(HARMLESS_ANGLE * optics.fx, HARMLESS_PIXELS)
    noise = 2 * deviations[YAW] + 3 * math.sqrt(optics.scene_variance[YAW])
    apparent = (abs(first.drift[YAW]) - HARMLESS_APPARENT_YAW - noise) * optics.fx
    return max(2 * (turn - harmless), 2 * apparent, 0)


class DriftTracker:
    """`apparent` is the drift that the rows show, lens error included. It is zero until a pair has been measured."""

    def __init__(self, optics: Optics) -> None:
        self.optics = optics
        self.apparent = np.zeros(4)
        self.yaw: YawTracker | None = None
        self.measurement: Measurement | None = None  # of the last pair, if a drift explains it
        self._false_zoom = 0.0
        self._corners_per_frame = int(np.clip(optics.width * optics.height // PIXELS_PER_CORNER, *CORNERS))
        self._corners_tried = 0
        self._inliers_per_corner = 0.6

    @property
    def drift(self) -> np.ndarray:
        """What is to be corrected."""
        return self._drift_with(self.yaw.yaw if self.yaw else 0)

    def _drift_with(self, yaw_pixels: float) -> np.ndarray:
        drift = self.apparent.copy()
        drift[ZOOM] -= self._false_zoom
        drift[YAW] = yaw_pixels / self.optics.fx
        return drift

    def update(self, pair: ViewPair) -> Finding | None:
        """Returns a finding if no drift explains this pair. That, or one with too few corners, changes nothing."""
        self.measurement = None
        measurement = self._quick_measurement(pair)
        if measurement is None:
            measurement = survey(pair, self.optics, self.apparent, self.drift[YAW])
            if measurement.support < MIN_SUPPORT or self._is_swapped(pair, measurement):
                return None
            if finding := why_unexplained(measurement, self.optics):
                return finding
        self.measurement = measurement
        self._follow(pair, measurement)
        return None

    def _quick_measurement(self, pair: ViewPair) -> Measurement | None:
        """None unless it shows that nothing has changed much."""
        if self.yaw is None or self.yaw.wants_more_corners:
            return None
        # A scene with little texture needs more tries.
        count = round(self._corners_per_frame * min(max(0.6 / self._inliers_per_corner, 1), 4))
        numbers = range(self._corners_tried, self._corners_tried + count)
        self._corners_tried = numbers.stop % 1_000_000
        corners = pair.track(numbers, self.optics.homography(self.drift), 0)
        measurement = measure_drift(corners, self.optics, self.apparent, 0.5)
        # Corners that have left their rows are not found at all, so a sudden lack of them is a sign too.
        enough = max(MIN_QUICK_SUPPORT, SUDDEN_LACK * self._inliers_per_corner * count)
        self._inliers_per_corner += GAIN * ((measurement.support + 1) / count - self._inliers_per_corner)
        if measurement.support < enough or measurement.inlier_share < STEADY_INLIER_SHARE:
            return None
        if self._surprise(measurement) > KNOCK / 2 or self._is_swapped(pair, measurement):
            return None
        return measurement

    def _is_swapped(self, pair: ViewPair, measurement: Measurement) -> bool:
        """Swapped views line up well, but they say nothing about the rig. Its health names them."""
        disparities = measurement.corners.disparity[measurement.inliers]
        lowest = pair.search.start - self.drift[YAW] * self.optics.fx - 1
        return bool(np.count_nonzero(disparities < lowest) >= SWAPPED_SHARE * len(disparities))

    def _surprise(self, measurement: Measurement) -> float:
        change = measurement.drift - self.apparent
        return quadratic_form(inverse_of(measurement.covariance + self.optics.scene_covariance), change)

    def _follow(self, pair: ViewPair, measurement: Measurement) -> None:
        optics = self.optics
        change = measurement.drift - self.apparent
        knocked = self.yaw is not None and self._surprise(measurement) > KNOCK
        first_deviation = _first_yaw_deviation(measurement, optics) if self.yaw is None or knocked else 0
        if self.yaw is None or (knocked and self.yaw.deviation > first_deviation + 1):
            # A rig whose yaw was unknown anyway starts afresh, as when someone has repaired it.
            self.apparent = measurement.drift.copy()
            self._false_zoom = _false_zoom(measurement, optics)
            self.yaw = YawTracker(optics, lambda yaw: optics.homography(self._drift_with(yaw)), first_deviation)
            self.yaw.follow(pair, measurement)
            return

        variance = measurement.covariance.diagonal() + optics.scene_variance
        if knocked:
            gain = np.ones(4)
            seen_in_rows = Reading(change[YAW] * optics.fx, math.sqrt(variance[YAW]) * optics.fx)
            self.yaw.knock(_turn(change) * optics.fx, seen_in_rows)
        else:
            gain = GAIN * optics.scene_variance / variance
        self.apparent[[PITCH, ROLL, ZOOM]] += (gain * change)[[PITCH, ROLL, ZOOM]]
        confirmed = self.yaw.follow(pair, measurement)
        # Unless other evidence confirms the yaw, its look in the rows is not learned. So a slow turn becomes a knock.
        if confirmed or knocked:
            self.apparent[YAW] += gain[YAW] * (measurement.drift[YAW] - self.apparent[YAW])
