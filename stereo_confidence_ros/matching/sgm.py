"""Census semi-global matching with sub-pixel disparity, on the device that holds the images."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import torch

from ..kernels.simd.arrays import CuePlanes, FloatMaps
from ..kernels.simd.pixels import read, write
from ..kernels.simd.stage import Stage
from ..kernels.simd.vector import Lanes, maximum
from .match import ABOVE, BELOW, BEST, CUE_COUNT, CURVE_COUNT, WINNER, Match, Needs
from .narrowing import SMALLEST_RANGE, searched_groups
from .profile import Profile
from .scaling import downsample, scaled_search


@Stage
def _interpolate(
    _worker: int, n: int, y: int, x: Lanes, cues: CuePlanes, min_disparity: float, disparity: FloatMaps
) -> None:
    """Census costs rise linearly from their minimum, so a V fits them better than a parabola."""
    below = read(cues, (n, BELOW, y), x)
    above = read(cues, (n, ABOVE, y), x)
    rise = maximum(maximum(below, above) - read(cues, (n, BEST, y), x), 1)
    write(disparity, (n, y), x, read(cues, (n, WINNER, y), x) + min_disparity + (below - above) / (2 * rise))


def sub_pixel(cues: torch.Tensor, min_disparity: int) -> torch.Tensor:
    disparity = cues.new_empty(cues[:, 0].shape, dtype=torch.float32)
    _interpolate(disparity, cues, float(min_disparity), disparity)
    return disparity


class Sgm:
    """A `Matcher`.

    `encode` replaces the census at full size: it maps views to uint8 N x bytes x H x W codes.
    """

    def __init__(
        self, profile: Profile, needs: Needs, encode: Callable[[torch.Tensor], torch.Tensor] | None = None
    ) -> None:
        self._profile = profile
        self._needs = needs
        self._encode = encode

    def __call__(self, left: torch.Tensor, right: torch.Tensor, min_disparity: int, disparity_range: int) -> Match:
        codes = (self._encode(left), self._encode(right)) if self._encode else (left, right)
        halved = self.at_half_size(left, right, min_disparity, disparity_range)
        searched = None
        # A diagonal path would leave its tile.
        if halved and self._needs.narrowed and self._profile.axes == 2 and disparity_range > SMALLEST_RANGE:
            searched = searched_groups(halved, left.shape[1:], min_disparity, disparity_range)
        match = self._match(left, right, min_disparity, disparity_range, self._needs.curve, codes, searched)
        return replace(match, halved=halved)

    def at_half_size(self, left: torch.Tensor, right: torch.Tensor, first: int, count: int) -> Match | None:
        """The match of the halved views, or None if it is not needed."""
        if not self._needs.halved:
            return None
        return self._match(downsample(left, 2), downsample(right, 2), *scaled_search(first, count, 2))

    def _match(
        self,
        left: torch.Tensor,
        right: torch.Tensor,
        first: int,
        count: int,
        with_curve: bool = False,
        codes: tuple[torch.Tensor, torch.Tensor] | None = None,
        searched: torch.Tensor | None = None,
    ) -> Match:
        batch, height, width = left.shape
        cues = left.new_empty((batch, CUE_COUNT, height, width), dtype=torch.int16)
        curve = left.new_empty((batch, CURVE_COUNT if with_curve else 0, height, width), dtype=torch.int32)
        if searched is None:
            searched = left.new_empty(0, 0, 0)
        kernels = import_module(".sgm_cuda" if left.is_cuda else ".sgm_cpu", __package__)
        kernels.fill_planes(self._profile, left, codes or (left, right), first, count, searched, cues, curve)
        return Match(left, right, sub_pixel(cues, first), cues, first, count, curve if with_curve else None)
