"""What the versions of `laf_fast` share: they rate cells, and a head turns those into pixels."""

from typing import Any, NamedTuple

from torch import Tensor

from ...matching import Match, Needs
from ..estimator import WHOLE, Estimator, Prediction, Region
from .pixel_cues import Surroundings
from .pixel_head import PixelHead


class RatedCells(NamedTuple):
    surroundings: Surroundings
    context: Tensor  # its first plane is the log-odds that the cell's final disparity is right
    slope_logits: Tensor
    head_logit: Tensor  # that the head would change a pixel of the cell
    doubt: Tensor
    parts: dict[str, Any]  # for the losses


class CellEstimator(Estimator):
    needs = Needs(halved=True)
    head: PixelHead

    def rate_cells(self, match: Match) -> RatedCells:
        raise NotImplementedError

    def forward(self, match: Match, region: Region = WHOLE) -> Prediction:
        """Without the fixed rules of `doubt`, which training would learn to undo."""
        cells = self.rate_cells(match)
        disparity, logits, pixel_parts = self.head(cells.surroundings, cells.context, region)
        return Prediction(disparity, logits, cells.parts | pixel_parts)

    def estimate(self, match: Match, tolerance: int) -> tuple[Tensor, Tensor]:
        cells = self.rate_cells(match)
        ratings = (cells.slope_logits, cells.head_logit, cells.doubt)
        return self.head.estimate(cells.surroundings, cells.context, *ratings, tolerance)
