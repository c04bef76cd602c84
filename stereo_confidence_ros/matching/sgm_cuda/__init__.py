"""Census SGM on CUDA, in three kernels. Every path has its own volume of 8-bit costs."""

import math

import torch

from ...kernels.runtime.cuda import launch
from ..profile import Profile, band_rows
from .census_transform import CENSUS_THREADS, census_kernel
from .cost_aggregation import PATH_WARPS, Geometry, aggregation_kernel, lines_per_band
from .jump_penalties import jump_penalties
from .layout import words_per_lane
from .winner_takes_all import WINNER_THREADS, winner_kernel


def _codes(profile: Profile, images: torch.Tensor, margin: int) -> torch.Tensor:
    """Flat int32 codes, with `margin` columns outside the image on both sides."""
    batch = len(images)
    height, width = images.shape[-2:]
    codes = images.new_empty((batch, height, width + 2 * margin), dtype=torch.int32)
    outside_code = -1 << (32 - profile.outside_cost)  # it is negative, and has as many bits set as it costs
    if images.ndim == 4:  # these are codes already, in bytes
        codes.fill_(outside_code)
        shifted_bytes = [byte.int() << (8 * number) for number, byte in enumerate(images.unbind(1))]
        codes[..., margin : margin + width] = sum(shifted_bytes)
    else:
        grid = (math.ceil(codes.shape[2] / CENSUS_THREADS), height, batch)
        launch(census_kernel(profile.census), grid, CENSUS_THREADS, images, margin, outside_code, codes)
    return codes.view(-1)


def fill_planes(
    profile: Profile,
    left: torch.Tensor,
    views: tuple[torch.Tensor, torch.Tensor],
    first: int,
    count: int,
    searched: torch.Tensor,
    cues: torch.Tensor,
    curve: torch.Tensor,
) -> None:
    """Fills the integer planes of a `Match`. `views` are the two images, or their codes."""
    batch, height, width = left.shape
    pairs = next(pairs for pairs in (1, 2, 4, 8) if 64 * pairs >= count)
    margin = 64 * pairs + abs(first)
    left_codes = _codes(profile, views[0], 0)
    right_codes = _codes(profile, views[1], margin)
    jumps = jump_penalties(profile, left).view(-1)

    paths = 2 * profile.axes
    slopes = profile.axes - 1
    rows = band_rows(height)
    lines = max(lines_per_band(width, rows, slopes), height)
    families = 2 + math.ceil(height / rows) * 2 * slopes
    geometry = Geometry(height, width, rows, margin - first, width + 2 * margin, count)
    volumes = left.new_empty(left.numel() * paths * words_per_lane(pairs) * 32, dtype=torch.uint32)
    kernel = aggregation_kernel(pairs, profile.axes)
    grid = (math.ceil(lines / PATH_WARPS), families, batch)
    inputs = (left_codes, right_codes, jumps, searched)
    launch(kernel, grid, 32 * PATH_WARPS, *inputs, geometry, profile.step_penalty, volumes)

    kernel = winner_kernel(pairs, paths, curve.numel() > 0)
    right_key_bytes = 4 * (width + 64 * pairs)
    launch(kernel, (height, batch), WINNER_THREADS, volumes, count, cues, curve, shared_bytes=right_key_bytes)
