"""A learned correction of each cell's disparity, from the nearest trusted cells in four directions.

It fills occlusions from the background and carries planes across blank patches.
"""

from typing import Annotated, Any, NamedTuple

from torch import Tensor

from ...kernels.nn.fused import concatenate, logistic
from ...kernels.runtime.jit import inlined
from ...kernels.simd.arrays import FloatMaps, FloatPlanes
from ...kernels.simd.pixels import column_numbers, read, write
from ...kernels.simd.stage import ColumnStage, Stage, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled
from ..planes import read_transposed
from .cells import ALTERNATIVE, BRIGHTNESS, CELL, DISPARITY

CANDIDATES = 8  # its own, the alternative, one per direction, and one between each two opposite directions
CUES = 24
TRUST = BRIGHTNESS + 1  # the plane that is added to the summary
# What a walk knows of the trusted cells behind it.
OFFSET, DISTANCE, EDGES, CARRIED_TRUST = range(4)
FADE = 0.85  # per cell, so that a doubtful cell takes over from a trusted one only after a long way

Walks = Annotated[Any, "float32", "N 2 4 H W"]  # forwards and backwards


class _Proposals(NamedTuple):
    offsets: FloatPlanes  # of each candidate from the cell's own disparity
    cues: FloatPlanes


@ColumnStage
def _walk_columns(_worker: int, n: int, upward: int, x: Lanes, cells: FloatPlanes, out: Walks) -> None:
    height = cells.shape[2]
    start = height - 1 if upward else 0
    disparity = read(cells, (n, DISPARITY, start), x)
    brightness = read(cells, (n, BRIGHTNESS, start), x)
    weight = edges = trust = filled(column_numbers(x), 0)
    distance = weight + 64
    for step in range(height):
        y = height - 1 - step if upward else step
        own_disparity = read(cells, (n, DISPARITY, y), x)
        own_brightness = read(cells, (n, BRIGHTNESS, y), x)
        own_trust = read(cells, (n, TRUST, y), x)
        distance += 1
        edges += magnitude(own_brightness - brightness)
        brightness = own_brightness
        known = (disparity - own_disparity, distance, edges, trust)
        for plane in range(len(known)):
            write(out, (n, upward, plane, y), x, known[plane])
        square = own_trust * own_trust
        own_weight = square * square * square * square + 1e-9
        weight = FADE * weight * (1 - own_weight) + own_weight
        taken = own_weight / weight
        disparity += taken * (own_disparity - disparity)
        trust += taken * (own_trust - trust)
        distance *= 1 - taken
        edges *= 1 - taken


@Stage
def _transpose(_worker: int, n: int, y: int, x: Lanes, planes: FloatMaps, out: FloatMaps) -> None:
    write(out, (n, y), x, read_transposed(planes[n], y, x))


def _transposed(planes: Tensor) -> Tensor:
    out = planes.new_empty(*planes.shape[:-2], planes.shape[-1], planes.shape[-2])
    _transpose(out.flatten(0, -3), planes.flatten(0, -3), out.flatten(0, -3))
    return out


def _walk(cells: Tensor) -> Tensor:
    """N x (down, up) x 4 x h x w"""
    out = cells.new_empty(len(cells), 2, 4, *cells.shape[2:])
    _walk_columns(out[:, :, 0, 0], cells, out)
    return out


@inlined
def _propose_along(walks: Walks, axis: int, n: int, y: int, x: Lanes, out: _Proposals) -> None:
    offsets, cues = out
    for side in range(2):
        offset = read(walks, (n, side, OFFSET, y), x)
        channel = 10 * axis + 4 * side
        write(offsets, (n, 2 + 3 * axis + side, y), x, offset)
        write(cues, (n, channel, y), x, softsign(offset, 2))
        write(cues, (n, channel + 1, y), x, softsign(read(walks, (n, side, DISTANCE, y), x), 6))
        write(cues, (n, channel + 2, y), x, softsign(read(walks, (n, side, EDGES, y), x), 24))
        write(cues, (n, channel + 3, y), x, read(walks, (n, side, CARRIED_TRUST, y), x))
    before = read(walks, (n, 0, OFFSET, y), x)
    after = read(walks, (n, 1, OFFSET, y), x)
    behind = read(walks, (n, 0, DISTANCE, y), x)
    ahead = read(walks, (n, 1, DISTANCE, y), x)
    slope = (after - before) / (behind + ahead)
    write(offsets, (n, 4 + 3 * axis, y), x, before + slope * behind)
    write(cues, (n, 10 * axis + 8, y), x, softsign(slope, 0.5))
    write(cues, (n, 10 * axis + 9, y), x, softsign(magnitude(after - before), 3))


@Stage
def _propose(
    _worker: int, n: int, y: int, x: Lanes, cells: FloatPlanes, rows: Walks, columns: Walks, out: _Proposals
) -> None:
    offsets, cues = out
    alternative = read(cells, (n, ALTERNATIVE, y), x) - read(cells, (n, DISPARITY, y), x)
    write(offsets, (n, 0, y), x, filled(alternative, 0))
    write(offsets, (n, 1, y), x, alternative)
    _propose_along(rows, 0, n, y, x, out)
    _propose_along(columns, 1, n, y, x, out)
    along_row = read(offsets, (n, 4, y), x)
    along_column = read(offsets, (n, 7, y), x)
    write(cues, (n, 20, y), x, read(cells, (n, TRUST, y), x))
    write(cues, (n, 21, y), x, softsign(alternative, 2))
    write(cues, (n, 22, y), x, softsign(magnitude(along_row - along_column), 2))
    # A step up to the right hides a strip as wide as the step is high.
    step = read(rows, (n, 1, OFFSET, y), x) - read(rows, (n, 0, OFFSET, y), x)
    write(cues, (n, 23, y), x, softsign(step - CELL * (read(rows, (n, 1, DISTANCE, y), x) - 1), 4))


def propose(summary: list[Tensor], logit: Tensor) -> tuple[Tensor, Tensor]:
    """The offsets of the CANDIDATES and their CUES, from the planes of the cells' summary and LAF-Net's log-odds."""
    cells = concatenate([*summary, logistic(logit.detach().float())]).contiguous()
    rows = _transposed(_walk(_transposed(cells)))
    proposals = _Proposals(*(cells.new_empty(len(cells), count, *cells.shape[2:]) for count in (CANDIDATES, CUES)))
    _propose(cells, cells, rows, _walk(cells), proposals)
    return proposals
