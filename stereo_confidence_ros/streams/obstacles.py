"""The cloud for costmaps, where one stray point is a phantom obstacle."""

import cv2
import numpy as np

from ..camera import StereoCamera

SPECKLE_PIXELS = 20
SUBPIXEL = 8
REJECTED = -1000


def _on_a_surface(disparity: np.ndarray) -> np.ndarray:
    """False for a pixel that floats between its neighbours, along the row or the column. NaN is no neighbour."""
    padded = cv2.copyMakeBorder(disparity, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    before, after, above, below = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
    along_row = np.fmin(np.abs(before - disparity), np.abs(after - disparity)) < 0.5
    return along_row & (np.fmin(np.abs(above - disparity), np.abs(below - disparity)) < 1)


def obstacle_points(depth: np.ndarray, camera: StereoCamera, cell: float) -> np.ndarray:
    """Nx3 measured points, at most one per cube of side `cell`, without speckles and flying edge pixels."""
    disparity = np.float32(camera.fx * camera.baseline) / depth
    levels = np.where(_on_a_surface(disparity), disparity * SUBPIXEL, REJECTED).astype(np.int16)
    cv2.filterSpeckles(levels, REJECTED, SPECKLE_PIXELS, SUBPIXEL)
    # Surfaces are at least two pixels wide by now, so every second row and column still meets each one.
    rows, columns = np.nonzero(levels[::2, ::2] != REJECTED)
    z = depth[2 * rows, 2 * columns]
    x, y = (
        (2 * columns - camera.cx).astype(np.float32) / camera.fx,
        (2 * rows - camera.cy).astype(np.float32) / camera.fy,
    )
    points = np.stack([x * z, y * z, z], 1)
    cubes = np.floor(points / np.float32(cell)).astype(np.int64)
    _, first = np.unique((cubes[:, 0] << 42) + (cubes[:, 1] << 21) + cubes[:, 2], return_index=True)
    return points[first]
