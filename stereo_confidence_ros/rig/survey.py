"""A thorough look at one pair: the drift that it shows, or why no drift explains it."""

import numpy as np

from ..frame import Finding
from .corners import Corners, ViewPair, match_corners
from .drift import YAW, ZOOM, Measurement, Optics, measure_drift, measure_misfit
from .matrices import transformed

PIXELS_PER_CORNER = 500
MAX_CORNERS = 384
REACH = 2  # rows
MIN_SUPPORT = 12
CONVINCING_SUPPORT = 32
CONVINCING_SHARE = 0.8
MIN_INLIER_SHARE = 0.5
MAX_MISFIT = 0.25  # pixels; sound rigs reach about 0.13
MAX_MISFIT_WHEN_ZOOMED = 0.15  # a late view of a moving rig looks much like a zoomed one
ZOOMED = 0.7  # pixels of vertical offset
MAX_ZOOM = 0.01
MAX_ANGLE = np.radians(1.7)  # the most that `warp` can take out

UNSYNCHRONISED = Finding(
    "misaligned",
    "The two views show different moments, or the cameras have moved apart. Check that the cameras are synchronised.",
    blind=True,
)
REFOCUSED = Finding(
    "misaligned",
    "One view is larger than the other. Either the cameras are not synchronised, or a lens has changed and the rig "
    "needs a new calibration.",
    blind=True,
)
UNRECTIFIED = Finding(
    "misaligned",
    "The rows of the two views do not line up, and no turn of a camera explains that. Either the images are raw and "
    "must be rectified, or a lens has changed and the rig needs a new calibration.",
    blind=True,
)


def _measure(pair: ViewPair, optics: Optics, guess: np.ndarray, yaw: float) -> Measurement:
    # The yaw that the rows show can be far off, so the known one places the search.
    searched = guess.copy()
    searched[YAW] = yaw
    count = min(optics.width * optics.height // PIXELS_PER_CORNER, MAX_CORNERS)
    corners = pair.track(range(count), optics.homography(searched), REACH)
    return measure_drift(corners, optics, guess, REACH)


def _measure_widely(pair: ViewPair, optics: Optics, guess: np.ndarray) -> Measurement:
    found = match_corners(pair.left, pair.right)
    corners = Corners(found.in_left_view, transformed(pair.applied, found.in_right_view), found.deviation)
    return measure_drift(corners, optics, guess, 0.02 * optics.width)


def survey(pair: ViewPair, optics: Optics, guess: np.ndarray, yaw: float) -> Measurement:
    """Searches near the guess first, and widely if that does not convince."""
    pair = pair.equally_sharp()
    best = _measure(pair, optics, guess, yaw)
    if best.support < CONVINCING_SUPPORT or best.inlier_share < CONVINCING_SHARE:
        rough = _measure_widely(pair, optics, guess)
        if rough.support >= MIN_SUPPORT / 2 and optics.offset(rough.drift - guess) > 1:
            best = max(best, _measure(pair, optics, rough.drift, yaw), key=lambda each: each.support)
    if optics.offset(best.drift - guess) > 1:  # the search has missed the corners that moved most
        best = max(best, _measure(pair, optics, best.drift, yaw), key=lambda each: each.support)
    return best


def why_unexplained(measurement: Measurement, optics: Optics) -> Finding | None:
    """None if the measured drift explains the pair, and is small enough to be corrected."""
    misfit = measure_misfit(measurement, optics)
    zoom = abs(measurement.drift[ZOOM])
    zoomed = zoom * optics.sensitivity[ZOOM] > ZOOMED * optics.scale
    if misfit.with_radius > MAX_MISFIT * optics.scale and misfit.with_radius > misfit.with_depth:
        return UNRECTIFIED
    if misfit.with_depth > (MAX_MISFIT_WHEN_ZOOMED if zoomed else MAX_MISFIT) * optics.scale:
        return UNSYNCHRONISED
    if zoom > MAX_ZOOM:
        return REFOCUSED
    if measurement.inlier_share < MIN_INLIER_SHARE or np.abs(np.delete(measurement.drift, YAW)).max() > MAX_ANGLE:
        return UNRECTIFIED
    return None
