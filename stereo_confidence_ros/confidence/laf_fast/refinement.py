"""The second look at the cells: the right view is asked again, a second plane is fitted, and the result is rated."""

from typing import NamedTuple

from torch import Tensor, nn

from ...kernels.simd.arrays import FloatPlanes
from ...kernels.simd.pixels import read, read_planes
from ...kernels.simd.stage import Stage, clamped, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled, maximum
from ...networks.layers import Perceptron, Pyramid, output_layer
from .. import plane_fit
from ..estimator import TOLERANCES
from ..plane_fit import Fit, fit_planes
from ..planes import write_channels
from . import agreement
from .agreement import SHIFT_TERMS, Views
from .cells import steps_around
from .choice import Choice, choose
from .pixel_head import CONTEXT
from .scales import SCALES

WIDTH = 16
MEASUREMENTS = SCALES + 2  # also the corrected disparity, and that with a photometric shift
MEASUREMENT_CUES = 18
REACH = 3.0  # pixels of disparity; a measurement that lies further off belongs to another surface
CANDIDATES = 4
CANDIDATE_CUES = 8
OUTPUTS = (CANDIDATES + 1, CONTEXT, len(TOLERANCES), 1)


class _Known(NamedTuple):
    corrected: FloatPlanes
    first_plane: FloatPlanes
    full_size: FloatPlanes  # the match's disparity
    scale_offsets: FloatPlanes  # from that
    shift_terms: FloatPlanes


class Refined(NamedTuple):
    choice: Choice
    plane: Tensor
    context: Tensor  # for the pixel head
    slope_logits: Tensor  # that the slope through the cells is within each tolerance
    head_logit: Tensor  # that the pixel head would change a pixel of the cell
    agreement: Tensor


@Stage
def _measure(_worker: int, n: int, y: int, x: Lanes, known: _Known, offsets: FloatPlanes, cues: FloatPlanes) -> None:
    own = read(known.corrected, (n, 0, y), x)
    full = read(known.full_size, (n, 0, y), x) - own
    half = read(known.scale_offsets, (n, 1, y), x) + full
    quarter = read(known.scale_offsets, (n, 2, y), x) + full
    pull, evidence, misfit = read_planes(known.shift_terms, (n, 0, y), x, SHIFT_TERMS)
    # Noise makes a least-squares shift fall short, so this is twice as far. A blend can stop anywhere on the way.
    shift = clamped(2 * pull / (evidence + 0.05), -REACH, REACH)
    matches = (clamped(full, -REACH, REACH), clamped(half, -REACH, REACH), clamped(quarter, -REACH, REACH))
    write_channels(offsets, n, 0, y, x, (filled(own, 0), shift, *matches))
    left, right, above, below = steps_around(known.corrected, n, 0, y, x)
    features = (
        softsign(full, 1),
        softsign(half, 1),
        softsign(quarter, 2),
        softsign(magnitude(full), 1),
        softsign(magnitude(half), 1),
        softsign(full, 8),
        4 * pull,
        2 * evidence,
        2 * misfit,
        softsign(right, 1),
        softsign(below, 1),
        softsign(magnitude(right), 1),
        softsign(magnitude(below), 1),
        softsign(magnitude(right), 6),
        softsign(magnitude(below), 6),
        softsign(magnitude(left + right), 1),
        softsign(magnitude(above + below), 1),
        softsign(magnitude(read(known.first_plane, (n, 0, y), x) - own), 1),
    )
    write_channels(cues, n, 0, y, x, features)


@Stage
def _compare(
    _worker: int, n: int, y: int, x: Lanes, corrected: FloatPlanes, measured: FloatPlanes, fit: Fit,
    offsets: FloatPlanes, cues: FloatPlanes,
) -> None:  # fmt: skip
    plane = read(fit.plane, (n, 0, y), x)
    to_corrected = read(corrected, (n, 0, y), x) - plane
    to_measured = read(measured, (n, 0, y), x) - plane
    to_level = read(fit.level, (n, 0, y), x) - plane
    write_channels(offsets, n, 0, y, x, (filled(plane, 0), to_corrected, to_measured, to_level))
    left, right, above, below = steps_around(fit.plane, n, 0, y, x)
    features = (
        softsign(to_corrected, 1),
        softsign(magnitude(to_corrected), 0.5),
        softsign(magnitude(to_corrected), 3),
        softsign(to_measured, 1),
        softsign(maximum(magnitude(left), magnitude(right)), 2),
        softsign(maximum(magnitude(above), magnitude(below)), 2),
        softsign(magnitude(left + right), 1),
        softsign(magnitude(above + below), 1),
    )
    write_channels(cues, n, 0, y, x, features)


def _new_planes(like: Tensor, *counts: int) -> list[Tensor]:
    return [like.new_empty(len(like), count, *like.shape[2:]) for count in counts]


class Refinement(nn.Module):
    def __init__(self, features: int, pyramid: tuple[int, ...]) -> None:
        super().__init__()
        self.mix = Perceptron(features + agreement.CHANNELS + MEASUREMENT_CUES, 24, WIDTH)
        self.context = Pyramid(WIDTH, pyramid, nn.Identity())
        self.controls = output_layer(WIDTH, MEASUREMENTS + 1 + plane_fit.CONTROLS)
        self.rating = Perceptron(WIDTH + plane_fit.CUES + CANDIDATE_CUES, 32, sum(OUTPUTS))

    def forward(
        self, views: Views, corrected: Tensor, first_plane: Tensor, scales: Choice, features: list[Tensor]
    ) -> Refined:
        """From the corrected cells, the first fit, the choice among the scales, and earlier layers' features."""
        corrected = corrected.detach().contiguous()
        agreement_cues, shift_terms = agreement.agreement_at(views, corrected)
        known = _Known(corrected, first_plane.detach(), scales.base.contiguous(), scales.offsets, shift_terms)
        offsets, cues = _new_planes(corrected, MEASUREMENTS, MEASUREMENT_CUES)
        _measure(offsets, known, offsets, cues)
        hidden = self.context(self.mix([*features, agreement_cues, cues]))
        controls = self.controls(hidden).float().contiguous()
        measured = choose(corrected, offsets, controls[:, plane_fit.CONTROLS :]).disparity
        fit = fit_planes(measured, controls)

        plane = fit.plane.detach()
        offsets, cues = _new_planes(corrected, CANDIDATES, CANDIDATE_CUES)
        _compare(offsets, corrected, measured.detach(), fit._replace(plane=plane), offsets, cues)
        outputs = self.rating([hidden, fit.cues, cues]).float().contiguous()
        _, context, slope_logits, head_logit = outputs.split(list(OUTPUTS), 1)
        return Refined(choose(plane, offsets, outputs), fit.plane, context, slope_logits, head_logit, agreement_cues)
