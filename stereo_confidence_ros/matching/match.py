"""What a matcher hands on. The cost volume itself never leaves it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import torch

TOP_K = 7
MAX_COST = 511

# Planes of `Match.cues`. Winners count from `min_disparity`. A disparity that was not searched costs MAX_COST.
WINNER = 0  # the disparity of lowest cost; the lowest of a tie
BEST = 1  # its cost
BELOW = 2  # the costs of its two neighbours; if only one was searched, both are that one
ABOVE = 3
RIVAL = 4  # the lowest cost more than one disparity from the winner
RIGHT_WINNER = 5  # the winner of the right pixel that this pixel matches, read off the same volume
RIGHT_BEST = 6  # its cost
CUE_COUNT = 7

# Planes of `Match.curve`, after the TOP_K lowest costs in ascending order.
SECOND_MINIMUM = TOP_K  # the lowest other local minimum, or the highest cost if there is none
COST_SUM = TOP_K + 1
SQUARE_SUM = TOP_K + 2
CURVE_COUNT = TOP_K + 3


@dataclass(frozen=True)
class Match:
    """A batch of N matched pairs, on one device."""

    image: torch.Tensor  # uint8 NxHxW: the grey left view
    right: torch.Tensor  # and the right one
    disparity: torch.Tensor  # float32 NxHxW: sub-pixel x_left - x_right
    cues: torch.Tensor  # int16 NxCUE_COUNTxHxW
    min_disparity: int
    disparity_range: int
    curve: torch.Tensor | None = None  # int32 NxCURVE_COUNTxHxW, on request
    halved: Match | None = None  # the same pairs matched at half size, on request
    colour: torch.Tensor | None = None  # uint8 NxHxWx3: the left view, if it has colour and a model reads it

    def probabilities(self) -> torch.Tensor:
        """float32 NxTOP_KxHxW, descending: LAF-Net's softmax of -100 cost / |costs|, over the lowest costs."""
        assert self.curve is not None, "match with Needs(curve=True)"
        norm = self.curve[:, SQUARE_SUM, None].float().add(1e-6).sqrt()
        return (self.curve[:, :TOP_K] * (-100 / norm)).softmax(1)


@dataclass(frozen=True)
class Needs:
    """The optional parts of a `Match` that a confidence model reads. Each costs time."""

    curve: bool = False
    halved: bool = False
    colour: bool = False
    narrowed: bool = False  # this one saves time: the full size searches only where the half-size match points


class Matcher(Protocol):
    def __call__(self, left: torch.Tensor, right: torch.Tensor, min_disparity: int, disparity_range: int) -> Match:
        """Matches grey uint8 NxHxW views."""
