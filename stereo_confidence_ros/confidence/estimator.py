"""What every confidence model and measure offers."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..matching import Match, Needs

# In pixels of the matched size: an error_tolerance of 1, 2 or 3 over a downscale of 1, 2 or 4.
TOLERANCES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)

Region = tuple[slice, slice]  # rows and columns
WHOLE = (slice(None, None, 1), slice(None))


@dataclass
class Prediction:
    """For training and inspection; gradients flow through it."""

    disparity: Tensor  # NxHxW
    logits: Tensor  # NxTxHxW: the log-odds that the disparity is within each of TOLERANCES
    parts: dict[str, Any] = field(default_factory=dict)  # inner results that have losses of their own


class Estimator(nn.Module):
    needs = Needs()

    def forward(self, match: Match, region: Region = WHOLE) -> Prediction:
        raise NotImplementedError

    def estimate(self, match: Match, tolerance: int) -> tuple[Tensor, Tensor]:
        """The disparity and the log-odds for one index into TOLERANCES, as fast as they can be had."""
        raise NotImplementedError


class FullSizeNetwork(Estimator):
    """A convolutional network over every pixel, run in strips so that memory does not grow with the image."""

    reach: int  # rows of context on each side of a pixel

    def inputs(self, match: Match) -> list[Tensor]:
        raise NotImplementedError

    def logits(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, match: Match, region: Region = WHOLE) -> Prediction:
        rows, columns = region
        logits = self.logits([part[:, :, rows.start : rows.stop, columns] for part in self.inputs(match)])
        return Prediction(match.disparity[:, rows, columns], logits[:, :, :: rows.step])

    def estimate(self, match: Match, tolerance: int) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(match)
        _, height, width = match.disparity.shape
        strip_pixels = 500_000 if match.disparity.is_cuda else 150_000
        rows = max(strip_pixels // width, 2 * self.reach)
        strips = []
        for top in range(0, height, rows):
            start = max(top - self.reach, 0)
            logits = self.logits([part[:, :, start : top + rows + self.reach] for part in inputs])
            strips.append(logits[:, tolerance, top - start :][:, :rows].float())
        return match.disparity, torch.cat(strips, 1).contiguous()
