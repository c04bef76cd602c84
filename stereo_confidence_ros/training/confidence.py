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
from .recipe import Recipe, model_name
from .supply import PairStream, to_grey
from .trainer import Task

RECENT = 200  # matches, among which the reused ones are drawn
FREEZABLE = {"estimator": "estimator", "network": "estimator.network"}  # a recipe's name for a part, and its path

Matches = tuple[Match, ...]  # of the same pairs


def _new_model(recipe: Recipe, label: str, start_from: Path | None) -> ConfidenceModel:
    """Switches that the recipe does not name are those of the weights that it starts from."""
    name = model_name(label)
    earlier = load_model(recipe.matcher, name, start_from, to_retrain=True) if start_from else None
    switches = (earlier.architecture if earlier else {}) | recipe.models[label]
    try:
        model = ConfidenceModel(recipe.matcher, name, **switches)
    except (TypeError, ValueError) as error:
        raise StereoError(f"The switches of {label} do not fit that model: {error}") from error
    freezable = set(FREEZABLE) if switches.get("planes") else {"estimator"}
    if not set(recipe.frozen) <= freezable or (recipe.frozen and not (earlier and model.thresnet)):
        raise StereoError(
            "A confidence recipe can freeze only `estimator`, or the `network` before a plane check. "
            "That needs --start-from and a ThresNet."
        )
    if not set(recipe.fresh) <= {"thresnet"}:
        raise StereoError("In a confidence recipe, only `thresnet` can be fresh.")
    if earlier is None:
        return model
    changed = {key for key, value in model.architecture.items() if earlier.architecture.get(key) != value}
    added = changed & {"planes"} if switches.get("planes") else set()
    if changed - added - {"threshold"}:
        raise StereoError(f"The weights in {start_from} differ from {label} in {', '.join(sorted(changed))}.")
    model.estimator.load_state_dict(earlier.estimator.state_dict(), strict=not added)
    if "threshold" not in changed and not recipe.fresh:
        model.thresnet = earlier.thresnet
    frozen = ("estimator",) if changed == {"threshold"} else recipe.frozen
    for part in frozen:
        model.get_submodule(FREEZABLE[part]).requires_grad_(False)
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
        self._recipe = recipe
        self._files = files
        self._place = place
        self._new_stream = new_stream
        self._matching = load_matcher(recipe.matcher, place)
        self._steps = 0
        self.named = {label: _new_model(recipe, label, start_from) for label in recipe.models}
        self.models = nn.ModuleDict(self.named)
        needs = (astuple(model.estimator.needs) for model in self.named.values())
        self._needs = Needs(*map(any, zip(*needs, strict=True)))
        # A model must learn from the search that it will get in use, so there may be two matches of each batch.
        self._narrowings = sorted({model.estimator.needs.narrowed for model in self.named.values()})

    def start(self, seed: int, device: torch.device) -> None:
        matching = self._matching.on(device)
        self._matchers = [matching.matcher(replace(self._needs, narrowed=each)) for each in self._narrowings]
        self._stream = self._new_stream(self._recipe.supply, self._files, seed, device, self._needs.colour)
        reuses_matches = self._recipe.supply.match_reuse > 1
        self._recent: deque[tuple[Matches, Tensor]] = deque(maxlen=1 + RECENT if reuses_matches else 1)
        self._chance = random.Random(seed)

    def next_batch(self) -> tuple[Matches, Tensor, Region, int]:
        matches, truth = self._next_matches()
        self._steps += 1
        # On a GPU, each new value would be recorded anew.
        return matches, truth, self._stream.region(), 0 if truth.is_cuda else self._steps

    def _next_matches(self) -> tuple[Matches, Tensor]:
        if self._recent and self._steps % self._recipe.supply.match_reuse:
            return self._chance.choice(self._recent)
        pairs, search = next(self._stream)
        views = (to_grey(pairs.left), to_grey(pairs.right))
        colour = pairs.left.expand(-1, 3, -1, -1).permute(0, 2, 3, 1)
        matches = tuple(replace(matcher(*views, 0, search), colour=colour) for matcher in self._matchers)
        self._recent.append((matches, pairs.truth))
        return matches, pairs.truth

    def forward(self, matches: Matches, truth: Tensor, region: Region, step: int) -> dict[str, Tensor]:
        weight = self._recipe.schedule.see_through_weight
        by_narrowing = dict(zip(self._narrowings, matches, strict=True))
        return {
            f"{label}/{name}": loss
            for label, model in self.named.items()
            for name, loss in confidence_losses(
                model, by_narrowing[model.estimator.needs.narrowed], truth, region, step, weight
            ).items()
        }

    def encode(self, label: str, run: dict[str, Any], steps: int) -> bytes:
        return self.named[label].encode(run, steps, self._place)
