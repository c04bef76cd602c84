"""Training confidence models for a matcher."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import weights
from ..confidence import ConfidenceModel, load_model
from ..datasets import PairFiles, find_pairs
from ..errors import StereoError
from ..matching import Match, Needs, make_matcher
from ..outputs import refuse_to_replace, write_whole
from .confidence_losses import confidence_losses
from .recipe import Recipe
from .supply import PairStream, to_grey
from .trainer import CHECKPOINT, Task, Trainer


def _new_model(matcher: str, label: str, switches: dict[str, Any], start_from: Path | None) -> ConfidenceModel:
    name = label.partition("-")[0]
    try:
        model = ConfidenceModel(matcher, name, **switches)
    except (TypeError, ValueError) as error:
        raise StereoError(f"the switches of {label} do not fit it: {error}") from error
    if start_from:
        earlier = load_model(matcher, name, start_from)
        if earlier.architecture == model.architecture:
            return earlier
        if earlier.architecture | {"threshold": None} != model.architecture | {"threshold": None}:
            raise StereoError(f"the weights in {start_from} have other switches than {label}")
        model.estimator = earlier.estimator.requires_grad_(False)  # only the new threshold is to learn
    return model


class ConfidenceTask(Task):
    def __init__(self, recipe: Recipe, files: Sequence[PairFiles], start_from: Path | None) -> None:
        super().__init__()
        self._recipe, self._files, self._steps = recipe, files, 0
        self.named = {
            label: _new_model(recipe.matcher, label, switches, start_from) for label, switches in recipe.models.items()
        }
        self.models = nn.ModuleDict(self.named)
        needs = (astuple(model.estimator.needs) for model in self.named.values())
        self._matcher = make_matcher(recipe.matcher, Needs(*map(any, zip(*needs, strict=True))))

    def start(self, seed: int, device: torch.device) -> None:
        self._stream = PairStream(self._recipe.supply, self._files, seed, device)

    def next_batch(self) -> tuple[Match, Tensor]:
        pairs, search = next(self._stream)
        match = self._matcher(to_grey(pairs.left), to_grey(pairs.right), 0, search)
        return replace(match, colour=pairs.left.permute(0, 2, 3, 1)), pairs.truth

    def forward(self, match: Match, truth: Tensor) -> dict[str, Tensor]:
        self._steps += 1
        return {
            f"{label}/{name}": loss
            for label, model in self.named.items()
            for name, loss in confidence_losses(model.estimator(match), model.thresnet, truth, self._steps).items()
        }


def train_confidence(
    recipe: Recipe,
    data: Sequence[Path],
    out: Path,
    device: str = "auto",
    start_from: Path | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Writes one weight file per model into `out`, and returns those that this process wrote."""
    paths = {label: out / weights.file_name(recipe.matcher, label) for label in recipe.models}
    refuse_to_replace(list(paths.values()), overwrite)
    files = [pair for root in data for pair in find_pairs(root, need_truth=True)]
    files = [pair for pair in files if not set(pair.name.split("/")) & set(recipe.leave_out)]
    run = asdict(recipe) | {"data": [root.resolve().name for root in data], "pairs": len(files)}
    if start_from:
        run["started_from"] = [
            weights.read(weights.find(recipe.matcher, label.partition("-")[0], start_from))[0].recipe
            for label in recipe.models
        ]
    trainer = Trainer(recipe.schedule, device)
    task = ConfidenceTask(recipe, files, start_from)
    out.mkdir(parents=True, exist_ok=True)
    progress = trainer.fit(task, out, run | {"schedule": recipe.schedule.seed})
    if not trainer.is_main:
        return []
    for label, model in task.named.items():
        write_whole(paths[label], model.encode(run | {"seconds": round(progress.seconds)}, progress.steps))
    (out / CHECKPOINT).unlink(missing_ok=True)
    return list(paths.values())
