"""Muon for weight matrices and AdamW for the rest, which trains small networks in fewer steps than AdamW alone."""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from ..kernels.nn.products import BFLOAT

MIN_SIDE = 4  # of a matrix worth orthogonalising
SMALL_MATRIX = 30_000  # elements; a CPU takes longer to set up a product in bfloat16 than to multiply these
MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
ADAMW_UPDATE_RMS = 0.2  # Muon's updates are scaled to this, so that both optimisers share one learning rate


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulation is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return BFLOAT


def orthogonalised(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Brings the singular values close to 1 by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, dtype).T  # the Gram matrix of a wide matrix is the smaller one
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix.to(dtype)
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


def _rate_on(device: torch.device) -> Tensor:
    """A learning rate is a tensor, because a CUDA graph would freeze a number."""
    return torch.tensor(1e-3, device=device)


class Muon(torch.optim.Optimizer):
    """Equals `torch.optim.Muon` with `match_rms_adamw`, but that one uses bfloat16 even where it is emulated."""

    def __init__(self, matrices: list[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": _rate_on(matrices[0].device), "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # takes no closure
        (group,) = self.param_groups
        decay = 1 - group["lr"] * group["weight_decay"]
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            state = self.state[matrix]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(matrix.grad)
            momentum = state["momentum_buffer"].lerp_(matrix.grad, 1 - MOMENTUM)
            nesterov = matrix.grad.lerp(momentum, MOMENTUM)
            is_worth_halving = matrix.is_cuda or matrix.numel() > SMALL_MATRIX
            halved = is_worth_halving and has_bfloat16(matrix.device)
            update = orthogonalised(nesterov, torch.bfloat16 if halved else torch.float32)
            scale = ADAMW_UPDATE_RMS * math.sqrt(max(matrix.shape))
            matrix.mul_(decay)
            matrix.addcmul_(update, group["lr"], value=-scale)


def _as_matrix(weight: Tensor) -> Tensor:
    """Muon takes only matrices. A channels-last kernel is one, in memory."""
    return weight.movedim(1, -1).reshape(len(weight), -1)


class Optimiser:
    """Optimises all parameters of a model, which must be in channels-last layout."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._matrices: dict[Tensor, Tensor] = {}
        others = []
        for name, parameter in model.named_parameters():
            if name.endswith(".weight") and parameter.ndim > 1 and min(_as_matrix(parameter).shape) >= MIN_SIDE:
                self._matrices[parameter] = _as_matrix(parameter.detach())
            else:
                others.append(parameter)
        first = others[0]
        adamw = torch.optim.AdamW(others, _rate_on(first.device), (0.9, 0.98), weight_decay=0, capturable=first.is_cuda)
        self._parts: list[torch.optim.Optimizer] = [adamw]
        if self._matrices:
            self._parts.append(Muon(list(self._matrices.values()), weight_decay))

    def set_learning_rate(self, rate: float) -> None:
        for part in self._parts:
            part.param_groups[0]["lr"].fill_(rate)

    def step(self) -> None:
        for parameter, matrix in self._matrices.items():
            matrix.grad = None if parameter.grad is None else _as_matrix(parameter.grad)
        for part in self._parts:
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
