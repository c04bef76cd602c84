"""Training confidence models for a matcher."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..confidence import ConfidenceModel, load_model
from ..confidence.estimator import Region
from ..datasets import PairFiles
from ..errors import StereoError
from ..matching import Match, Needs, load_matcher
from .confidence_losses import confidence_losses
from .recipe import Recipe
from .supply import PairStream, to_grey
from .trainer import Task

RECENT = 200  # matches, among which the reused ones are drawn


def _new_model(matcher: str, label: str, switches: dict[str, Any], start_from: Path | None) -> ConfidenceModel:
    name = label.partition("-")[0]
    try:
        model = ConfidenceModel(matcher, name, **switches)
    except (TypeError, ValueError) as error:
        raise StereoError(f"the switches of {label} do not fit it: {error}") from error
    if start_from:
        earlier = load_model(matcher, name, start_from, to_retrain=True)
        earlier.caution = 0.0  # it was measured for the weights as they were
        if earlier.architecture == model.architecture:
            return earlier
        if earlier.architecture | {"threshold": None} != model.architecture | {"threshold": None}:
            raise StereoError(f"the weights in {start_from} have other switches than {label}")
        model.estimator = earlier.estimator.requires_grad_(False)  # only the new threshold is to learn
    return model


class ConfidenceTask(Task):
    def __init__(
        self,
        recipe: Recipe,
        files: Sequence[PairFiles],
        start_from: Path | None,
        place: Path | None,
        new_stream: Callable[..., PairStream] = PairStream,
    ) -> None:
        """`place` is where a learned matcher's own weights may lie."""
        super().__init__()
        self._new_stream, self._place, self._matching = new_stream, place, load_matcher(recipe.matcher, place)
        self._recipe, self._files, self._steps = recipe, files, 0
        self.named = {
            label: _new_model(recipe.matcher, label, switches, start_from) for label, switches in recipe.models.items()
        }
        self.models = nn.ModuleDict(self.named)
        needs = (astuple(model.estimator.needs) for model in self.named.values())
        self._needs = Needs(*map(any, zip(*needs, strict=True)))

    def start(self, seed: int, device: torch.device) -> None:
        self._matcher = self._matching.on(device).matcher(self._needs)
        self._stream = self._new_stream(self._recipe.supply, self._files, seed, device, self._needs.colour)
        self._recent: deque[tuple[Match, Tensor]] = deque(maxlen=1 + RECENT * (self._recipe.supply.match_reuse > 1))
        self._chance = random.Random(seed)

    def next_batch(self) -> tuple[Match, Tensor, Region]:
        if self._recent and self._steps % self._recipe.supply.match_reuse:
            return *self._chance.choice(self._recent), self._stream.region()
        pairs, search = next(self._stream)
        match = self._matcher(to_grey(pairs.left), to_grey(pairs.right), 0, search)
        self._recent.append((replace(match, colour=pairs.left.expand(-1, 3, -1, -1).permute(0, 2, 3, 1)), pairs.truth))
        return *self._recent[-1], self._stream.region()

    def forward(self, match: Match, truth: Tensor, region: Region) -> dict[str, Tensor]:
        self._steps += 1
        return {
            f"{label}/{name}": loss
            for label, model in self.named.items()
            for name, loss in confidence_losses(model, match, truth, region, self._steps).items()
        }

    def encode(self, label: str, run: dict[str, Any], steps: int) -> bytes:
        return self.named[label].encode(run, steps, self._place)
