"""The weight file format, and finding weight files.

A weight file is a safetensors file. Its metadata has `format_version`, a `card` in JSON, and the `sha256` of the
card and the tensors.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
from torch import Tensor, nn

from ..errors import StereoError
from ..files.outputs import weight_name

FORMAT_VERSION = "1"
SHIPPED = Path(__file__).parent.parent / "weights"
MATCHER = "matcher"
Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True)
class Card:
    """What a weight file holds and how it came about."""

    matcher: str
    model: str  # a confidence, or MATCHER for the matcher itself; without a matcher, mono or a backbone
    calibrated_on: dict[str, Any]  # the matcher's signature and the version of the cues
    architecture: dict[str, Any]
    recipe: dict[str, Any]
    steps: int


def find(matcher: str, confidence: str, place: Path, any_matcher: bool = False) -> Path:
    """Returns `place` if it is a file. If it is a folder, returns its file for this matcher and confidence."""
    if not place.is_dir():
        return place
    path = place / weight_name(matcher, confidence)
    if any_matcher and not path.exists():
        path = min(place.glob(weight_name("*", confidence)), default=path)
    if not path.exists():
        others = [other.name.split(".")[:2] for other in sorted(place.glob(weight_name("*", "*")))]
        offered = [" with ".join(names) for names in others if names[1] != MATCHER]
        raise StereoError(
            f"The confidence {confidence} is not calibrated for matcher {matcher}, because there is no {path}. "
            f"That folder has {', '.join(offered) or 'no weights'}."
        )
    return path


def find_own_or_fallback(name: str, place: Path | None, fallback: Path) -> Path | None:
    """The file of this name in the user's folder or beside the user's file, or else in the fallback folder."""
    folders = [place if place.is_dir() else place.parent] if place else []
    return next((folder / name for folder in (*folders, fallback) if (folder / name).is_file()), None)


def _digest(card: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].dtype}{tuple(tensors[name].shape)}".encode())
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _distinct_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Unlike `state_dict`, names a shared layer once. A frozen backbone has a file of its own."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor for name, tensor in named if ".backbone." not in name}


def encode(model: nn.Module, card: Card, half_kernels: bool = False) -> bytes:
    """With `half_kernels`, the convolutions' kernels are stored in 16 bits, which halves the file."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in _distinct_tensors(model).items()}
    if half_kernels:
        tensors |= {name: tensor.half() for name, tensor in tensors.items() if tensor.ndim >= 4}
    text = json.dumps(asdict(card))
    metadata = {"format_version": FORMAT_VERSION, "card": text, "sha256": _digest(text, tensors)}
    return safetensors.torch.save(tensors, metadata)


def read(path: Path) -> tuple[Card, dict[str, Tensor]]:
    if not path.is_file():
        raise StereoError(f"There is no weight file at {path}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
    except (safetensors.SafetensorError, OSError) as error:
        raise StereoError(f"The weight file {path} is damaged or not safetensors: {error}") from error
    if "format_version" not in metadata:
        raise StereoError(f"{path} has no format version, so it was not made by `stereo-confidence train`.")
    if metadata["format_version"] != FORMAT_VERSION:
        raise StereoError(
            f"{path} has weight format {metadata['format_version']}, but this release reads {FORMAT_VERSION}."
        )
    try:
        if metadata["sha256"] != _digest(metadata["card"], tensors):
            raise ValueError("its checksum does not match")
        card = Card(**json.loads(metadata["card"]))
    except (KeyError, TypeError, ValueError) as error:
        raise StereoError(f"The weight file {path} is damaged: {error}") from error
    if card.steps < 1 or not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise StereoError(f"The weight file {path} is untrained or holds values that are not finite.")
    return card, tensors


def checksum(path: Path) -> str:
    """The checksum of the tensors alone, without the card."""
    return _digest("", read(path)[1])


def build_model(path: Path, build: Callable[[], Model], tensors: dict[str, Tensor]) -> Model:
    """The model that `build` makes, filled with the tensors that were read from `path`."""
    try:
        model = build()
        _fill(model, tensors)
    except StereoError:
        raise
    except (TypeError, ValueError) as error:
        raise StereoError(f"The weight file {path} cannot be used: {error}") from error
    return model


def _fill(model: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Raises ValueError unless the tensors are exactly the model's."""
    expected = {name: tensor.shape for name, tensor in _distinct_tensors(model).items()}
    if expected != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ValueError("its tensors do not fit its architecture")
    model.load_state_dict(tensors, strict=False)
