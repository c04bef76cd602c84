"""The last look at the cells: smoother disparities, a photometric shift of them, and the final rating.

The census is noisy and locks to whole pixels where the texture is faint. The brightness of a wide window is not.
"""

from typing import NamedTuple

from torch import Tensor, nn

from ...kernels.nn.fused import concatenate, logistic
from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatPlanes
from ...kernels.simd.pixels import beside, column_numbers, read, write
from ...kernels.simd.stage import Stage, clamped, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled, maximum, minimum, where
from ...networks.layers import Block, Convolution
from ..estimator import TOLERANCES
from ..planes import write_channels
from . import agreement
from .agreement import EVIDENCE, MISFIT, PULL, SHIFT_TERMS, Views
from .cells import steps_around
from .choice import Choice, choose
from .pixel_head import CONTEXT

CANDIDATES = 5
CUES = 16
HIDDEN = 32
WIDE = 3  # the step of the second smoothing and of the second window, in cells
# Planes of a smoothed surface.
DISPARITY, TRUST, ROUGHNESS = range(3)
# Half of the neighbours, as rows and columns. Each is averaged with its opposite, which keeps any plane as it is.
ROWS = (0, 1, 1, 1, 0, 2)
COLUMNS = (1, 0, 1, -1, 2, 0)
SAME_SURFACE = 1.5  # pixels of disparity


class _Evidence(NamedTuple):
    corrected: FloatPlanes  # its disparity and trust
    smooth: FloatPlanes
    smoother: FloatPlanes
    near_terms: FloatPlanes  # means of the SHIFT_TERMS at the smoother disparity


class Refined(NamedTuple):
    choice: Choice
    context: Tensor  # for the pixel head
    slope_logits: Tensor  # that the slope through the cells is within each tolerance
    agreement: Tensor


@Stage
def _smooth(_worker: int, n: int, y: int, x: Lanes, surface: FloatPlanes, step: int, out: FloatPlanes) -> None:
    _, _, height, width = surface.shape
    own = read(surface, (n, DISPARITY, y), x)
    own_trust = read(surface, (n, TRUST, y), x)
    total = own_trust * own_trust + 1e-3
    shift = roughness = filled(own, 0)
    room = minimum(column_numbers(x), width - 1 - column_numbers(x))
    for pair in range(len(ROWS)):
        down = step * ROWS[pair]
        across = step * COLUMNS[pair]
        if down <= y < height - down:
            before = beside(x, -across)
            after = beside(x, across)
            both = read(surface, (n, DISPARITY, y - down), before) + read(surface, (n, DISPARITY, y + down), after)
            trust = minimum(read(surface, (n, TRUST, y - down), before), read(surface, (n, TRUST, y + down), after))
            offset = both / 2 - own
            root_of_weight = where(room >= abs(across), trust, 0) / (1 + offset * offset * (1 / SAME_SURFACE**2))
            weight = root_of_weight * root_of_weight
            total += weight
            shift += weight * offset
            roughness += weight * magnitude(offset)
    support = maximum(total * (1 / (len(ROWS) + 1)), own_trust / 2)
    write_channels(out, n, 0, y, x, (own + shift / total, support, roughness / total))


def _smoothed(surface: Tensor, step: int) -> Tensor:
    out = surface.new_empty(len(surface), ROUGHNESS + 1, *surface.shape[2:])
    _smooth(out, surface, step, out)
    return out


@inlined
def _window_mean(planes: FloatPlanes, n: int, plane: int, y: int, x: Lanes, step: int) -> Lanes:
    total = filled(column_numbers(x), 0)
    for row in range(-1, 2):
        for column in range(-1, 2):
            total += read(planes, (n, plane, y + step * row), beside(x, step * column))
    return total * (1 / 9)


@Stage
def _average_terms(_worker: int, n: int, y: int, x: Lanes, terms: FloatPlanes, out: FloatPlanes) -> None:
    for plane in range(SHIFT_TERMS):
        write(out, (n, plane, y), x, _window_mean(terms, n, plane, y, x, 1))


