"""Census semi-global matching with sub-pixel disparity, on the device that holds the images."""

from typing import Any

import torch

from ..kernels.pixels import read, write
from ..kernels.stage import Stage
from ..kernels.vector import Lanes, maximum
from .match import ABOVE, BELOW, BEST, CUE_COUNT, CURVE_COUNT, WINNER, Match, Needs
from .profile import Profile
from .scaling import scaled_search, shrunk
from .sgm_cpu import CpuKernels


@Stage
def _interpolate(_worker: int, n: int, y: int, x: Lanes, cues: Any, min_disparity: float, disparity: Any) -> None:
    """Census costs rise linearly from their minimum, so a V fits them better than a parabola."""
    below, above = read(cues, (n, BELOW, y), x), read(cues, (n, ABOVE, y), x)
    rise = maximum(maximum(below, above) - read(cues, (n, BEST, y), x), 1)
    write(disparity, (n, y), x, read(cues, (n, WINNER, y), x) + min_disparity + (below - above) / (2 * rise))


class Sgm:
    """A `Matcher`. One instance serves one thread at a time."""

    def __init__(self, profile: Profile, needs: Needs) -> None:
        self._profile, self._needs = profile, needs
        self._cpu_kernels = CpuKernels(profile)

    def __call__(self, left: torch.Tensor, right: torch.Tensor, min_disparity: int, disparity_range: int) -> Match:
        halved = None
        if self._needs.halved:
            halved = self._match(shrunk(left, 2), shrunk(right, 2), *scaled_search(min_disparity, disparity_range, 2))
        return self._match(left, right, min_disparity, disparity_range, self._needs.curve, halved)

    def _match(
        self,
        left: torch.Tensor,
        right: torch.Tensor,
        first: int,
        count: int,
        with_curve: bool = False,
        halved: Match | None = None,
    ) -> Match:
        batch, height, width = left.shape
        cues = left.new_empty((batch, CUE_COUNT, height, width), dtype=torch.int16)
        curve = left.new_empty((batch, CURVE_COUNT * with_curve, height, width), dtype=torch.int32)
        if left.is_cuda:
            from .sgm_cuda import fill_planes

            fill_planes(self._profile, left, right, first, count, cues, curve)
        else:
            self._cpu_kernels(left, right, first, count, cues, curve)
        disparity = torch.empty_like(left, dtype=torch.float32)
        _interpolate(disparity, cues, float(first), disparity)
        return Match(left, right, disparity, cues, first, count, curve if with_curve else None, halved)
