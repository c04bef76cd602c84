"""Generated stereo scenes with exact ground truth. All of it is batched PyTorch, and runs on any device."""

from .batch import Dice, Pairs, joined
from .render import render_scenes
from .sensor import photograph, spoil

__all__ = ["Dice", "Pairs", "joined", "photograph", "render_scenes", "spoil"]
