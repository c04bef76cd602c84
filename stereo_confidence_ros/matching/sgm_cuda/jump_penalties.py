"""P2 for every step of every path."""

from typing import Annotated, Any

import torch

from ...kernels.simd.arrays import Images
from ...kernels.simd.pixels import beside, read, write
from ...kernels.simd.stage import Stage, magnitude
from ...kernels.simd.vector import Lanes, maximum
from ..profile import Profile, direction

JumpPenalties = Annotated[Any, "uint8", "N axes H+1 W+2"]


@Stage
def _discount_edges(
    _worker: int,
    n: int,
    y: int,
    x: Lanes,
    image: Images,
    jump: int,
    discount: int,
    edge_jump: int,
    jumps: JumpPenalties,
) -> None:
    axes = jumps.shape[1]
    for axis in range(axes):
        dy, dx = direction(axis, axes)
        contrast = magnitude(read(image, (n, y), beside(x, -1)) - read(image, (n, y - dy), beside(x, -1 - dx)))
        write(jumps, (n, axis, y), x, maximum(jump - discount * contrast, edge_jump))


def jump_penalties(profile: Profile, image: torch.Tensor) -> torch.Tensor:
    """uint8 N x axes x (H + 1) x (W + 2): at [y, x + 1], P2 between pixel (y, x) and the one before it on an axis."""
    batch, height, width = image.shape
    jumps = image.new_empty(batch, profile.axes, height + 1, width + 2)
    _discount_edges(jumps, image, profile.jump_penalty, profile.edge_discount, profile.edge_jump_penalty, jumps)
    return jumps
