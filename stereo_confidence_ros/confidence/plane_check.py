"""A second look at a full-size confidence: does each disparity lie on the plane of the trusted pixels around it?

LAF-Net sees 16 pixels far. A blank wall or a halo can be smooth and wrong over a much larger area.
"""

from functools import partial
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad

from ..networks.layers import correction_network, tensor_softsign
from . import plane_fit
from .estimator import COLUMNS, ROWS, TOLERANCES, in_strips

WIDTH = 48
TRUST_TOLERANCE = TOLERANCES.index(1.0)
TRUST_POWER = 4
RESIDUAL_CUES = 4
# Larger tiles would need much memory, and their moments would outgrow the precision of float32.
TILE_ROWS, TILE_COLUMNS = 512, 1024
TILE_OVERLAP = 64


class Gate(NamedTuple):
    """How much of a pixel's weight passes on to its neighbour."""

    at_most: float
    contrast: float  # grey levels that let 1/e pass
    step: float  # pixels of disparity that let half pass
    contrast_power: int = 1

    def between(self, contrast: Tensor, step: Tensor) -> Tensor:
        by_contrast = torch.exp(-((contrast / self.contrast) ** self.contrast_power))
        return self.at_most * by_contrast / (1 + (step / self.step) ** 4)


# One fit for each. They reach near or far, and stop at edges of the colour, of the disparity, or of both.
GATES = (
    Gate(0.9, 12, inf),
    Gate(0.85, inf, 2),
    Gate(0.995, 30, 1.2),
    Gate(0.995, 4, inf),
    Gate(0.995, 6, inf, contrast_power=2),
    Gate(0.985, 40, inf),
)


def _steps(planes: Tensor) -> Tensor:
    """Nx2xHxW: how much the pixels to the right and below differ, on average over the channels."""
    across = pad(planes.diff(dim=COLUMNS), (0, 1))
    down = pad(planes.diff(dim=ROWS), (0, 0, 0, 1))
    return torch.stack([across.abs().mean(1), down.abs().mean(1)], 1)


def plane_cues(disparity: Tensor, colour: Tensor, trust: Tensor) -> list[Tensor]:
    """How each pixel fits the plane of each of the GATES. All tensors are N x channels x H x W."""
    contrast = _steps(avg_pool2d(colour, 3, 1, 1, count_include_pad=False))
    step = _steps(disparity)
    weight = trust**TRUST_POWER
    cues = []
    for gate in GATES:
        fit = plane_fit.fit_planes(disparity, plane_fit.controls_for(weight, gate.between(contrast, step)))
        residual = disparity - fit.plane
        from_plane = tensor_softsign(residual, 1)
        from_level = tensor_softsign(disparity - fit.level, 1)
        cues += [from_plane, from_plane.abs(), tensor_softsign(residual, 4).abs(), from_level.abs(), fit.cues]
    return cues


class PlaneCheck(nn.Module):
    """Corrects the log-odds of all TOLERANCES. It starts as the identity."""

    def __init__(self, feature_channels: int) -> None:
        super().__init__()
        of_planes = len(GATES) * (RESIDUAL_CUES + plane_fit.CUES)
        inputs = 2 + len(TOLERANCES) + feature_channels + of_planes
        self.network = correction_network(inputs, WIDTH, len(TOLERANCES))

    def _correct(self, inputs: list[Tensor]) -> Tensor:
        logits, disparity, colour, *features = inputs
        known = logits.detach()
        trust = known[:, TRUST_TOLERANCE, None].sigmoid()
        cues = [trust, disparity - disparity.round(), known / 3, *features, *plane_cues(disparity, colour, trust)]
        return logits + self.network(torch.cat(cues, 1))

    def forward(self, logits: Tensor, disparity: Tensor, colour: Tensor, features: list[Tensor]) -> Tensor:
        """`disparity` is in pixels and `colour` in grey levels. All tensors are N x channels x H x W."""
        correct_rows = partial(in_strips, self._correct, axis=COLUMNS, length=TILE_COLUMNS, overlap=TILE_OVERLAP)
        inputs = [logits.float(), disparity, colour, *features]
        return in_strips(correct_rows, inputs, axis=ROWS, length=TILE_ROWS, overlap=TILE_OVERLAP)
