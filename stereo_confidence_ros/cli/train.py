"""`stereo-confidence train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..errors import StereoError
from ..settings import MATCHERS


@dataclass(frozen=True)
class _FromRecipe:
    out: Path
    """The weights, TensorBoard logs and the checkpoint are written to this folder. A stopped run resumes from it."""
    data: tuple[Path, ...] = ()
    """Each entry is a data set's folder as it was downloaded."""
    minutes: float | None = None
    """Train for this many minutes in all, instead of the recipe's."""
    steps: int | None = None
    """Train for this many steps in all, instead of the recipe's."""
    seed: int | None = None
    """Use this random seed, instead of the recipe's."""
    start_from: Path | None = None
    """Training starts from this weight file, or from those in this folder."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Training runs on this device. For several GPUs, start the command through torchrun."""
    overwrite: bool = False
    """Replace weight files in the output folder."""

    def _train(self, recipe_name: str, of_matcher: bool, matcher: str | None = None) -> None:
        from ..training.recipe import read_stages, rescheduled
        from ..training.runs import train_stages

        stages = read_stages(recipe_name)
        if stages[0].trains_matcher != of_matcher:
            command = "matcher" if stages[0].trains_matcher else "confidence"
            raise StereoError(f"{recipe_name} is a recipe for `train {command}`.")
        stages = rescheduled(stages, self.minutes, self.steps, self.seed)
        stages = [replace(stage, matcher=matcher or stage.matcher) for stage in stages]
        for path in train_stages(stages, self.data, self.out, self.device, self.start_from, self.overwrite):
            print(f"The weights are in {path}")


@dataclass(frozen=True)
class TrainConfidence(_FromRecipe):
    """Train confidence models on generated scenes and, if given, data sets with ground truth.

    Example: stereo-confidence train confidence --data middlebury2006 --minutes 10 --out my_weights
    """

    recipe: str | None = None
    """Name a shipped recipe, or a YAML file. The default is laf_fast on a GPU, and laf_fast_cpu on a CPU."""
    matcher: str | None = None
    """Use this matcher, instead of the recipe's. Its weights in the output folder come before the shipped ones."""

    def run(self) -> None:
        if self.matcher not in (None, *MATCHERS):
            raise StereoError(f"matcher must be one of {', '.join(MATCHERS)}, not {self.matcher!r}.")

        from ..training.runs import default_confidence_recipe

        recipe_name = self.recipe or default_confidence_recipe(self.device, self.out)
        self._train(recipe_name, of_matcher=False, matcher=self.matcher)


@dataclass(frozen=True)
class TrainMatcher(_FromRecipe):
    """Train a learned matcher on generated scenes and, if given, data sets. Train its confidence afterwards.

    Example: stereo-confidence train matcher --recipe mc_cnn --minutes 10 --out my_weights
    """

    recipe: str = "graftnet"
    """Name a shipped recipe, or a YAML file."""

    def run(self) -> None:
        self._train(self.recipe, of_matcher=True)
