"""The clouds for costmaps, where one stray point is a phantom obstacle and one missing object a collision."""

from typing import NamedTuple

import cv2
import numpy as np

from ..camera import StereoCamera, working_range
from ..frame import Frame, Rejection
from ..settings import Settings

OUTPUTS = ("disparity", "confidence", "rejection")  # of the frame
SPECKLE_PIXELS = 20
SUBPIXEL = 8
REJECTED = -1000
LONE_CELLS = 3  # the side of a cube that gets its best point if it has no trusted one


class Obstacles(NamedTuple):
    """Each Nx3 measured points."""

    trusted: np.ndarray
    likely: np.ndarray  # of objects that the error budget would lose altogether


def _on_a_surface(disparity: np.ndarray) -> np.ndarray:
    """False for a pixel that floats between its neighbours, along the row or the column. NaN is no neighbour."""
    padded = cv2.copyMakeBorder(disparity, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    before, after, above, below = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
    along_row = np.fmin(np.abs(before - disparity), np.abs(after - disparity)) < 0.5
    return along_row & (np.fmin(np.abs(above - disparity), np.abs(below - disparity)) < 1)


def _cubes(points: np.ndarray, side: float) -> np.ndarray:
    corners = np.floor(points / np.float32(side)).astype(np.int64)
    return (corners[:, 0] << 42) + (corners[:, 1] << 21) + corners[:, 2]


def find_obstacles(frame: Frame, camera: StereoCamera, settings: Settings, cell: float) -> Obstacles:
    """At most one point per cube of side `cell`, without speckles and flying edge pixels."""
    (nearest, farthest), scale = working_range(camera, settings), np.float32(camera.fx * camera.baseline)
    shifted, trusted = frame.disparity - np.float32(camera.disparity_offset), frame.rejection == Rejection.NONE
    likely = (frame.rejection == Rejection.UNCERTAIN) & (frame.confidence >= settings.min_confidence)
    likely &= (shifted > scale / farthest) & (shifted <= scale / nearest)
    shifted = np.where(trusted | likely, shifted, np.float32("nan"))
    levels = np.where(_on_a_surface(shifted), shifted * SUBPIXEL, REJECTED).astype(np.int16)
    cv2.filterSpeckles(levels, REJECTED, SPECKLE_PIXELS, SUBPIXEL)
    # Surfaces are at least two pixels wide by now, so every second row and column still meets each one.
    rows, columns = (2 * index for index in np.nonzero(levels[::2, ::2] != REJECTED))
    z, sure = scale / shifted[rows, columns], trusted[rows, columns]
    x, y = (columns - camera.cx).astype(np.float32) / camera.fx, (rows - camera.cy).astype(np.float32) / camera.fy
    points = np.stack([x * z, y * z, z], 1)
    thinned = points[sure][np.unique(_cubes(points[sure], cell), return_index=True)[1]]

    others = points[~sure][np.argsort(-frame.confidence[rows[~sure], columns[~sure]])]
    cubes, best = np.unique(_cubes(others, LONE_CELLS * cell), return_index=True)
    lone = ~np.isin(cubes, _cubes(thinned, LONE_CELLS * cell))
    return Obstacles(thinned, others[best[lone]])
