"""Recipes: what to train, on what, and for how long."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from ..errors import StereoError
from ..files.text import read_yaml
from ..matching.learned.networks import MATCHER_NETWORKS
from ..networks.weight_format import MATCHER
from ..settings import CONFIDENCE_NETWORKS, MATCHERS, MEASURES, Checked, setting

SHIPPED = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Schedule(Checked):
    """Training ends when the steps or the minutes run out; the learning rate follows whichever is further on."""

    steps: int = setting(100_000, "The most optimiser steps.", limits=(1, 1e9))
    minutes: float = setting(10.0, "The most time, over all resumed runs.", limits=(1e-3, 1e6))
    learning_rate: float = setting(3e-3, "The peak learning rate.", limits=(1e-8, 1))
    weight_decay: float = setting(0.01, "The decay of weight matrices.", limits=(0, 1))
    see_through_weight: float = setting(
        1.0, "How many times a confidence's loss counts a disparity that is over 10 pixels too small.", limits=(1, 100)
    )
    seed: int = setting(0, "The seed of the initial weights and the data.", limits=(0, 2**31))
    mixed_precision: bool = setting(True, "Use bfloat16 on a GPU, and on a CPU that has it.")
    checkpoint_seconds: float = setting(60.0, "The time between checkpoints.", limits=(0, 1e6))


@dataclass(frozen=True)
class Supply(Checked):
    """The training pairs."""

    batch: int = setting(24, "Pairs per step and process.", limits=(1, 1024))
    height: int = setting(320, "The height of a pair, in pixels.", limits=(32, 2048), step=4)
    width: int = setting(512, "The width of a pair, in pixels.", limits=(64, 2048), step=4)
    real_share: float = setting(0.25, "The share cut from the given data sets; the rest is generated.", limits=(0, 1))
    hopeless_share: float = setting(0.1, "The share that is spoiled in whole or in part.", limits=(0, 1))
    obstacle_share: float = setting(0.0, "The share that gets wires, fences, shelves and the like.", limits=(0, 1))
    worn_share: float = setting(0.0, "The share with strong noise, blur, darkness or compression.", limits=(0, 1))
    reuse: int = setting(12, "How often a scene is photographed, on average.", limits=(1, 1e6))
    match_reuse: int = setting(1, "How often confidence learns from one match, for slow matchers.", limits=(1, 100))
    widest_range: int = setting(256, "The most disparities to search.", choices=(64, 128, 256))
    window: int = setting(2048, "A model learns from a square of at most this side in each pair.", limits=(32, 2048))
    row_step: int = setting(1, "It learns from every nth row of that, to save work.", choices=(1, 2, 4, 8))


@dataclass(frozen=True)
class Recipe:
    matcher: str
    models: dict[str, dict[str, Any]]  # trained side by side on the same pairs: a name, and its model's switches
    schedule: Schedule
    supply: Supply
    leave_out: tuple[str, ...] = ()  # names of scenes
    frozen: tuple[str, ...] = ()  # the parts of a model that stay as they were started from
    fresh: tuple[str, ...] = ()  # and those that start anew
    averaged: bool = False  # whether the result is the mean of the weights before and after the training

    @property
    def trains_matcher(self) -> bool:
        return all(model_name(label) == MATCHER for label in self.models)


def model_name(label: str) -> str:
    """A label is a model's name, with an optional suffix that tells variants apart: `laf-plain`."""
    return label.partition("-")[0]


def _section(kind: Any, values: Any, path: Path) -> Any:
    known = sorted(field.name for field in fields(kind))
    section = kind.__name__.lower()
    if not isinstance(values, dict):
        raise StereoError(f"The {section} in {path} must be a mapping with some of these keys: {', '.join(known)}.")
    for key in values:
        if key not in known:
            raise StereoError(f"The {section} in {path} has the unknown key {key}. It takes {', '.join(known)}.")
    return values


