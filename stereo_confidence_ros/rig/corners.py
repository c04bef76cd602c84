"""Corners of the left view and their matches in the right view. They show how the two views really line up."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from .matrices import inverse_of, product, transformed
from .patches import HEIGHT, WIDTH, choose_patches, find_patches

CENTRE = np.array([WIDTH - 1, HEIGHT - 1]) / 2  # of a patch, from its top left pixel
SEARCH_MARGIN = 16  # disparities beyond both ends of the range, where a yaw moves the matches
WIDE_CORNERS = 96
WIDE_REACH = 14  # rows up and down, in a view of at most WIDE_WIDTH columns
WIDE_WIDTH = 640
UNEQUAL_SHARPNESS = 1.25
BLUR_STEP = 1.2  # pixels
MAX_BLUR_STEPS = 8


def _sharpness(view: np.ndarray) -> float:
    """The contrast between near pixels over that between farther ones. It does not depend on the exposure."""
    rows = view[::8].astype(np.int16)
    near, far = (np.abs(rows[:, distance:] - rows[:, :-distance]).mean() for distance in (2, 8))
    return float(near / (far + 1e-6))


def _as_soft_as(view: np.ndarray, sharpness: float) -> np.ndarray:
    for _ in range(MAX_BLUR_STEPS):
        view = cv2.GaussianBlur(view, (0, 0), BLUR_STEP)
        if _sharpness(view) < 1.05 * sharpness:
            break
    return view


@dataclass(frozen=True)
class Corners:
    """All arrays have one value per corner, in pixels."""

    in_left_view: np.ndarray  # 2xK: x and y
    in_right_view: np.ndarray
    deviation: np.ndarray  # the standard deviation that image noise gives to `vertical`

    def __len__(self) -> int:
        return len(self.deviation)

    def __getitem__(self, chosen: np.ndarray) -> "Corners":
        return Corners(self.in_left_view[:, chosen], self.in_right_view[:, chosen], self.deviation[chosen])

    @property
    def x(self) -> np.ndarray:
        return self.in_left_view[0]

    @property
    def y(self) -> np.ndarray:
        return self.in_left_view[1]

    @property
    def disparity(self) -> np.ndarray:
        """x_left - x_right"""
        return self.x - self.in_right_view[0]

    @property
    def vertical(self) -> np.ndarray:
        """y_right - y_left"""
        return self.in_right_view[1] - self.y

    @property
    def matched(self) -> np.ndarray:
        return ~np.isnan(self.deviation)

    @property
    def positions(self) -> np.ndarray:
        """Kx2: the top left pixels of their patches."""
        return (self.in_left_view.T - CENTRE).astype(np.int64, order="C")

    def aligned_disparity(self, homography: np.ndarray) -> np.ndarray:
        return self.x - transformed(inverse_of(homography), self.in_right_view)[0]


@dataclass(frozen=True)
class ViewPair:
    """Two grey views, and the disparities to search in them.

    `applied` is the homography of a correction that the right view has had already. Corners are always given as they
    would be without it.
    """

    left: np.ndarray
    right: np.ndarray
    search: range
    applied: np.ndarray = field(default_factory=lambda: np.eye(3))

    def equally_sharp(self) -> "ViewPair":
        """A sharp patch finds a biased match in a soft view, as behind a dirty lens. So the sharper view is blurred."""
        left = _sharpness(self.left)
        right = _sharpness(self.right)
        if left > UNEQUAL_SHARPNESS * right:
            return replace(self, left=_as_soft_as(self.left, right))
        if right > UNEQUAL_SHARPNESS * left:
            return replace(self, right=_as_soft_as(self.right, left))
        return self

    def match(self, positions: np.ndarray, homography: np.ndarray, reach: int) -> Corners:
        """Looks for left patches along the rows that a drift's homography predicts, and `reach` rows up and down.

        A corner without a clear match is NaN in the right view.
        """
        points = (positions + CENTRE).T
        middle = points - [[(self.search.start + self.search.stop) / 2], [0]]
        expected = transformed(product(inverse_of(self.applied), homography), middle).T - CENTRE
        half = len(self.search) / 2 + SEARCH_MARGIN
        windows = np.rint(expected[:, (0, 0, 1, 1)] + (-half, half, -reach, reach)).astype(np.int64, order="C")
        matches = find_patches(self.left, self.right, positions, windows)
        return Corners(points, transformed(self.applied, (matches[:, :2] + CENTRE).T), matches[:, 2])

    def track(self, numbers: range, homography: np.ndarray, reach: int) -> Corners:
        """Like `match`, for a part of an endless sequence of corners. It returns only those with a clear match."""
        corners = self.match(choose_patches(self.left, numbers.start, len(numbers)), homography, reach)
        return corners[corners.matched]


def match_corners(left: np.ndarray, right: np.ndarray) -> Corners:
    """The wide search, for any grey views: along the whole row in both directions, and some way up and down.

    It returns only the corners with a clear match.
    """
    factor = max(min(-(-left.shape[1] // WIDE_WIDTH), left.shape[0] // (4 * HEIGHT)), 1)
    left, right = (cv2.resize(view, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA) for view in (left, right))
    whole_row = range(-left.shape[1], left.shape[1])
    found = ViewPair(left, right, whole_row).track(range(WIDE_CORNERS), np.eye(3), WIDE_REACH)
    shift = (factor - 1) / 2
    return Corners(factor * found.in_left_view + shift, factor * found.in_right_view + shift, factor * found.deviation)
