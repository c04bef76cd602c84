"""What a matcher's costs say about one pixel, scaled for a network."""

from ..kernels.runtime.jit import inlined
from ..kernels.simd.arrays import CuePlanes
from ..kernels.simd.pixels import read_planes
from ..kernels.simd.stage import softsign
from ..kernels.simd.vector import Lanes
from ..matching.match import ABOVE, BELOW, BEST, RIGHT_WINNER, RIVAL, WINNER

PLANES_READ = RIGHT_WINNER + 1


@inlined
def cost_cues(cues: CuePlanes, n: int, y: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """A pixel's cost, its margin over the rival, the sharpness of the minimum, and left-right disagreement."""
    planes = read_planes(cues, (n, 0, y), x, PLANES_READ)
    best = planes[BEST]
    margin = planes[RIVAL] - best
    sharpness = planes[BELOW] + planes[ABOVE] - 2 * best
    disagreement = planes[RIGHT_WINNER] - planes[WINNER]
    return best / 64, softsign(margin, 64), sharpness / 128, softsign(disagreement, 2)
