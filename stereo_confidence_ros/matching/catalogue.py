"""Every matcher by its name, with its weights if it has any."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..errors import StereoError
from ..files.outputs import weight_name
from ..networks import weight_format
from ..networks.backbones import load_backbone
from ..networks.layers import channels_last, fold_norms
from .learned.matchers import McCnnAlone, VolumeMatcher, mc_cnn_with_sgm
from .learned.networks import MATCHER_NETWORKS
from .match import Matcher, Needs
from .profile import BAND_ROWS, LEAD_IN_ROWS, PROFILES
from .sgm import Sgm


class _Learned(NamedTuple):
    network: str
    make_matcher: Callable[[Any, Needs], Matcher]


_LEARNED = {
    "graftnet": _Learned("graftnet", VolumeMatcher),
    "graftnet_paper": _Learned("graftnet_paper", VolumeMatcher),
    "amsn": _Learned("amsn", VolumeMatcher),
    "mc_cnn": _Learned("mc_cnn", mc_cnn_with_sgm),
    "mc_cnn_paper": _Learned("mc_cnn", McCnnAlone),
}


@dataclass(frozen=True)
class MatcherModel:
    name: str
    network: Any = None

    def on(self, device: torch.device) -> "MatcherModel":
        """A copy that is ready for inference there."""
        if self.network is None:
            return self
        return MatcherModel(self.name, channels_last(fold_norms(copy.deepcopy(self.network)).to(device)))

    def matcher(self, needs: Needs) -> Matcher:
        if self.network is None:
            return Sgm(PROFILES[self.name], needs)
        return _LEARNED[self.name].make_matcher(self.network, needs)


def _network_file(name: str, place: Path | None) -> Path:
    network = _LEARNED[name].network
    file_name = weight_name(network, weight_format.MATCHER)
    path = weight_format.find_own_or_fallback(file_name, place, weight_format.SHIPPED)
    if not path:
        raise StereoError(f"{name} has no weights: make them with `stereo-confidence train matcher --recipe {network}`")
    return path


def read_network(name: str, path: Path, place: Path | None) -> Any:
    """The network in a weight file. Its backbone is first looked for in `place`."""
    card, tensors = weight_format.read(path)
    if (card.matcher, card.model) != (name, weight_format.MATCHER):
        raise StereoError(f"{path} does not hold the matcher {name}")
    return weight_format.build_model(
        path, lambda: MATCHER_NETWORKS[name](partial(load_backbone, place=place), **card.architecture), tensors
    )


def load_matcher(name: str, place: Path | None = None) -> MatcherModel:
    if name in PROFILES:
        return MatcherModel(name)
    return MatcherModel(name, read_network(_LEARNED[name].network, _network_file(name, place), place))


def matcher_signature(name: str, place: Path | None = None) -> str:
    """Everything that shapes a matcher's costs. Confidence is calibrated for one signature only."""
    constants = {**vars(PROFILES.get(name, PROFILES["sgm"])), "band_rows": BAND_ROWS, "lead_in_rows": LEAD_IN_ROWS}
    if name not in PROFILES:
        constants["sha256"] = weight_format.checksum(_network_file(name, place))
    return json.dumps(constants)
