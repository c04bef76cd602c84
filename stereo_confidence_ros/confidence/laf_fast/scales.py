"""The choice between a cell's matches at the full size, at half of it and at a quarter.

Noise, blur and compression destroy the fine texture first. A smaller match then still finds the surface.
"""

from torch import Tensor

from ...kernels.simd.arrays import CuePlanes, FloatMaps, FloatPlanes
from ...kernels.simd.pixels import beside, read
from ...kernels.simd.stage import Stage, magnitude, softsign
from ...kernels.simd.vector import Lanes, filled
from ...matching import Match, Needs
from ...matching.profile import PROFILES
from ...matching.sgm import Sgm
from ..cost_cues import cost_cues
from ..planes import write_channels
from .cells import CELL, DISPARITY, DISPARITY_CHANNELS, HALF_SIZE_DISPARITY, Cells

SCALES = 3
COST_CHANNELS = 4
SHAPE_CHANNELS = 6


@Stage
def _compare_scales(
    _worker: int, n: int, y: int, x: Lanes, disparities: FloatMaps, cues: CuePlanes, cells: Cells, first: int,
    offsets: FloatPlanes,
) -> None:  # fmt: skip
    cost, margin, sharpness, disagreement = cost_cues(cues, n, y, x)
    write_channels(cells.cost, n, first, y, x, (cost, margin, sharpness, magnitude(disagreement)))
    own = read(disparities, (n, y), x)
    bend_across = read(disparities, (n, y), beside(x, -1)) + read(disparities, (n, y), beside(x, 1)) - 2 * own
    bend_down = read(disparities, (n, y - 1), x) + read(disparities, (n, y + 1), x) - 2 * own
    full = read(cells.summary, (n, DISPARITY, y), x)
    half = read(cells.summary, (n, HALF_SIZE_DISPARITY, y), x) - full
    quarter = CELL * own - full
    write_channels(offsets, n, 0, y, x, (filled(full, 0), half, quarter))
    features = (
        softsign(half, 2),
        softsign(quarter, 3),
        softsign(magnitude(quarter), 3),
        softsign(magnitude(quarter - half), 3),
        softsign(magnitude(bend_across), 0.5),
        softsign(magnitude(bend_down), 0.5),
    )
    write_channels(cells.shape, n, DISPARITY_CHANNELS, y, x, features)


def write_scales(half: Match, cells: Cells, first_cost: int) -> Tensor:
    """Matches at a quarter of the size, where a pixel is a cell, and fills that match's channels.

    Returns how far the disparity of each of the SCALES exceeds that of the full size.
    """
    matcher = Sgm(PROFILES["sgm"], Needs(halved=True))
    quarter = matcher.at_half_size(half.image, half.right, half.min_disparity, half.disparity_range)
    assert quarter is not None
    offsets = cells.summary.new_empty(len(cells.summary), SCALES, *cells.summary.shape[2:])
    _compare_scales(offsets, quarter.disparity, quarter.cues, cells, first_cost, offsets)
    return offsets
