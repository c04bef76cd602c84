"""The clouds for costmaps, where one stray point is a phantom obstacle and one missing object a collision."""

import math
from functools import cached_property

import numpy as np

from ..camera import StereoCamera
from ..files.images import downsample_view, grey
from ..frame import WIDE_RANGE_STEP, Frame
from ..settings import Settings
from .cubes import Maps, Projection, Table, cube_numbers, near_any, occupied_cubes
from .lone_matches import Evidence, Matches, Search, best_of_each_cube, lone_matches, supported
from .sure_points import sure_points

CLOUD_OUTPUTS = ("disparity", "confidence", "rejection", "uncorrected", "wide_range", "aligned_right")
SURE = (0.8, 0.95)  # the least confidence of a trusted point, from a loose budget to the usual one
SURE_BUDGETS = 2.5
LONE_CELLS = 4  # the side of a cube that gets a doubtful point if it has no trusted one
SURPRISE = 1.15  # a point this many times nearer than almost all trusted ones needs strong evidence
USUAL = Evidence(agreement=0.25, matches=2)
STRONG = Evidence(agreement=0.6, matches=2, coverage=0.04)
BEYOND_RANGE = Evidence(agreement=0.8, matches=10)  # for the strong evidence of the small match
ROW_STEP = 2  # the windows of neighbouring rows are nearly the same


class Obstacles:
    """One frame's Kx3 points, at most one per cube of side `cell`. The frame has `CLOUD_OUTPUTS`."""

    def __init__(self, frame: Frame, left: np.ndarray, camera: StereoCamera, settings: Settings, cell: float) -> None:
        self._frame = frame
        self._left = left
        self._camera = camera
        self._settings = settings
        self._cell = cell
        self.lone_side = LONE_CELLS * cell
        values = (camera.fx, camera.fy, camera.cx, camera.cy, camera.focal_baseline, camera.disparity_offset)
        self._projection = Projection(*map(float, values))
        self._maps = Maps(frame.disparity, frame.confidence, frame.uncorrected, frame.rejection)
        sure = float(np.clip(1 - SURE_BUDGETS * settings.error_budget, *SURE))
        self.sure = sure_points(self._maps, self._projection, sure, cell)
        # Rays may be traced to these, because both cameras saw them.
        self.trusted = self.sure[self.sure[:, 2] >= settings.min_depth] if settings.min_depth else self.sure

    @cached_property
    def _farthest_doubtful(self) -> float:
        """Where one pixel of disparity spans two lone cubes, every point would be alone in its own."""
        limit = math.sqrt(2 * self.lone_side * self._camera.focal_baseline)
        return min(
            limit, self._camera.focal_baseline / self._settings.error_tolerance, self._settings.max_depth or limit
        )

    @cached_property
    def occupied(self) -> Table:
        """The lone cubes that have a sure point."""
        return occupied_cubes(self.sure, self.lone_side, self._farthest_doubtful + self.lone_side)

    def _searches(self) -> list[tuple[Search, Evidence]]:
        """Each with the evidence that its surprising matches need."""
        frame = self._frame
        settings = self._settings
        left = np.ascontiguousarray(grey(self._left))
        step = settings.downscale
        within_range = np.ascontiguousarray(frame.uncorrected[::step, ::step])
        farthest = float(self._camera.disparity_at(self._farthest_doubtful))
        views = _downsampled(left, frame.aligned_right, step)
        searches = [(Search(*views, within_range, step, ROW_STEP, 1.0, farthest), STRONG)]

        step = WIDE_RANGE_STEP * settings.downscale
        end = max(settings.min_disparity + settings.disparity_range - 1.0, farthest)
        if (frame.wide_range > end / step).any():
            views = _downsampled(left, frame.aligned_right, step)
            searches.append((Search(*views, frame.wide_range, step, 1, float(step), end), BEYOND_RANGE))
        return searches

    @cached_property
    def doubtful(self) -> np.ndarray:
        """The best match of each lone cube that has no sure point, if both views agree on it."""
        kept = self._frame.disparity[::8, ::8][self._frame.confidence[::8, ::8] >= self._frame.threshold]
        rank = int(0.995 * kept.size)
        usual_depth = self._camera.depth_at(np.partition(kept, rank)[rank]) / SURPRISE if kept.size else math.inf
        usual = USUAL._replace(nearest=float(usual_depth))
        found = []
        for search, strong in self._searches():
            matches = lone_matches(search, self._maps, self._projection, self.occupied, self.lone_side)
            cells = cube_numbers(matches.points, self._cell)
            per_face = self._camera.fx * self._camera.fy * self._cell**2 / (search.step**2 * search.row_step)
            is_usual, is_strong = (supported(matches, cells, each, per_face) for each in (usual, strong))
            chosen = np.flatnonzero(is_usual | is_strong)
            found.append([part.take(chosen, 0) for part in matches])
        matches = Matches(*map(np.concatenate, zip(*found, strict=True)))
        return best_of_each_cube(matches, cube_numbers(matches.points, self.lone_side))

    def marked(self, doubtful: np.ndarray) -> np.ndarray:
        """The sure points and these doubtful ones. What is nearer than min_depth is marked at min_depth."""
        points = np.vstack([self.sure, doubtful])
        if self._settings.min_depth:
            points *= np.maximum(self._settings.min_depth / points[:, 2:], 1)
        return points


def _downsampled(left: np.ndarray, right: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    return (left, right) if step == 1 else (downsample_view(left, step), downsample_view(right, step))


class Marker:
    """Lets the doubtful points of one stream mark only if the frame before had a point near them."""

    def __init__(self) -> None:
        self._earlier: tuple[Table, Table] | None = None

    def __call__(self, obstacles: Obstacles) -> np.ndarray:
        doubtful = obstacles.doubtful
        side = obstacles.lone_side
        earlier = self._earlier
        self._earlier = (occupied_cubes(doubtful, side, math.inf), obstacles.occupied)
        # The neighbouring cubes count too, because the rig moves.
        return obstacles.marked(doubtful[near_any(doubtful, side, earlier)] if earlier else doubtful[:0])


def warm_up_clouds() -> None:
    """Compiles or loads the loops, so that the first cloud does not wait for them."""
    view = np.zeros((16, 16), np.uint8)
    ones = np.ones(view.shape, np.float32)
    frame = Frame(1, 1, 0, ones, ones, rejection=view, uncorrected=ones, wide_range=ones - 1, aligned_right=view)
    camera = StereoCamera(16, 16, fx=16, fy=16, cx=8, cy=8, baseline=0.1)
    marker = Marker()
    for _ in range(2):
        marker(Obstacles(frame, view, camera, Settings(), cell=0.05))
