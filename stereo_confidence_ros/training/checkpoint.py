"""Checkpoints: the model, the optimiser and the progress in one safetensors file, so resuming unpickles nothing."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ..errors import StereoError
from ..outputs import write_whole

FORMAT_VERSION = "1"


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0


def save_checkpoint(
    path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, progress: Progress, run: Any
) -> None:
    """`run` describes the training in JSON; only an equal one may resume."""
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    copies = {
        name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()
    }
    metadata = {"format_version": FORMAT_VERSION, "progress": json.dumps(vars(progress)), "run": json.dumps(run)}
    write_whole(path, safetensors.torch.save(copies, metadata))


def load_checkpoint(path: Path, model: nn.Module, optimiser: torch.optim.Optimizer, run: Any) -> Progress:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        tensors = safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise StereoError(f"the checkpoint {path} is damaged: {error}") from error
    if metadata.get("format_version") != FORMAT_VERSION or metadata.get("run") != json.dumps(run):
        raise StereoError(f"{path} belongs to another recipe, data or release; choose another --out")
    model.load_state_dict({name[6:]: value for name, value in tensors.items() if name.startswith("model/")})
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, value in tensors.items():
        if name.startswith("optimiser/"):
            _, index, entry = name.split("/")
            # Fused optimisers need their state in the layout of its parameter.
            states[int(index)][entry] = (
                value if entry == "step" else torch.empty_like(parameters[int(index)]).copy_(value)
            )
    optimiser.load_state_dict({"state": states, "param_groups": optimiser.state_dict()["param_groups"]})
    return Progress(**json.loads(metadata["progress"]))
