"""`stereo-confidence train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..errors import StereoError
from ..settings import MATCHERS


@dataclass(frozen=True)
class _FromRecipe:
    out: Path
    """The folder for the weights, TensorBoard logs and the checkpoint. A killed run resumes from it."""
    recipe: str
    data: tuple[Path, ...] = ()
    """Folders of data sets, as downloaded."""
    minutes: float | None = None
    """A time budget instead of the recipe's."""
    steps: int | None = None
    """A number of steps instead of the recipe's."""
    seed: int | None = None
    """A seed instead of the recipe's."""
    start_from: Path | None = None
    """A weight file, or a folder of them, to go on from."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. For several GPUs, start the command through torchrun."""
    overwrite: bool = False
    """Replace weight files in the output folder."""

    def _train(self, of_matcher: bool, matcher: str | None = None) -> None:
        from ..training.recipe import read_recipe
        from ..training.runs import train

        recipe = read_recipe(self.recipe)
        if recipe.trains_matcher != of_matcher:
            raise StereoError(f"{self.recipe} is a recipe for `train {'confidence' if of_matcher else 'matcher'}`")
        changes = {name: value for name in ("minutes", "steps", "seed") if (value := getattr(self, name)) is not None}
        recipe = replace(recipe, matcher=matcher or recipe.matcher, schedule=replace(recipe.schedule, **changes))
        for path in train(recipe, self.data, self.out, self.device, self.start_from, self.overwrite):
            print(f"wrote {path}")


@dataclass(frozen=True)
class TrainConfidence(_FromRecipe):
    """Train confidence models on generated scenes and, if given, data sets with ground truth.

    Example: stereo-confidence train confidence --data middlebury2006 --minutes 10 --out my_weights
    """

    recipe: str = "laf_fast"
    """The name of a shipped recipe, or a YAML file."""
    matcher: str | None = None
    """A matcher instead of the recipe's. A learned one's weights come from the output folder, or ship."""

    def run(self) -> None:
        if self.matcher not in (None, *MATCHERS):
            raise StereoError(f"matcher must be one of {', '.join(MATCHERS)}, not {self.matcher!r}")
        self._train(of_matcher=False, matcher=self.matcher)


@dataclass(frozen=True)
class TrainMatcher(_FromRecipe):
    """Train a learned matcher on generated scenes and, if given, data sets. Train its confidence afterwards.

    Example: stereo-confidence train matcher --recipe mc_cnn --minutes 10 --out my_weights
    """

    recipe: str = "graftnet"
    """The name of a shipped recipe, or a YAML file."""

    def run(self) -> None:
        self._train(of_matcher=True)
