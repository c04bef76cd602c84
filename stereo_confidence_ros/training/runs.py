"""From a recipe to weight files, for confidence models and matchers alike."""

import copy
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from ..confidence.model import stored_switches
from ..datasets import PairFiles, find_pairs
from ..errors import StereoError
from ..files.outputs import refuse_to_replace, weight_name, write_whole
from ..networks import weight_format
from .confidence import ConfidenceTask
from .matcher import MatcherTask
from .recipe import Recipe, model_name, read_stages
from .trainer import CHECKPOINT, Trainer

GPU_RECIPE = "laf_fast"
CPU_RECIPE = "laf_fast_cpu"


def _unfinished_run(out: Path) -> dict[str, Any]:
    """How the checkpoint in `out` describes its run. Without a readable checkpoint, this is empty."""
    try:
        with safetensors.safe_open(out / CHECKPOINT, "pt") as file:
            return json.loads((file.metadata() or {}).get("run", "{}"))
    except (FileNotFoundError, safetensors.SafetensorError):
        return {}  # the trainer reports a damaged checkpoint


def _stage_folders(count: int, out: Path) -> list[Path]:
    return [*(out / f"stage{number}" for number in range(1, count)), out]


def default_confidence_recipe(device: str, out: Path) -> str:
    """The recipe whose steps suit the device, unless a run of the other one waits in `out`."""
    for name in (GPU_RECIPE, CPU_RECIPE):
        stages = read_stages(name)
        for stage, folder in zip(stages, _stage_folders(len(stages), out), strict=True):
            if _unfinished_run(folder).get("supply", {}).get("batch") == stage.supply.batch:
                return name
    return GPU_RECIPE if device != "cpu" and torch.cuda.is_available() else CPU_RECIPE


def _recipes_behind(recipe: Recipe, start_from: Path) -> list[dict[str, Any]]:
    paths = [weight_format.find(recipe.matcher, model_name(label), start_from, True) for label in recipe.models]
    return [weight_format.read(path)[0].recipe for path in paths]


def _weight_paths(recipe: Recipe, out: Path) -> dict[str, Path]:
    return {label: out / weight_name(recipe.matcher, label) for label in recipe.models}


def _training_pairs(recipe: Recipe, data: Sequence[Path]) -> list[PairFiles]:
    files = [pair for root in data for pair in find_pairs(root, need_truth=True)]
    return [pair for pair in files if not set(pair.name.split("/")) & set(recipe.leave_out)]


def _describe_run(recipe: Recipe, data: Sequence[Path], start_from: Path | None) -> dict[str, Any]:
    run = asdict(recipe) | {"data": [root.resolve().name for root in data], "pairs": len(_training_pairs(recipe, data))}
    if start_from:
        run["started_from"] = _recipes_behind(recipe, start_from)
    return run


def _is_finished(recipe: Recipe, data: Sequence[Path], out: Path, start_from: Path | None) -> bool:
    """Whether `out` holds the weights of exactly this run."""
    paths = _weight_paths(recipe, out).values()
    if not all(path.is_file() for path in paths):
        return False
    run = json.loads(json.dumps(_describe_run(recipe, data, start_from)))
    return all(run.items() <= weight_format.read(path)[0].recipe.items() for path in paths)


def _mean_weights(before: dict[str, Tensor], after: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: (before[name] + tensor.cpu()) / 2 if tensor.is_floating_point() else tensor
        for name, tensor in after.items()
    }


def train_stages(
    stages: Sequence[Recipe],
    data: Sequence[Path],
    out: Path,
    device: str = "auto",
    start_from: Path | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Each stage starts from the one before it. The last writes into `out`, and the others into folders there."""
    *earlier, last = stages
    refuse_to_replace(list(_weight_paths(last, out).values()), overwrite)
    folders = _stage_folders(len(stages), out)
    if (out / CHECKPOINT).exists() and not folders[0].exists():
        # This run began when its recipe had only the first stage, and it ends as it began.
        return train(stages[0], data, out, device, start_from, overwrite)
    for stage, folder in zip(earlier, folders, strict=False):
        if not _is_finished(stage, data, folder, start_from):
            train(stage, data, folder, device, start_from, overwrite, place=out)
        start_from = folder
    return train(last, data, out, device, start_from, overwrite)


def train(
    recipe: Recipe,
    data: Sequence[Path],
    out: Path,
    device: str = "auto",
    start_from: Path | None = None,
    overwrite: bool = False,
    place: Path | None = None,
) -> list[Path]:
    """Writes one weight file per model into `out`, and returns those that this process wrote.

    A backbone, or the weights of the matcher that a confidence is for, are first looked for in `place` or else `out`.
    """
    paths = _weight_paths(recipe, out)
    refuse_to_replace(list(paths.values()), overwrite)
    if recipe.averaged and (recipe.fresh or not start_from):
        raise StereoError("An averaged recipe needs --start-from, and can have no fresh parts.")
    files = _training_pairs(recipe, data)
    run = _describe_run(recipe, data, start_from)

    unfinished = _unfinished_run(out)
    if unfinished and not recipe.trains_matcher:
        # The run goes on as it began, although the default shape and the shipped weights may have changed since.
        begun = unfinished.get("architectures", {})
        models = {
            label: stored_switches(model_name(label), begun.get(label, {})) | switches
            for label, switches in recipe.models.items()
        }
        recipe = replace(recipe, models=models)
        if start_from and "started_from" in unfinished:
            run["started_from"] = unfinished["started_from"]

    trainer = Trainer(recipe.schedule, device)
    task = (MatcherTask if recipe.trains_matcher else ConfidenceTask)(recipe, files, start_from, place or out)
    if isinstance(task, ConfidenceTask):
        run["architectures"] = {label: model.architecture for label, model in task.named.items()}
    initial = copy.deepcopy(task.state_dict()) if recipe.averaged else {}
    out.mkdir(parents=True, exist_ok=True)
    progress = trainer.fit(task, out, run | {"schedule": recipe.schedule.seed})
    if recipe.averaged:
        task.load_state_dict(_mean_weights(initial, task.state_dict()))
    if trainer.is_main:
        for label, path in paths.items():
            write_whole(path, task.encode(label, run | {"seconds": round(progress.seconds)}, progress.steps))
        (out / CHECKPOINT).unlink(missing_ok=True)
    trainer.wait_for_everyone()  # the next stage reads these files
    return list(paths.values()) if trainer.is_main else []
