"""`stereo-confidence train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class TrainConfidence:
    """Train confidence models on generated scenes and, if given, data sets with ground truth.

    Example: stereo-confidence train confidence --data middlebury2006 --minutes 10 --out my_weights
    """

    out: Path
    """The folder for the weights, TensorBoard logs and the checkpoint. A killed run resumes from it."""
    recipe: str = "laf_fast"
    """The name of a shipped recipe, or a YAML file."""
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

    def run(self) -> None:
        from ..training.confidence import train_confidence
        from ..training.recipe import read_recipe

        recipe = read_recipe(self.recipe)
        changes = {
            name: getattr(self, name) for name in ("minutes", "steps", "seed") if getattr(self, name) is not None
        }
        recipe = replace(recipe, schedule=replace(recipe.schedule, **changes))
        for path in train_confidence(recipe, self.data, self.out, self.device, self.start_from, self.overwrite):
            print(f"wrote {path}")
