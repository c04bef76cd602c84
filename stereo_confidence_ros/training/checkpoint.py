"""Checkpoints: the model, the optimiser and the progress in one safetensors file, so resuming unpickles nothing."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from ..errors import StereoError
from ..outputs import write_whole
from .optimiser import Optimiser

FORMAT_VERSION = "1"


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0


def save_checkpoint(path: Path, model: nn.Module, optimiser: Optimiser, progress: Progress, run: Any) -> None:
    """`run` describes the training in JSON; only an equal one may resume."""
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    tensors |= {f"optimiser/{name}": value for name, value in optimiser.state().items()}
    copies = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()
    }
    metadata = {"format_version": FORMAT_VERSION, "progress": json.dumps(vars(progress)), "run": json.dumps(run)}
    write_whole(path, safetensors.torch.save(copies, metadata))


def load_checkpoint(path: Path, model: nn.Module, optimiser: Optimiser, run: Any) -> Progress:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise StereoError(f"the checkpoint {path} is damaged: {error}") from error
    if metadata.get("format_version") != FORMAT_VERSION or metadata.get("run") != json.dumps(run):
        raise StereoError(f"{path} belongs to another recipe, data or release; choose another --out")
    for prefix, restore in (("model/", model.load_state_dict), ("optimiser/", optimiser.restore)):
        restore({name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)})
    return Progress(**json.loads(metadata["progress"]))
