"""Generated stereo scenes with exact ground truth. All of it is batched PyTorch, and runs on any device."""

from .batch import Dice, Pairs
from .render import render_scenes
from .sensor import photograph, spoil

__all__ = ["Dice", "Pairs", "photograph", "render_scenes", "spoil"]
