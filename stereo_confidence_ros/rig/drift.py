"""How a turned or refocused right camera moves its view, and measuring that from corners.

A drift is an array of pitch, yaw and roll in radians and a relative zoom. The angles are about the x, y and z axes of
the rectified right view's optical frame.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..camera import StereoCamera
from .compiling import host_function
from .corners import Corners
from .fitting import robust_fit
from .matrices import inverse_of, multiply, quadratic_form, transformed

PITCH, YAW, ROLL, ZOOM = range(4)
GUESSED_FOCAL_LENGTH = 0.6  # in image widths, which is a field of view of 80 degrees
USUAL_WIDTH = 1280  # the lens errors of a wider image span more pixels
MODEL_ERROR = 0.08  # in pixels: what lenses and slanted surfaces add to each corner's noise
SCENE_ERROR = 0.06  # in pixels over the image: how far the scene's layout can mislead each parameter
INLIER_DEVIATIONS = 4
WELL_EXPLAINED = 0.75  # the share of inliers
MIN_GAIN = 0.2
PATTERN_DEVIATIONS = 3
DRIFT_PRIOR = 0.01  # keeps a parameter near its guess where the corners do not determine it


@host_function
def _homography(pitch: float, yaw: float, roll: float, zoom: float, fx: float, fy: float, cx: float, cy: float) -> Any:
    """The rotation comes from Rodrigues' formula."""
    angle = math.sqrt(pitch**2 + yaw**2 + roll**2) + 1e-30
    cross = np.array([[0, -roll, yaw], [roll, 0, -pitch], [-yaw, pitch, 0]])
    turn = np.eye(3) + math.sin(angle) / angle * cross + 2 * (math.sin(angle / 2) / angle) ** 2 * multiply(cross, cross)
    to_rays = np.array([[1 / fx, 0, -cx / fx], [0, 1 / fy, -cy / fy], [0.0, 0, 1]])
    to_pixels = np.array([[fx * (1 + zoom), 0, cx], [0, fy * (1 + zoom), cy], [0.0, 0, 1]])
    return multiply(multiply(to_pixels, turn), to_rays)


@dataclass(frozen=True)
class Optics:
    """The rectified right view's size and intrinsics, which are guessed if there is no calibration."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    disparity_offset: float = 0.0

    @classmethod
    def of(cls, shape: tuple[int, ...], camera: StereoCamera | None) -> "Optics":
        height, width = shape
        if camera is None:
            focal_length = GUESSED_FOCAL_LENGTH * max(width, height)
            return cls(width, height, focal_length, focal_length, width / 2, height / 2)
        offset = camera.disparity_offset
        return cls(width, height, camera.fx, camera.fy, camera.cx - offset, camera.cy, offset)

    @property
    def scale(self) -> float:
        """The factor on limits that are stated in pixels."""
        return max(self.width / USUAL_WIDTH, 1)

    def homography(self, drift: np.ndarray) -> np.ndarray:
        """From a pixel of the aligned right view to where the drifted camera sees it."""
        return _homography(*drift.tolist(), float(self.fx), float(self.fy), float(self.cx), float(self.cy))

    def vertical_slopes(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """4xK: how many pixels each point moves down, per unit of each parameter of a drift."""
        u = (x - self.cx) / self.fx
        v = (y - self.cy) / self.fy
        return self.fy * np.array([-1 - v * v, u * v, u, v])

    def yaw_gain(self, x: np.ndarray) -> np.ndarray:
        """How much more a yaw shifts these columns than it shifts the centre."""
        return 1 + ((x - self.cx) / self.fx) ** 2

    @cached_property
    def _mean_products(self) -> np.ndarray:
        y, x = (np.indices((9, 9)).reshape(2, -1) + 0.5) / 9
        slopes = self.vertical_slopes(x * self.width, y * self.height)
        return slopes @ slopes.T / len(x)

    @cached_property
    def sensitivity(self) -> np.ndarray:
        """The `offset` of one unit of each parameter."""
        return np.sqrt(np.diag(self._mean_products))

    @cached_property
    def scene_variance(self) -> np.ndarray:
        return (SCENE_ERROR * self.scale / self.sensitivity) ** 2

    @cached_property
    def scene_covariance(self) -> np.ndarray:
        return np.diag(self.scene_variance)

    def offset(self, drift: np.ndarray) -> float:
        """The vertical offset that a drift causes, in pixels, as the root mean square over the image."""
        return math.sqrt(quadratic_form(self._mean_products, drift))


@dataclass(frozen=True)
class Measurement:
    """The drift that best explains the vertical offsets of one pair's corners."""

    corners: Corners
    drift: np.ndarray
    covariance: np.ndarray
    residuals: np.ndarray  # of each corner, in pixels
    inliers: np.ndarray  # bool

    @cached_property
    def support(self) -> int:
        return int(np.count_nonzero(self.inliers))

    @property
    def inlier_share(self) -> float:
        return self.support / max(len(self.corners), 1)


