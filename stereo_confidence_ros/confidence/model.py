"""A confidence estimator with its ThresNet, and finding the weights that were calibrated for a matcher."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import StereoError
from ..kernels.nn.fused import rescaled
from ..matching import Match, matcher_signature
from ..networks import weight_format
from ..settings import CONFIDENCE_NETWORKS
from .ccnn import Ccnn
from .estimator import TOLERANCES, Estimator
from .laf import PaperLaf
from .laf_fast.network import FastLaf
from .laf_fast.released import ReleasedLaf
from .measures import Measure
from .thresnet import new_thresnet

CUES_VERSION = 1  # rises whenever what the models read from a Match changes its meaning
_FAST_VERSIONS: dict[int, type[Estimator]] = {1: ReleasedLaf, 2: FastLaf}


def _fast_laf(version: int, **switches: Any) -> Estimator:
    if version not in _FAST_VERSIONS:
        raise ValueError(f"version must be 1 or 2, not {version!r}")
    return _FAST_VERSIONS[version](**switches)


_NETWORKS: dict[str, Callable[..., Estimator]] = {"laf_fast": _fast_laf, "laf": PaperLaf, "ccnn": Ccnn}


class ConfidenceModel(nn.Module):
    """Untrained when constructed; `load_model` gives a trained one. `switches` go to the network's constructor.

    `threshold` is the form of ThresNet. `caution` is a safety margin that is taken off every log-odds,
    either one for all tolerances or a list with one for each of TOLERANCES.
    """

    def __init__(
        self, matcher: str, name: str, threshold: str = "frame", caution: float | list[float] = 0.0, **switches: Any
    ) -> None:
        super().__init__()
        if name == "laf_fast":
            switches = {"version": max(_FAST_VERSIONS)} | switches
        self.matcher = matcher
        self.name = name
        self.caution = caution
        if len(self._margins()) != len(TOLERANCES):
            raise ValueError(f"caution must be one number or a list of {len(TOLERANCES)}, not {caution!r}")
        self.architecture = {"threshold": threshold, **switches}
        self.estimator = _NETWORKS[name](**switches) if name in CONFIDENCE_NETWORKS else Measure(name, **switches)
        self.thresnet = new_thresnet(threshold) if name in CONFIDENCE_NETWORKS else None

    def _margins(self) -> list[float]:
        margins = self.caution if isinstance(self.caution, list) else [self.caution] * len(TOLERANCES)
        return [float(margin) for margin in margins]

    def estimate(self, match: Match, tolerance: float, adaptive: bool) -> tuple[Tensor, Tensor]:
        """The disparity, and the log-odds that it is within `tolerance` pixels."""
        index = TOLERANCES.index(tolerance)
        disparity, logit = self.estimator.estimate(match, index)
        if adaptive and self.thresnet is not None:
            logit = self.thresnet(match, disparity, logit, index)
        margin = self._margins()[index]
        if margin:
            caution = torch.full((len(logit),), margin, device=logit.device)
            logit = rescaled(logit, caution, torch.ones(1, device=logit.device))
        return disparity, logit

    def encode(self, recipe: dict[str, Any], steps: int, place: Path | None = None) -> bytes:
        """The content of a weight file. `place` is where a learned matcher's own weights may lie."""
        switches = self.architecture | {"caution": self.caution}
        card = weight_format.Card(self.matcher, self.name, _calibration(self.matcher, place), switches, recipe, steps)
        return weight_format.encode(self, card)


def stored_switches(name: str, switches: dict[str, Any]) -> dict[str, Any]:
    """A file's switches, completed: where it names none, it has the shape of release 0.1.0."""
    released = {"threshold": "logit", "version": 1} if name == "laf_fast" else {"threshold": "logit"}
    # Some files of version 1 say that they lack a part which no version has any more.
    return released | {key: value for key, value in switches.items() if (key, value) != ("verify", False)}


def _calibration(matcher: str, place: Path | None) -> dict[str, Any]:
    return {"matcher": matcher_signature(matcher, place), "cues": CUES_VERSION}


def load_model(matcher: str, name: str, place: Path | None = None, to_retrain: bool = False) -> ConfidenceModel:
    """From a file, a folder or the shipped weights. Those of another matcher serve only `to_retrain`."""
    path = weight_format.find(matcher, name, place or weight_format.SHIPPED, any_matcher=to_retrain)
    card, tensors = weight_format.read(path)
    if card.model != name or (card.matcher != matcher and not to_retrain):
        raise StereoError(f"{path} holds {card.model} for matcher {card.matcher or 'none'}, not {name} for {matcher}.")
    if not to_retrain and card.calibrated_on != _calibration(matcher, place):
        raise StereoError(
            f"{path} was calibrated on another version of matcher {matcher} or of its cues. "
            f"Train it again with `stereo-confidence train confidence --start-from {path}`."
        )
    switches = stored_switches(name, card.architecture)
    return weight_format.build_model(path, lambda: ConfidenceModel(matcher, name, **switches), tensors)
