"""The inputs of the real-time LAF-Net: a match summarised over cells of 4x4 pixels.

Disparities enter only as differences, so the network cannot learn the depths of its training scenes.
"""

from typing import NamedTuple

from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import CuePlanes, FloatMaps, FloatPlanes, Images
from ...kernels.simd.pixels import beside, column_numbers, finer, read, write
from ...kernels.simd.stage import NarrowStage, Stage, clamped, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled, maximum, minimum, where
from ...matching import Match
from ..cost_cues import cost_cues
from ..planes import write_channels

CELL = 4
COST_CHANNELS = 10
DISPARITY_CHANNELS = 14
IMAGE_CHANNELS = 6
# Planes of `Cells.summary`.
DISPARITY, HALF_SIZE_DISPARITY, BRIGHTNESS = range(3)
ALTERNATIVE = HALF_SIZE_DISPARITY  # the correction takes any second opinion in this plane
CLARITY = 4  # the cost channel that says how clear the cell's clearest match is
HALF_SIZE_COST, HALF_SIZE_MARGIN = 5, 6  # those with the means of the half-size match


class Cells(NamedTuple):
    """All but the summary are inputs of the network."""

    summary: FloatPlanes
    cost: FloatPlanes
    shape: FloatPlanes  # of the disparity
    texture: FloatPlanes


class MatchArrays(NamedTuple):
    """A `Match` in the form that stages take."""

    left: Images
    right: Images
    cues: CuePlanes
    disparity: FloatMaps
    min_disparity: int
    disparity_range: int


def arrays_of(match: Match | None) -> MatchArrays:
    assert match is not None, "match with Needs(halved=True)"
    return MatchArrays(
        match.image, match.right, match.cues, match.disparity, match.min_disparity, match.disparity_range
    )


@inlined
def _pool_match(match: MatchArrays, n: int, top: int, x: Lanes, size: int) -> tuple[tuple[Lanes, ...], ...]:
    """Figures of the disparities, and of the costs.

    The cell's disparity is the mean of the pixels that agree with its clearest one.
    """
    zero = filled(column_numbers(x), 0)
    cost = margin = sharpness = disagreement = seed = zero
    clearest = highest = zero - 9999
    lowest = zero + 9999
    for y in range(top, top + size):
        for across in range(size):
            column = beside(x, across)
            own_cost, own_margin, own_sharpness, own_disagreement = cost_cues(match.cues, n, y, column)
            disparity = read(match.disparity, (n, y), column)
            clarity = own_margin - magnitude(own_disagreement)
            seed = where(clarity > clearest, disparity, seed)
            clearest = maximum(clarity, clearest)
            lowest = minimum(lowest, disparity)
            highest = maximum(highest, disparity)
            cost += own_cost
            margin += own_margin
            sharpness += own_sharpness
            disagreement += magnitude(own_disagreement)
    total = support = zero
    for y in range(top, top + size):
        for across in range(size):
            offset = read(match.disparity, (n, y), beside(x, across)) - seed
            agrees = magnitude(offset) < 2.01
            total += where(agrees, offset, 0)
            support += where(agrees, 1, 0)
    share = 1 / (size * size)
    of_disparities = (seed + total / support, support * share, lowest, highest)
    return of_disparities, (cost * share, margin * share, sharpness * share, disagreement * share, clearest)


