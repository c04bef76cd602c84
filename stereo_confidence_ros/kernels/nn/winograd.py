"""3x3 convolutions with Winograd's F(2, 3) along the rows: four products give two pixels, in place of six.

A lane holds a pair of neighbouring pixels. So every load in the inner loop is aligned.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime.jit import FLOAT_LANES, inlined
from ..simd import wide
from ..simd.arrays import FloatPlanes
from ..simd.pixels import beside, column_numbers, finer, read, run_of_columns, write
from ..simd.vector import Lanes, maximum, where
from .convolution import (
    GROUP,
    PACKED,
    BufferedRow,
    Layer,
    PlanarConvolution,
    Ring,
    Taps,
    Values,
    group_tables,
    ring_pitch,
    row_kernel,
    sum_two_groups,
    sum_two_vectors,
)
from .products import FIXED_POINT, paired

SIZE = 3
TERMS = 4  # each has its own part of a buffered row, and its own table
WEIGHTS_TO_TERMS = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
PIXELS = 2 * FLOAT_LANES  # of a vector of pairs
TERM_WITH_BIAS = 1  # it is added to both pixels

Terms = tuple[Values, Values, Values, Values]


@inlined
def _input_terms(planes: FloatPlanes, n: int, channel: int, y: int, x: Lanes) -> tuple[Lanes, ...]:
    """Of the pairs that begin at the columns x."""
    columns = column_numbers(x)
    width = planes.shape[3]
    before = where(columns > 0, read(planes, (n, channel, y), beside(x, -1)), 0)
    first = read(planes, (n, channel, y), x)
    second = where(columns < width - 1, read(planes, (n, channel, y), beside(x, 1)), 0)
    after = where(columns < width - 2, read(planes, (n, channel, y), beside(x, 2)), 0)
    return before - second, first + second, second - first, first - after


@inlined
def _buffer_terms(planes: FloatPlanes, n: int, y: int, row: BufferedRow) -> None:
    slots, _, pitch = row.shape
    for slot in range(slots):
        last = min(PACKED * slot + PACKED, planes.shape[1]) - 1
        for pair in range(0, (planes.shape[3] + 1) // 2, FLOAT_LANES):
            x = finer(run_of_columns(pair, FLOAT_LANES), 2)
            first = _input_terms(planes, n, PACKED * slot, y, x)
            second = _input_terms(planes, n, last, y, x)
            for term in range(TERMS):
                wide.store(row, (slot * TERMS + term) * pitch + pair, paired(first[term], second[term]))


@inlined
def _terms_of_two_vectors(ring: Ring, taps: Taps, x: int, layer: Layer, table: int) -> tuple[Terms, Terms]:
    pitch = ring.shape[3]
    length = layer.weights.shape[1] // TERMS
    a = sum_two_vectors(ring, taps, x, layer, table)
    b = sum_two_vectors(ring, taps, x + pitch, layer, table + length)
    c = sum_two_vectors(ring, taps, x + 2 * pitch, layer, table + 2 * length)
    d = sum_two_vectors(ring, taps, x + 3 * pitch, layer, table + 3 * length)
    return (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])


@inlined
def _terms_of_two_groups(
    ring: Ring, taps: Taps, x: int, layer: Layer, table: int, to_second: int
) -> tuple[Terms, Terms]:
    pitch = ring.shape[3]
    length = layer.weights.shape[1] // TERMS
    a = sum_two_groups(ring, taps, x, layer, table, to_second)
    b = sum_two_groups(ring, taps, x + pitch, layer, table + length, to_second)
    c = sum_two_groups(ring, taps, x + 2 * pitch, layer, table + 2 * length, to_second)
    d = sum_two_groups(ring, taps, x + 3 * pitch, layer, table + 3 * length, to_second)
    return (a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1])


@inlined
def _write_pairs(out: FloatPlanes, n: int, group: int, y: int, pair: int, floor: float, terms: Terms) -> None:
    a, b, c, d = terms
    for member in range(GROUP):
        channel = group * GROUP + member
        if channel < out.shape[1]:
            pixels = wide.interleaved(a[member] + b[member] + c[member], b[member] - c[member] - d[member])
            write(out, (n, channel, y), run_of_columns(2 * pair, PIXELS), maximum(floor, pixels))


@lru_cache(256)
def _taps(slots: int, pitch: int) -> np.ndarray:
    """Of the first term."""
    turn, slot, dy = np.ogrid[:SIZE, :slots, :SIZE]
    return (((turn + dy) % SIZE * slots + slot) * TERMS * pitch).reshape(SIZE, -1)


class WinogradConvolution(PlanarConvolution):
    kernel = row_kernel("winograd", 2, _buffer_terms, _terms_of_two_vectors, _terms_of_two_groups, _write_pairs)

    def tables(self, weight: Tensor) -> np.ndarray:
        terms = weight @ torch.tensor(WEIGHTS_TO_TERMS).T
        biases = [self.bias if term == TERM_WITH_BIAS else torch.zeros_like(self.bias) for term in range(TERMS)]
        return np.hstack([group_tables(terms[..., term], biases[term]) for term in range(TERMS)])

    def ring_layout(self, slots: int, width: int) -> tuple[tuple[int, ...], np.ndarray]:
        pitch = ring_pitch(width // 2)
        return (SIZE, slots, TERMS, pitch), _taps(slots, pitch)


def cpu_convolution(layer: nn.Conv2d, relu: bool) -> PlanarConvolution:
    """The fastest form of the layer. Winograd's form rounds more, and was measured only in fixed point."""
    suits_winograd = FIXED_POINT and layer.kernel_size[0] == SIZE and layer.stride[0] == 1
    return (WinogradConvolution if suits_winograd else PlanarConvolution)(layer, relu)
