"""Flat objects that stereo is known to misplace, drawn in front of any pair, real or generated.

They are wires, bars, fences, tiles, shelves before a blank wall, and things that only one camera sees. Ordinary panels
and poles are among them, so that being drawn in is no reason for doubt.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from .batch import HOPELESS, Pairs, log_uniform

ENDLESS = 1e4
SHELF_SHARE = 0.2  # of the pairs that get obstacles

# From the left view's x and y to the distance inside an outline, in pixels. It is negative outside.
Outline = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class _Paint:
    level: float  # in grey levels
    contrast: float  # of its texture, likewise
    pattern: Outline | None = None  # where it has the second level
    second_level: float = 0.0


def _coverage(outline: Outline, x: Tensor, y: Tensor) -> Tensor:
    return (outline(x, y) + 0.5).clamp(0, 1)


def _box(centre: tuple[float, float], size: tuple[float, float], angle: float = 0, radius: float = 0) -> Outline:
    """`radius` rounds the corners."""

    def distance(x: Tensor, y: Tensor) -> Tensor:
        across, down = _turned(x - centre[0], y - centre[1], angle)
        beyond_width = across.abs() - size[0] / 2 + radius
        beyond_height = down.abs() - size[1] / 2 + radius
        if not radius:
            return -torch.maximum(beyond_width, beyond_height)
        return radius - torch.hypot(beyond_width.clamp(min=0), beyond_height.clamp(min=0))

    return distance


def _turned(x: Tensor, y: Tensor, angle: float) -> tuple[Tensor, Tensor]:
    if not angle:
        return x, y
    return x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)


def _stripes(position: Tensor, period: float, thickness: float) -> Tensor:
    return thickness / 2 - (position % period - period / 2).abs()


def _both(first: Outline, second: Outline) -> Outline:
    return lambda x, y: torch.minimum(first(x, y), second(x, y))


class _Canvas:
    """One pair, and the kinds of things that can be drawn on it."""

    def __init__(self, left: Tensor, right: Tensor, truth: Tensor, disparity_range: int, chance: random.Random) -> None:
        self.left = left.float()
        self.right = right.float()
        self.truth = truth
        self._range = disparity_range
        self._chance = chance
        self._height, self._width = truth.shape
        self._x = torch.arange(self._width, device=truth.device).float()[None]
        self._y = torch.arange(self._height, device=truth.device).float()[:, None]
        texture = self.left.mean(0).flip(0, 1)
        self._texture = ((texture - texture.mean()) / (texture.std() + 1))[None, None]

    def _happens(self, probability: float) -> bool:
        return self._chance.random() < probability

    def _spread(self, low: float, high: float) -> float:
        return log_uniform(self._chance, low, high)

    def _place(self) -> tuple[float, float]:
        return self._chance.uniform(0, self._width), self._chance.uniform(0, self._height)

    def _tilt(self, level_share: float) -> float:
        return 0.0 if self._happens(level_share) else self._chance.gauss(0, self._spread(0.003, 0.3))

    def _paint(self, dull_share: float) -> _Paint:
        level = self._chance.choice([self._chance.uniform(5, 250), self.left.mean().item() * self._spread(0.2, 1.8)])
        return _Paint(min(level, 250), self._spread(0.03, 2) if self._happens(dull_share) else self._spread(3, 60))

    def _shade(self, paint: _Paint, x: Tensor, y: Tensor, texels: float) -> Tensor:
        columns, rows = torch.broadcast_tensors(2 * texels * x / self._width - 1, 2 * texels * y / self._height - 1)
        grid = torch.stack([columns, rows], -1)[None]
        texture = grid_sample(self._texture, grid, padding_mode="reflection", align_corners=False)[0, 0]
        shade = paint.level + paint.contrast * texture
        if paint.pattern:
            shade += (paint.second_level - paint.level) * _coverage(paint.pattern, x, y)
        return shade.clamp(0, 255)

    def _in_front(self, outline: Outline) -> float:
        """A disparity that puts the outline before all that it hides, within the range if there is room."""
        hidden = self.truth.nan_to_num(0, 0) * (outline(self._x, self._y) > 0)
        lowest = hidden.max().item() + 2
        return self._chance.uniform(lowest, max(0.95 * self._range, lowest + 6))

    def _draw(self, outline: Outline, paint: _Paint, disparity: float, slant: float = 0.04) -> None:
        """The surface comes nearer from `disparity`, in a random direction, by up to `slant` per pixel."""
        slope_x, slope_y = (slant * self._chance.uniform(-1, 1) ** 3 * self._happens(0.6) for _ in range(2))
        at_origin = disparity + max(-slope_x, 0) * self._width + max(-slope_y, 0) * self._height
        at_left_edge = at_origin + slope_y * self._y
        texels = self._spread(0.5, 1.3)
        seen_by_right = (self._x + at_left_edge) / (1 - slope_x)
        for view, x in ((self.left, self._x), (self.right, seen_by_right)):
            view.lerp_(self._shade(paint, x, self._y, texels), _coverage(outline, x, self._y))
        self.truth = torch.where(outline(self._x, self._y) > 0, at_left_edge + slope_x * self._x, self.truth)

    def _lattice(self, periods: tuple[float, float], crossed_share: float) -> Outline:
        period = self._spread(*periods)
        period = round(period) if self._happens(0.4) else period
        thickness = max(period * self._spread(0.06, 0.6), 1.2)
        cross_period = period * self._chance.choice([1, self._spread(0.4, 4)]) if self._happens(crossed_share) else 0
        angle = self._chance.uniform(0, math.pi) if self._happens(0.12) else 0.3 * self._tilt(0.6)
        origin = self._place()

        def distance(x: Tensor, y: Tensor) -> Tensor:
            across, down = _turned(x - origin[0], y - origin[1], angle)
            bars = _stripes(across, period, thickness)
            if not cross_period:
                return bars
            return torch.maximum(bars, _stripes(down, cross_period, min(thickness, cross_period / 2)))

        return distance

    def _large_panel(self, whole_share: float) -> Outline:
        if self._happens(whole_share):
            return _box(self._place(), (ENDLESS, ENDLESS))
        return _box(self._place(), (self._spread(120, 800), self._spread(80, 500)), self._tilt(0.7))

    def wires(self) -> None:
        """Or bars. They run along the rows, exactly or nearly, and may sag."""
        thickness = self._spread(1.2, 6) if self._happens(0.55) else self._spread(5, 36)
        length = ENDLESS if self._happens(0.7) else self._spread(100, 600)
        count = self._chance.choice([1, 1, 1, 2, 3, 5])
        spacing = thickness + self._spread(10, 70)
        sag = self._spread(2e-5, 8e-4) if self._happens(0.2) else 0
        angle = self._tilt(0.45)
        centre = self._place()

        def outline(x: Tensor, y: Tensor) -> Tensor:
            across, down = _turned(x - centre[0], y - centre[1], angle)
            down = down + sag * across**2
            nearest_wire = (down / spacing).round().clamp(0, count - 1) * spacing
            return torch.minimum(thickness / 2 - (down - nearest_wire).abs(), length / 2 - across.abs())

        self._draw(outline, self._paint(0.85), self._in_front(outline), slant=0.02)

    def fence(self) -> None:
        outline = _both(self._lattice((8, 72), 0.3), self._large_panel(0.2))
        self._draw(outline, self._paint(0.85), self._in_front(outline), slant=0.03)

    def tiles(self) -> None:
        outline = self._large_panel(0.5)
        paint = self._paint(0.85)
        paint = replace(paint, pattern=self._lattice((8, 72), 0.7), second_level=self._chance.uniform(5, 250))
        self._draw(outline, paint, self._in_front(outline), slant=0.03)

    def _object(self, centre: tuple[float, float]) -> Outline:
        size = (self._spread(16, 260), self._spread(16, 400))
        return _box(centre, size, self._tilt(0.4), min(size) / 2 * self._chance.random() * self._happens(0.5))

    def panel(self) -> None:
        outline = self._object(self._place())
        self._draw(outline, self._paint(0.25), self._in_front(outline))

    def poles(self) -> None:
        """Unlike a fence's bars, each has its own look and depth."""
        for _ in range(self._chance.randint(1, 5)):
            outline = _box(self._place(), (self._spread(2, 14), self._spread(100, 600)), 0.3 * self._tilt(0.2))
            self._draw(outline, self._paint(0.4), self._in_front(outline), slant=0.01)

    def too_near(self) -> None:
        """Often at the left edge, where the right camera does not see it at all."""
        x, y = self._place()
        outline = self._object((0.25 * x if self._happens(0.5) else x, y))
        disparity = max(self._range * self._spread(0.9, 3.5), self._in_front(outline))
        self._draw(outline, self._paint(0.7), disparity)

    def right_view_covered(self) -> None:
        """The left view's truth stays, but it cannot be measured there."""
        outline = _box(self._place(), (self._spread(60, 1500), self._spread(30, 200)), self._tilt(0.2), 12)
        self.right.lerp_(self._shade(self._paint(0.8), self._x, self._y, 1), _coverage(outline, self._x, self._y))

    def black_borders(self) -> None:
        """Such as rectification leaves where it has no image."""
        bend = self._chance.uniform(-0.3, 0.3)
        reach = self._chance.uniform(0.75, 1.05) + max(bend, 0) / 2
        across = 2 * self._x / self._width - 1
        down = 2 * self._y / self._height - 1
        for view in (self.left, self.right):
            shifted = across + self._chance.uniform(-0.15, 0.15)
            outside = (down.abs() + bend * shifted**2 > reach) | (shifted.abs() + bend * down**2 / 2 > reach + 0.1)
            view.masked_fill_(outside, 0)
            if view is self.left:
                self.truth = self.truth.masked_fill(outside, HOPELESS)

    def shelves(self) -> None:
        """A blank wall, seen through shelves or between objects, whose depth tempts a matcher to fill the gaps."""
        wall = self._range * self._chance.uniform(0.03, 0.6)
        paint = _Paint(self._chance.uniform(60, 240), self._spread(0.05, 2.5))
        self._draw(self._large_panel(1), paint, wall, slant=0.04)
        front = self.truth.max().item() + self._spread(2, 0.35 * self._range)
        if self._happens(0.7):
            self._draw(_both(self._boards(), self._large_panel(0.5)), self._paint(0.4), front, slant=0.01)
        for step in range(self._chance.randint(2, 7)):
            outline = _box(self._place(), (self._spread(10, 110), self._spread(20, 160)), self._tilt(0.5), 4)
            self._draw(outline, self._paint(0.25), front + step * self._chance.uniform(0.5, 2), slant=0.01)

    def _boards(self) -> Outline:
        spacing = (self._spread(50, 260), self._spread(35, 130))
        thickness = self._spread(3, 18)
        angle = 0.4 * self._tilt(0.2)
        origin = self._place()

        def distance(x: Tensor, y: Tensor) -> Tensor:
            across, down = _turned(x - origin[0], y - origin[1], angle)
            return torch.maximum(_stripes(across, spacing[0], thickness), _stripes(down, spacing[1], thickness))

        return distance


# How often each is drawn.
_KINDS = {
    _Canvas.wires: 6.0,
    _Canvas.fence: 5.0,
    _Canvas.tiles: 1.0,
    _Canvas.too_near: 4.0,
    _Canvas.panel: 2.0,
    _Canvas.poles: 4.0,
    _Canvas.right_view_covered: 1.0,
    _Canvas.black_borders: 0.5,
}


def add_obstacles(chance: random.Random, pairs: Pairs, share: float, disparity_range: int) -> Pairs:
    """Draws shelves, or one or two other obstacles, on about `share` of the pairs."""
    left, right, truth = (part.clone() for part in pairs)
    for number in range(len(truth)):
        if chance.random() >= share:
            continue
        canvas = _Canvas(left[number], right[number], truth[number], disparity_range, chance)
        if chance.random() < SHELF_SHARE:
            canvas.shelves()
        else:
            for draw in chance.choices(list(_KINDS), list(_KINDS.values()), k=chance.randint(1, 2)):
                draw(canvas)
        left[number] = canvas.left.round()
        right[number] = canvas.right.round()
        truth[number] = canvas.truth
    return Pairs(left, right, truth)