@NarrowStage
def _pool_matches(_worker: int, n: int, y: int, x: Lanes, full: MatchArrays, half: MatchArrays, cells: Cells) -> None:
    of_disparities, costs = _pool_match(full, n, 4 * y, finer(x, 4), 4)
    of_half_size, half_size_costs = _pool_match(half, n, 2 * y, finer(x, 2), 2)
    write_channels(cells.cost, n, 0, y, x, costs + half_size_costs)
    disparity, support, lowest, highest = of_disparities
    half_size_disparity = 2 * of_half_size[0]
    write(cells.summary, (n, DISPARITY, y), x, disparity)
    write(cells.summary, (n, HALF_SIZE_DISPARITY, y), x, half_size_disparity)
    matched = CELL * column_numbers(x) - disparity
    max_disparity = full.min_disparity + full.disparity_range - 1
    features = (
        support,
        softsign(disparity - lowest, 2),
        softsign(highest - disparity, 2),
        softsign(magnitude(half_size_disparity - disparity), 2),
        clamped(1 - (disparity - full.min_disparity) / 2, 0, 1),  # at an end of the range, the truth may lie beyond it
        clamped(1 - (max_disparity - disparity) / 2, 0, 1),
        clamped(1 - minimum(matched, full.left.shape[2] - matched) / 8, 0, 2),  # at or beyond the right image's edge
    )
    write_channels(cells.shape, n, 0, y, x, features)


@NarrowStage
def _pool_image(_worker: int, n: int, y: int, x: Lanes, image: Images, cells: Cells) -> None:
    total = across = down = highest = filled(column_numbers(x), 0)
    lowest = total + 255
    for row in range(CELL * y, CELL * y + CELL):
        value = read(image, (n, row), finer(x, 4))
        for offset in range(CELL):
            following = read(image, (n, row), beside(finer(x, 4), offset + 1))
            across += magnitude(following - value)
            down += magnitude(read(image, (n, row + 1), beside(finer(x, 4), offset)) - value)
            total += value
            lowest = minimum(lowest, value)
            highest = maximum(highest, value)
            value = following
    write(cells.summary, (n, BRIGHTNESS, y), x, total / CELL**2)
    features = (total / (255 * CELL**2), softsign(across, 64), softsign(down, 64), softsign(highest - lowest, 16))
    write_channels(cells.texture, n, 0, y, x, features)


@inlined
def steps_around(summary: FloatPlanes, n: int, plane: int, y: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """How far the cells to the left, to the right, above and below exceed this one."""
    own = read(summary, (n, plane, y), x)
    return (
        read(summary, (n, plane, y), beside(x, -1)) - own,
        read(summary, (n, plane, y), beside(x, 1)) - own,
        read(summary, (n, plane, y - 1), x) - own,
        read(summary, (n, plane, y + 1), x) - own,
    )


@Stage
def _compare_cells(_worker: int, n: int, y: int, x: Lanes, cells: Cells) -> None:
    left, right, above, below = steps_around(cells.summary, n, DISPARITY, y, x)
    half_left, half_right, half_above, half_below = steps_around(cells.summary, n, HALF_SIZE_DISPARITY, y, x)
    features = (
        softsign(right, 1),
        softsign(below, 1),
        softsign(right, 8),
        softsign(below, 8),
        softsign(magnitude(left + right), 2),
        softsign(magnitude(above + below), 2),
        softsign(magnitude(half_left + half_right) + magnitude(half_above + half_below), 4),
    )
    write_channels(cells.shape, n, DISPARITY_CHANNELS - len(features), y, x, features)
    _, brighter_right, _, brighter_below = steps_around(cells.summary, n, BRIGHTNESS, y, x)
    edges = (softsign(magnitude(brighter_right), 8), softsign(magnitude(brighter_below), 8))
    write_channels(cells.texture, n, IMAGE_CHANNELS - len(edges), y, x, edges)


def describe_cells(match: Match, cost_channels: int, shape_channels: int, image_channels: int) -> Cells:
    """Channels beyond COST_CHANNELS, DISPARITY_CHANNELS and IMAGE_CHANNELS are left for the caller to fill."""
    batch, height, width = match.disparity.shape
    size = (-(-height // CELL), -(-width // CELL))
    channels = (BRIGHTNESS + 1, cost_channels, shape_channels, image_channels)
    cells = Cells(*(match.disparity.new_empty(batch, count, *size) for count in channels))
    _pool_matches(cells.summary, arrays_of(match), arrays_of(match.halved), cells)
    _pool_image(cells.summary, match.image, cells)
    _compare_cells(cells.summary, cells)
    return cells
