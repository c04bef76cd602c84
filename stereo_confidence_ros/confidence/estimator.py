"""What every confidence model and measure offers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..matching import Match, Needs

# In pixels of the matched size: an error_tolerance of 1, 2 or 3 over a downscale of 1, 2 or 4.
TOLERANCES = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)

Region = tuple[slice, slice]  # rows and columns
WHOLE = (slice(None, None, 1), slice(None))
ROWS, COLUMNS = 2, 3  # axes of NxCxHxW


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


def in_strips(
    function: Callable[[list[Tensor]], Tensor], inputs: list[Tensor], axis: int, length: int, overlap: int
) -> Tensor:
    """Applies `function` to overlapping strips of the inputs, and joins the results."""
    size = inputs[0].shape[axis]
    strips = []
    for first in range(0, size, length):
        end = min(first + length, size)
        start = max(first - overlap, 0)
        stop = min(end + overlap, size)
        result = function([part.narrow(axis, start, stop - start) for part in inputs])
        strips.append(result.narrow(axis, first - start, end - first))
    return torch.cat(strips, axis)


class FullSizeNetwork(Estimator):
    """A convolutional network over every pixel, run in strips so that its wide layers need little memory."""

    reach: int  # rows of context on each side of a pixel

    def inputs(self, match: Match) -> list[Tensor]:
        raise NotImplementedError

    def logits(self, inputs: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def checked(self, logits: Tensor, inputs: list[Tensor]) -> Tensor:
        """A last step, which may look further than `reach`."""
        return logits

    def forward(self, match: Match, region: Region = WHOLE) -> Prediction:
        rows, columns = region
        inputs = [part[:, :, rows.start : rows.stop, columns] for part in self.inputs(match)]
        logits = self.checked(self.logits(inputs), inputs)
        return Prediction(match.disparity[:, rows, columns], logits[:, :, :: rows.step])

    def estimate(self, match: Match, tolerance: int) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(match)
        strip_pixels = 500_000 if match.disparity.is_cuda else 150_000
        rows = max(strip_pixels // match.disparity.shape[2], 2 * self.reach)
        logits = self.checked(in_strips(self.logits, inputs, ROWS, rows, self.reach), inputs)
        return match.disparity, logits[:, tolerance].float().contiguous()