def _models(content: dict[str, Any], path: Path) -> dict[str, dict[str, Any]]:
    models = content.get("models")
    if not (isinstance(models, dict) and models and all(isinstance(each or {}, dict) for each in models.values())):
        raise StereoError(f"The models in {path} must map names to switches, such as `laf_fast: {{}}`.")
    of_matcher = content["matcher"] in MATCHER_NETWORKS and str(next(iter(models))).startswith(MATCHER)
    names = (MATCHER,) if of_matcher else CONFIDENCE_NETWORKS + MEASURES
    for label in map(str, models):
        if model_name(label) not in names or not label.replace("-", "_").isidentifier():
            raise StereoError(
                f"The model {label} in {path} must be one of {', '.join(names)}, with an optional -suffix."
            )
    return {label: switches or {} for label, switches in models.items()}


def _names(content: dict[str, Any], key: str, path: Path) -> tuple[str, ...]:
    names = content.get(key, [])
    if not isinstance(names, list):
        raise StereoError(f"The value of {key} in {path} must be a list of names.")
    return tuple(map(str, names))


def _is_averaged(content: dict[str, Any], path: Path) -> bool:
    averaged = content.get("averaged", False)
    if not isinstance(averaged, bool):
        raise StereoError(f"The value of averaged in {path} must be true or false.")
    return averaged


def _recipe(content: dict[str, Any], path: Path) -> Recipe:
    if content.get("matcher") not in MATCHERS:
        raise StereoError(f"The matcher in {path} must be one of {', '.join(MATCHERS)}.")
    return Recipe(
        matcher=content["matcher"],
        models=_models(content, path),
        schedule=Schedule(**content["schedule"]),
        supply=Supply(**content["supply"]),
        leave_out=_names(content, "leave_out", path),
        frozen=_names(content, "frozen", path),
        fresh=_names(content, "fresh", path),
        averaged=_is_averaged(content, path),
    )


def _merged(shared: dict[str, Any], stage: dict[str, Any], path: Path) -> dict[str, Any]:
    """A stage's keys replace the shared ones. In `schedule` and `supply`, they do so one by one."""
    content = _section(Recipe, shared, path) | _section(Recipe, stage, path)
    for key, kind in (("schedule", Schedule), ("supply", Supply)):
        content[key] = _section(kind, shared.get(key, {}), path) | _section(kind, stage.get(key, {}), path)
    return content


def read_stages(name: str) -> list[Recipe]:
    """A shipped recipe by its name, or a YAML file by its path.

    One that lists no `stages` is a single stage. In that list, a shipped recipe's name stands for its stages.
    """
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise StereoError(f"{name} is neither a file nor one of the recipes {', '.join(sorted(shipped))}.")
    shared = read_yaml(path)
    listed = shared.pop("stages", [{}])
    if not (isinstance(listed, list) and listed):
        raise StereoError(f"The stages in {path} must be a list with one mapping for each stage.")
    stages = []
    for stage in listed:
        if not isinstance(stage, str):
            stages.append(_recipe(_merged(shared, stage, path), path))
        elif stage in shipped:
            stages += read_stages(stage)
        else:
            raise StereoError(f"The stage {stage} in {path} is none of the recipes {', '.join(sorted(shipped))}.")
    if len({stage.trains_matcher for stage in stages}) > 1:
        raise StereoError(f"The stages in {path} must all train a matcher, or all train confidence.")
    return stages


def read_recipe(name: str) -> Recipe:
    """A recipe that has a single stage."""
    first, *others = read_stages(name)
    if others:
        raise StereoError(f"The recipe {name} has several stages.")
    return first


def rescheduled(stages: list[Recipe], minutes: float | None, steps: int | None, seed: int | None) -> list[Recipe]:
    """The stages share the given minutes and steps in the recipe's proportions. Their seeds count up from `seed`."""
    flags = {"minutes": minutes, "steps": steps, "seed": seed}
    Schedule().changed({name: value for name, value in flags.items() if value is not None})  # checks them
    all_minutes = sum(stage.schedule.minutes for stage in stages)
    all_steps = sum(stage.schedule.steps for stage in stages)
    results = []
    for number, stage in enumerate(stages):
        schedule = stage.schedule
        if minutes is not None:
            schedule = replace(schedule, minutes=minutes * (schedule.minutes / all_minutes))
        if steps is not None:
            schedule = replace(schedule, steps=max(round(steps * schedule.steps / all_steps), 1))
        if seed is not None:
            schedule = replace(schedule, seed=seed + number)
        results.append(replace(stage, schedule=schedule))
    return results
