"""A learned blend of candidate disparities. Each step on the cells ends with one."""

from typing import NamedTuple

from torch import Tensor

from ...kernels.nn.fused import blended


class Choice(NamedTuple):
    """Each field is N x channels x h x w."""

    disparity: Tensor
    base: Tensor
    offsets: Tensor  # of the candidates from the base
    scores: Tensor


def choose(base: Tensor, offsets: Tensor, outputs: Tensor) -> Choice:
    """A layer's first `outputs` score the candidates, and the next one is added to their blend."""
    return Choice(blended(base, offsets, outputs.contiguous()), base, offsets, outputs[:, : offsets.shape[1]])
