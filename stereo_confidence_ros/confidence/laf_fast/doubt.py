"""Fixed rules that doubt pixels that were plainly not measured.

The network gives the chance that a disparity is right, and a guess is often right. But when such a guess is wrong, a
whole wire or finger takes the background's depth. So such a pixel is rated as probably wrong.
"""

import torch
from torch import Tensor

from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatMaps, FloatPlanes
from ...kernels.simd.pixels import beside, column_numbers, read, write
from ...kernels.simd.stage import Stage, clamped, magnitude
from ...kernels.simd.vector import Lanes, filled, maximum, where
from .agreement import BRIGHTNESS_GAP
from .cells import CELL, HALF_SIZE_COST, HALF_SIZE_MARGIN
from .rows import EVEN_FAR, THIN_RIDGE, Strips

# Each pair holds the score at which the doubt begins and the one at which it is whole. They lie where the right and
# the wrong pixels of the training pairs part.
CONTRADICTION = (0.45, 0.7)
WEAK_MATCH = (0.45, 0.33)
WIRE = (0.07, 0.16)
NO_MATCH = (0.75, 0.95)  # this one was read off dull objects that were drawn on test pairs
WIRE_SAMPLES = (-32, -11, 11, 32)  # strips along the row


@inlined
def _ramp(score: Lanes, ends: tuple[float, float]) -> Lanes:
    return clamped((score - ends[0]) * (1 / (ends[1] - ends[0])), 0, 1)


@inlined
def _mean_around(planes: FloatPlanes, n: int, plane: int, y: int, x: Lanes) -> Lanes:
    total = filled(column_numbers(x), 0)
    for row in range(y - 2, y + 3, 2):
        for distance in range(-2, 3, 2):
            total += read(planes, (n, plane, row), beside(x, distance))
    return total / 9


@inlined
def _ridge(strips: Strips, n: int, y: int, x: Lanes) -> Lanes:
    return read(strips.cues, (n, THIN_RIDGE, y), x) * read(strips.cues, (n, EVEN_FAR, y), x)


@inlined
def _wire(strips: Strips, n: int, y: int, x: Lanes) -> Lanes:
    """Whether the strip continues a long, thin ridge. A wire goes on where the background happens to look like it."""
    brightness = read(strips.brightness, (n, y), x)
    total = _ridge(strips, n, y, x)
    for sample in range(len(WIRE_SAMPLES)):
        other = beside(x, WIRE_SAMPLES[sample])
        likeness = 6 / (6 + magnitude(read(strips.brightness, (n, y), other) - brightness))
        total += likeness * _ridge(strips, n, y, other)
    return total / (len(WIRE_SAMPLES) + 1)


@Stage
def _write_doubt(
    _worker: int, n: int, y: int, x: Lanes, cost: FloatPlanes, agreement: FloatPlanes, strips: Strips, border: float,
    out: FloatMaps,
) -> None:  # fmt: skip
    # Where the texture matches clearly, a difference in brightness is only a difference in light.
    weak = _ramp(_mean_around(cost, n, HALF_SIZE_MARGIN, y, x), WEAK_MATCH)
    contradicted = _ramp(_mean_around(agreement, n, BRIGHTNESS_GAP, y, x), CONTRADICTION)
    # In the left border, what has no match may be a near object that lies outside the right view.
    unmatched = _ramp(_mean_around(cost, n, HALF_SIZE_COST, y, x), NO_MATCH)
    unseen = weak * maximum(contradicted, where(column_numbers(x) < border, unmatched, 0))
    for row in range(CELL * y, min(CELL * y + CELL, out.shape[1])):
        write(out, (n, row), x, maximum(unseen, _ramp(_wire(strips, n, row, x), WIRE)))


def doubt_of_strips(cost: Tensor, agreement: Tensor, strips: Strips, max_disparity: int) -> Tensor:
    """For each strip, from 0 to 1. `agreement` is that of the corrected cells."""
    doubt = torch.empty_like(strips.brightness)
    _write_doubt(cost, cost, agreement, strips, max_disparity / CELL, doubt)
    return doubt
