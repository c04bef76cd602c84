"""The clouds for costmaps, where one stray point is a phantom obstacle and one missing object a collision."""

from functools import cached_property

import cv2
import numpy as np

from ..camera import StereoCamera, working_range
from ..frame import Frame, Rejection
from ..settings import Settings

OUTPUTS = ("disparity", "confidence", "rejection", "uncorrected")  # of the frame
SPECKLE_PIXELS, UNCORRECTED_SPECKLE_PIXELS = 20, 5
SUBPIXEL = 8
REJECTED = -1000
LONE_CELLS = 4  # the side of a cube that gets its best point if it has no trusted one
SURE = 0.9  # a confidence below which the matcher's own answer counts, even if it is no nearer


def _on_a_surface(disparity: np.ndarray) -> np.ndarray:
    """False for a pixel that floats between its neighbours, along the row or the column. NaN is no neighbour."""
    padded = cv2.copyMakeBorder(disparity, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    before, after, above, below = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
    along_row = np.fmin(np.abs(before - disparity), np.abs(after - disparity)) < 0.5
    return along_row & (np.fmin(np.abs(above - disparity), np.abs(below - disparity)) < 1)


def _cubes(points: np.ndarray, side: float) -> np.ndarray:
    corners = np.floor(points / np.float32(side)).astype(np.int64)
    return (corners[:, 0] << 42) + (corners[:, 1] << 21) + corners[:, 2]


def _patches(disparity: np.ndarray, taken: np.ndarray, speckle_pixels: int) -> np.ndarray:
    """Those of the taken pixels that belong to a larger patch of even disparity."""
    levels = np.where(taken, disparity * SUBPIXEL, REJECTED).astype(np.int16)
    cv2.filterSpeckles(levels, REJECTED, speckle_pixels, SUBPIXEL)
    return levels != REJECTED


def _first_of_each(cubes: np.ndarray) -> np.ndarray:
    """Indices. Neighbouring pixels mostly share a cube, and dropping those first spares most of the sorting."""
    changes = np.flatnonzero(np.diff(cubes, prepend=cubes[:1] - 1))
    return changes[np.unique(cubes[changes], return_index=True)[1]]


class Obstacles:
    """Nx3 measured points, at most one per cube of side `cell`, without speckles and flying edge pixels."""

    def __init__(self, frame: Frame, camera: StereoCamera, settings: Settings, cell: float) -> None:
        self._frame, self._camera, self._settings, self._cell = frame, camera, settings, cell
        self._offset, self._scale = np.float32(camera.disparity_offset), np.float32(camera.fx * camera.baseline)
        shifted, trusted = frame.disparity - self._offset, frame.rejection == int(Rejection.NONE)
        likely = (frame.rejection == int(Rejection.UNCERTAIN)) & (frame.confidence >= settings.min_confidence)
        shifted[~(trusted | (likely & self._in_range(shifted)))] = np.nan
        # Surfaces are at least two pixels wide by now, so every second row and column still meets each one.
        found, every_second = _patches(shifted, _on_a_surface(shifted), SPECKLE_PIXELS)[::2, ::2], np.s_[::2, ::2]
        points = self._points(shifted[every_second], found & trusted[every_second], 2)
        self.trusted = points[_first_of_each(_cubes(points, cell))]
        self._doubtful = shifted[every_second], found & ~trusted[every_second]

    def _in_range(self, shifted: np.ndarray) -> np.ndarray:
        nearest, farthest = working_range(self._camera, self._settings)
        return (shifted > self._scale / farthest) & (shifted <= self._scale / nearest)

    def _points(self, shifted: np.ndarray, taken: np.ndarray, step: int) -> np.ndarray:
        camera, (rows, columns) = self._camera, np.divmod(np.flatnonzero(taken).astype(np.int32), taken.shape[1])
        z = self._scale / shifted[taken]
        x, y = (step * columns - camera.cx) / camera.fx, (step * rows - camera.cy) / camera.fy
        return np.stack([x * z, y * z, z], 1).astype(np.float32)

    @cached_property
    def likely(self) -> np.ndarray:
        """Of objects that the error budget would lose altogether, or that the network took for an error."""
        frame, (shifted, doubtful), side = self._frame, self._doubtful, LONE_CELLS * self._cell
        # Where one pixel of disparity spans two cubes, every point would be alone in its own.
        least = np.sqrt(self._scale / (2 * side))
        doubtful = doubtful & (shifted > least)
        by_confidence = self._points(shifted, doubtful, 2)[np.argsort(-frame.confidence[::2, ::2][doubtful])]
        own = frame.uncorrected - self._offset
        disputed = (frame.uncorrected > frame.disparity + self._settings.error_tolerance) | (frame.confidence < SURE)
        disputed &= self._in_range(own) & (own > least)
        disputed &= (frame.rejection != int(Rejection.MASKED)) & (frame.rejection != int(Rejection.BLIND))
        patches = _patches(own, disputed, UNCORRECTED_SPECKLE_PIXELS * self._settings.downscale**2)
        points = np.vstack([by_confidence, self._points(own, patches, 1)])
        points = points[_first_of_each(_cubes(points, side))]
        near = self.trusted[self.trusted[:, 2] < self._scale / least + side]
        return points[~np.isin(_cubes(points, side), _cubes(near, side))]

    def marked(self) -> np.ndarray:
        return np.vstack([self.trusted, self.likely])