def _deviations(corners: Corners, optics: Optics) -> np.ndarray:
    return np.hypot(corners.deviation, MODEL_ERROR * optics.scale)


def measure_drift(corners: Corners, optics: Optics, guess: np.ndarray, reach: float) -> Measurement:
    """One Gauss-Newton step from a guess that is at most about `reach` pixels off."""
    x, y = transformed(inverse_of(optics.homography(guess)), corners.in_right_view)
    deviations = _deviations(corners, optics)
    fit = robust_fit(optics.vertical_slopes(x, y), y - corners.y, deviations, reach / MODEL_ERROR, DRIFT_PRIOR)
    inliers = np.abs(fit.residuals) < INLIER_DEVIATIONS * deviations
    return Measurement(corners, guess + fit.parameters, fit.covariance, fit.residuals, inliers)


class Misfit(NamedTuple):
    """The vertical offset that follows a pattern which no drift has, in pixels, as a root mean square."""

    with_depth: float  # as when the rig moves between its two exposures
    with_radius: float  # as under lens distortion


def _loss(residuals: np.ndarray, deviations: np.ndarray) -> float:
    """Like the share of outliers, but smooth."""
    squares = (residuals / (INLIER_DEVIATIONS * deviations)) ** 2
    return float(np.mean(squares / (1 + squares)))


def _pattern(
    measurement: Measurement, optics: Optics, slopes: np.ndarray, terms: list[np.ndarray], widespread: bool = False
) -> float:
    """How much of the residuals these further terms explain, less a margin for the error of that.

    A `widespread` pattern counts only as far as it also moves the typical corner.
    """
    deviations = _deviations(measurement.corners, optics)
    design = np.vstack([slopes, terms])
    fit = robust_fit(design, measurement.residuals, deviations, 2 / MODEL_ERROR)
    # Where a drift explains most corners, the terms must help many. A few false matches fit any pattern.
    helps = _loss(fit.residuals, deviations) < (1 - MIN_GAIN) * _loss(measurement.residuals, deviations)
    if measurement.inlier_share >= WELL_EXPLAINED and not helps:
        return 0.0
    inliers = np.abs(fit.residuals) < INLIER_DEVIATIONS * deviations
    if not inliers.any():
        return 0.0
    # A drift can mimic a part of the terms, and only the rest counts.
    rigid, further = np.split(design[:, inliers], [len(slopes)])
    further = further - np.linalg.lstsq(rigid.T, further.T, rcond=None)[0].T @ rigid
    products = further @ further.T / further.shape[1]
    amounts = fit.parameters[len(slopes) :]
    size = np.sqrt(max(amounts @ products @ amounts, 0))
    if widespread:
        size = min(size, 2 * np.median(np.abs(fit.parameters @ design[:, inliers])))
    variance = np.sum(products * fit.covariance[len(slopes) :, len(slopes) :])
    scatter = max(np.mean((fit.residuals / deviations)[inliers] ** 2), 1)
    return float(size - PATTERN_DEVIATIONS * np.sqrt(max(variance * scatter, 0)))


def measure_misfit(measurement: Measurement, optics: Optics) -> Misfit:
    corners = measurement.corners
    slopes = optics.vertical_slopes(*corners.in_right_view)
    u = slopes[ROLL] / optics.fy
    v = slopes[ZOOM] / optics.fy
    # Where two outlines cross, they form a false corner. It has an odd disparity and lies off its row.
    with_depth = _pattern(measurement, optics, slopes, [corners.disparity, v * corners.disparity], widespread=True)
    with_radius = _pattern(measurement, optics, slopes, [v * (u * u + v * v), u * u])
    return Misfit(with_depth, with_radius)
