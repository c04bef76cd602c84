"""Does the right view show what a cell shows, at the cell's disparity?

The census ignores brightness, and SGM carries the background across a dull object. So an object that only one camera
sees gets a smooth and wrong disparity. Comparing the half-size views directly exposes it.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatMaps, FloatPlanes, Images
from ...kernels.simd.pixels import beside, finer, read
from ...kernels.simd.stage import Stage, clamped, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled, maximum
from ...matching import Match
from ..means import plane_means
from ..planes import read_matched, write_channels
from .cells import CLARITY, DISPARITY, Cells

CHANNELS = 6
BRIGHTNESS_GAP = 1  # one of them
# Planes for a least-squares shift of the disparity (Lucas and Kanade), which is the mean PULL over the mean EVIDENCE.
SHIFT_TERMS = 3
PULL, EVIDENCE, MISFIT = range(SHIFT_TERMS)
EXPOSURE_ROW_STEP = 4  # in cells


class Views(NamedTuple):
    """At half size."""

    left: Images
    right: Images
    exposures: FloatMaps  # Nx2x1: how bright each view is where they clearly match


@Stage
def _sample_exposures(
    _worker: int, n: int, sample: int, x: Lanes, left: Images, right: Images, cells: Cells, out: FloatPlanes
) -> None:
    y = EXPOSURE_ROW_STEP * sample
    own = read(left, (n, 2 * y), finer(x, 2))
    matched = read_matched(right, n, 2 * y, finer(x, 2), read(cells.summary, (n, DISPARITY, y), x) / 2)
    clarity = maximum(read(cells.cost, (n, CLARITY, y), x), 0.01)
    weight = clarity * clarity / (own + matched + 8)
    write_channels(out, n, 0, sample, x, (weight * own, weight * matched))


def views_of(match: Match, cells: Cells) -> Views:
    assert match.halved is not None
    batch, _, height, width = cells.summary.shape
    samples = cells.summary.new_empty(batch, 2, -(-height // EXPOSURE_ROW_STEP), width)
    _sample_exposures(samples, match.halved.image, match.halved.right, cells, samples)
    return Views(match.halved.image, match.halved.right, plane_means(samples))


@inlined
def _column(views: Views, n: int, y: int, x: Lanes, disparity: Lanes, gain: Lanes) -> tuple[Lanes, ...]:
    """The sum of two rows in the left view and in the right one, and then their differences."""
    upper = read(views.left, (n, y), x)
    lower = read(views.left, (n, y + 1), x)
    matched_upper = gain * read_matched(views.right, n, y, x, disparity)
    matched_lower = gain * read_matched(views.right, n, y + 1, x, disparity)
    return upper + lower, matched_upper + matched_lower, upper - lower, matched_upper - matched_lower


@inlined
def _shift_terms(slopes: tuple[Lanes, ...], gaps: tuple[Lanes, ...]) -> tuple[Lanes, Lanes, Lanes]:
    """From three slopes of the brightness, and by how much the right view is brighter at each.

    A constant gap is a difference in light. Every textured cell counts about the same, so that no edge rules a window.
    """
    mean_slope = (slopes[0] + slopes[1] + slopes[2]) / 3
    mean_gap = (gaps[0] + gaps[1] + gaps[2]) / 3
    pull = evidence = misfit = filled(mean_gap, 0)
    for step in range(3):
        slope = slopes[step] - mean_slope
        gap = gaps[step] - mean_gap
        pull += slope * gap
        evidence += slope * slope
        misfit += gap * gap
    weight = 1 / (evidence + misfit + 4)
    return weight * pull, weight * evidence, weight * misfit


@Stage
def _compare_views(
    _worker: int, n: int, y: int, x: Lanes, views: Views, disparities: FloatPlanes, first: int, out: FloatPlanes,
    shift_terms: FloatPlanes,
) -> None:  # fmt: skip
    disparity = read(disparities, (n, DISPARITY, y), x) / 2
    tiny = np.float32(1e-7)
    gain = clamped(filled(disparity, (views.exposures[n, 0, 0] + tiny) / (views.exposures[n, 1, 0] + tiny)), 0.25, 4)
    # Columns 1 and 2 lie within the cell.
    left0, right0, _, _ = _column(views, n, 2 * y, beside(finer(x, 2), -1), disparity, gain)
    left1, right1, left_rise1, right_rise1 = _column(views, n, 2 * y, finer(x, 2), disparity, gain)
    left2, right2, left_rise2, right_rise2 = _column(views, n, 2 * y, beside(finer(x, 2), 1), disparity, gain)
    left3, right3, _, _ = _column(views, n, 2 * y, beside(finer(x, 2), 2), disparity, gain)
    left_steps = (left1 - left0, left2 - left1, left3 - left2)
    right_steps = (right1 - right0, right2 - right1, right3 - right2)
    left_texture = right_texture = misfit = filled(disparity, 0)
    for step in range(3):
        left_texture += magnitude(left_steps[step])
        right_texture += magnitude(right_steps[step])
        misfit += magnitude(left_steps[step] - right_steps[step])
    left_level = left1 + left2
    right_level = right1 + right2
    vertical_texture = magnitude(left_rise1) + magnitude(right_rise1) + magnitude(left_rise2) + magnitude(right_rise2)
    vertical_misfit = magnitude(left_rise1 - right_rise1) + magnitude(left_rise2 - right_rise2)
    brighter = softsign((right_level - left_level) / (right_level + left_level + 64), 0.06)
    texture = left_texture + right_texture + 12
    features = (
        brighter,
        magnitude(brighter),
        2 * (right_texture - left_texture) / texture,
        2 * misfit / texture,
        2 * vertical_misfit / (vertical_texture + 6),
        softsign(right_texture, 32),
    )
    write_channels(out, n, first, y, x, features)
    if len(shift_terms):
        slopes = (  # per pixel of the full size
            (left_steps[0] + right_steps[0]) / 4,
            (left_steps[1] + right_steps[1]) / 4,
            (left_steps[2] + right_steps[2]) / 4,
        )
        gaps = (
            (right0 + right1 - left0 - left1) / 2,
            (right_level - left_level) / 2,
            (right2 + right3 - left2 - left3) / 2,
        )
        write_channels(shift_terms, n, 0, y, x, _shift_terms(slopes, gaps))


def write_agreement(views: Views, disparities: Tensor, out: Tensor, first: int) -> None:
    """Fills CHANNELS channels of `out` from `first` on, for the cell disparities in the first plane."""
    _compare_views(out, views, disparities, first, out, out[:0])


def agreement_at(views: Views, disparities: Tensor) -> tuple[Tensor, Tensor]:
    """The CHANNELS alone, and the SHIFT_TERMS."""
    batch, _, height, width = disparities.shape
    cues = disparities.new_empty(batch, CHANNELS, height, width)
    shift_terms = disparities.new_empty(batch, SHIFT_TERMS, height, width)
    _compare_views(cues, views, disparities, 0, cues, shift_terms)
    return cues, shift_terms