@inlined
def _shift(pull: Lanes, evidence: Lanes) -> Lanes:
    """Noise makes the fit fall short, so this is twice as far. A blend can stop anywhere on the way."""
    return clamped(2 * pull / (evidence + 0.02), -2.5, 2.5)


@Stage
def _propose(_worker: int, n: int, y: int, x: Lanes, known: _Evidence, offsets: FloatPlanes, cues: FloatPlanes) -> None:
    own = read(known.corrected, (n, DISPARITY, y), x)
    smooth = read(known.smooth, (n, DISPARITY, y), x) - own
    smoother = read(known.smoother, (n, DISPARITY, y), x) - own
    near_evidence = read(known.near_terms, (n, EVIDENCE, y), x)
    wide_evidence = _window_mean(known.near_terms, n, EVIDENCE, y, x, WIDE)
    near_shift = _shift(read(known.near_terms, (n, PULL, y), x), near_evidence)
    wide_shift = _shift(_window_mean(known.near_terms, n, PULL, y, x, WIDE), wide_evidence)
    write_channels(
        offsets, n, 0, y, x, (filled(own, 0), smooth, smoother, smoother + near_shift, smoother + wide_shift)
    )
    left, right, above, below = steps_around(known.corrected, n, DISPARITY, y, x)
    features = (
        softsign(smooth, 0.4),
        softsign(smoother, 0.6),
        softsign(near_shift, 0.8),
        softsign(wide_shift, 0.5),
        softsign(magnitude(smoother + near_shift), 0.5),
        softsign(magnitude(wide_shift), 0.5),
        2 * near_evidence,
        2 * wide_evidence,
        2 * read(known.near_terms, (n, MISFIT, y), x),
        2 * _window_mean(known.near_terms, n, MISFIT, y, x, WIDE),
        read(known.smooth, (n, TRUST, y), x),
        read(known.smoother, (n, TRUST, y), x),
        softsign(read(known.smooth, (n, ROUGHNESS, y), x), 0.3),
        softsign(_window_mean(known.smoother, n, ROUGHNESS, y, x, 2), 0.2),
        softsign(maximum(magnitude(left), magnitude(right)), 2),
        softsign(magnitude(above + below), 2),
    )
    write_channels(cues, n, 0, y, x, features)


def propose(views: Views, corrected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From planes of disparity and trust: the offsets of the CANDIDATES, their CUES, and the views' agreement."""
    smooth = _smoothed(corrected, 1)
    smoother = _smoothed(smooth, WIDE)
    agreement_cues, terms = agreement.agreement_at(views, smoother)
    near_terms = terms.new_empty(terms.shape)
    _average_terms(terms, terms, near_terms)
    offsets, cues = (terms.new_empty(len(terms), count, *terms.shape[2:]) for count in (CANDIDATES, CUES))
    _propose(offsets, _Evidence(corrected, smooth, smoother, near_terms), offsets, cues)
    return offsets, cues, agreement_cues


class Refinement(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.evidence = Block(Convolution(agreement.CHANNELS, 8, 3))
        self.mix = Block(Convolution(features + 8 + CUES, HIDDEN, 1))
        self.last = Convolution(HIDDEN, CANDIDATES + 1 + CONTEXT + len(TOLERANCES), 1)
        nn.init.normal_(self.last.weight, std=0.05)

    def forward(self, views: Views, disparity: Tensor, logit: Tensor, features: Tensor) -> Refined:
        """From the corrected cells, the log-odds that they are right, and the correction's features."""
        base = disparity.detach()
        corrected = concatenate([base, logistic(logit.detach())]).contiguous()
        offsets, cues, agreement_cues = propose(views, corrected)
        hidden = self.mix(concatenate([features, self.evidence(agreement_cues), cues.to(features.dtype)]))
        outputs = self.last(hidden).float().contiguous()
        _, context, slope_logits = outputs.split([CANDIDATES + 1, CONTEXT, len(TOLERANCES)], 1)
        return Refined(choose(base, offsets, outputs), context, slope_logits, agreement_cues)
