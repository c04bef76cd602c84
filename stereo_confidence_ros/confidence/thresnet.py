"""ThresNet (Choi et al., ICCV 2021): one threshold for each image, applied softly to its confidence.

Each form maps a confidence's log-odds to recalibrated log-odds, and keeps the order of the pixels.
"""

import torch
from torch import Tensor, nn

from ..kernels.nn.fused import linear_of_means, logistic, rescaled
from ..kernels.simd.arrays import FloatMaps, FloatPlanes
from ..kernels.simd.pixels import read, write
from ..kernels.simd.stage import Stage, softsign
from ..kernels.simd.vector import Lanes, filled
from ..matching import Match
from ..networks.layers import Convolution, blocks, correction_network, tensor_softsign
from .estimator import TOLERANCES
from .frame_statistics import STATISTICS, frame_statistics

FORMS = ("frame", "logit", "paper", "fixed")
PAPER_SLOPE = 10
HIDDEN = 32


@Stage
def _recalibrate(
    _worker: int, n: int, y: int, x: Lanes, logit: FloatMaps, outputs: FloatPlanes, tolerance: int, out: FloatMaps
) -> None:
    value = read(logit, (n, y), x)
    slope = 1 + softsign(filled(value, outputs[n, 2 * tolerance + 1, 0, 0]), 2)
    write(out, (n, y), x, slope * (value - outputs[n, 2 * tolerance, 0, 0]))


class FrameThresNet(nn.Module):
    """The form `frame`: a (logit c - logit tau), with a and tau from statistics of both views and the confidence."""

    form = "frame"

    def __init__(self) -> None:
        super().__init__()
        self.network = correction_network(STATISTICS, HIDDEN, 2 * len(TOLERANCES))  # it starts as the identity

    def forward(self, match: Match, disparity: Tensor, logit: Tensor, tolerance: int) -> Tensor:
        """NxHxW to NxHxW, for one index into TOLERANCES."""
        outputs = self.network(frame_statistics(match, disparity, logit)).float().contiguous()
        if outputs.requires_grad:
            steepness = outputs[:, 2 * tolerance + 1]
            return (1 + tensor_softsign(steepness, 2)) * (logit - outputs[:, 2 * tolerance])
        out = torch.empty_like(logit)
        _recalibrate(out, logit, outputs, tolerance, out)
        return out


class ThresNet(nn.Module):
    """The forms that read the confidence map alone.

    logit: a (logit c - logit tau), with one learned slope and a tiny network on a thinned confidence map.
    paper: 10 (c - tau) with the paper's network. It cannot reach 0.98 once tau passes 0.61.
    fixed: the paper's form with one learned tau for all images.
    """

    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form
        width = 64 if form == "paper" else 16
        kernels = (9, 7, 5, 3) if form == "paper" else (5, 3)
        layers = [Convolution(width if depth else 1, width, kernel, stride=2) for depth, kernel in enumerate(kernels)]
        self.features = blocks(layers)
        self.weight = nn.Parameter(torch.zeros(len(TOLERANCES), width))
        self.bias = nn.Parameter(torch.zeros(len(TOLERANCES)))
        self.slope = nn.Parameter(torch.ones(len(TOLERANCES)))

    def tau_logit(self, logit: Tensor, tolerance: int) -> Tensor:
        """Nx1x1"""
        if self.form == "fixed":
            return self.bias[tolerance].expand(len(logit), 1, 1)
        features = self.features(logistic(logit[:, None], thin=self.form == "logit"))
        return linear_of_means(features, self.weight[tolerance], self.bias[tolerance, None]).view(-1, 1, 1)

    def forward(self, _match: Match, _disparity: Tensor, logit: Tensor, tolerance: int) -> Tensor:
        """NxHxW to NxHxW, for one index into TOLERANCES."""
        tau_logit = self.tau_logit(logit, tolerance)
        if self.form == "logit":
            return rescaled(logit, tau_logit, self.slope[tolerance, None])
        return PAPER_SLOPE * (logit.sigmoid() - tau_logit.sigmoid())


def new_thresnet(form: str) -> FrameThresNet | ThresNet:
    if form not in FORMS:
        raise ValueError(f"threshold must be one of {', '.join(FORMS)}, not {form!r}")
    return FrameThresNet() if form == "frame" else ThresNet(form)
