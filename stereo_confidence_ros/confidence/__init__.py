"""From a `Match` to a calibrated confidence, and from that to the pixels that are kept."""

from .model import ConfidenceModel, load_model
from .selection import cut_to_budget

__all__ = ["ConfidenceModel", "cut_to_budget", "load_model"]
