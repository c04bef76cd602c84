"""Public data sets, folders of pairs and generated scenes."""

from .layouts import find_pairs
from .sample import PairFiles, Sample

__all__ = ["PairFiles", "Sample", "find_pairs"]
