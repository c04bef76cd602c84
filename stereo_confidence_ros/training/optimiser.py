"""Muon for weight matrices and AdamW for the rest, which trains small networks in fewer steps than AdamW alone."""

from collections import defaultdict

import torch
from torch import Tensor, nn

MIN_SIDE = 4  # of a matrix worth orthogonalising


def _as_matrix(weight: Tensor) -> Tensor:
    """Muon takes only matrices. A channels-last kernel is one, in memory."""
    return weight.movedim(1, -1).reshape(len(weight), -1)


class Optimiser:
    """For a model in channels-last layout."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._matrices: dict[Tensor, Tensor] = {}
        others = []
        for name, parameter in model.named_parameters():
            if name.endswith(".weight") and parameter.ndim > 1 and min(_as_matrix(parameter).shape) >= MIN_SIDE:
                self._matrices[parameter] = _as_matrix(parameter.detach())
            else:
                others.append(parameter)
        self._parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0)]
        if self._matrices:
            matrices = list(self._matrices.values())
            self._parts.append(torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"))

    def step(self, learning_rate: float) -> None:
        for parameter, matrix in self._matrices.items():
            matrix.grad = None if parameter.grad is None else _as_matrix(parameter.grad)
        for part in self._parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}/{index}/{name}": value
            for number, part in enumerate(self._parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict[int, dict[str, Tensor]]] = [defaultdict(dict) for _ in self._parts]
        for key, value in tensors.items():
            number, index, name = key.split("/")
            states[int(number)][int(index)][name] = value
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(part.state_dict() | {"state": state})
