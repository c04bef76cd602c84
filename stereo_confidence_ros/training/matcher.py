"""Training learned matchers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize, smooth_l1_loss

from ..datasets import PairFiles
from ..errors import StereoError
from ..files.outputs import weight_name
from ..matching.catalogue import read_network
from ..matching.learned.features import standardised
from ..matching.learned.networks import MATCHER_NETWORKS, McCnn, VolumeNetwork
from ..matching.learned.volumes import STEP, at_every_disparity, expectation
from ..networks import weight_format
from ..networks.backbones import load_backbone
from .recipe import Recipe
from .supply import PairStream, to_grey
from .trainer import Task, weighted_mean

HEAD_WEIGHTS = (0.5, 0.7, 1.0)
# By how much a true match must be more similar than a false one.
COSINE_MARGIN = 0.2
CODE_MARGIN = 0.5
NEGATIVES = ((1.5, 3), (3, 10), (10, 40))  # the ranges of pixels between each false match and the true one


def _cross_entropy(scores: Tensor, truth: Tensor) -> Tensor:
    """Per pixel, against a Laplace distribution around the true disparity."""
    log_probabilities = at_every_disparity(scores).movedim(1, -1).log_softmax(-1)
    disparities = torch.arange(log_probabilities.shape[-1], device=scores.device)
    target = (-(disparities - truth[..., None]).abs() / 2).softmax(-1)
    return -(target * log_probabilities).sum(-1)


def volume_losses(network: VolumeNetwork, heads: list[Tensor], truth: Tensor, rows: slice) -> dict[str, Tensor]:
    """The losses of each head, on the given rows and every second column."""
    columns = slice(rows.start % 2, None, 2)
    height, width = truth.shape[1:]
    truth = truth[:, rows, columns]
    known = (truth >= 0) & (truth <= STEP * (heads[0].shape[1] - 1))
    truth = truth.masked_fill(~known, 0)
    losses = {}
    for number, (scores, weight) in enumerate(zip(heads[::-1], HEAD_WEIGHTS[::-1], strict=False)):
        scores = interpolate(scores, (height, scores.shape[3]), mode="bilinear")[:, :, rows]
        scores = interpolate(scores, (scores.shape[2], width), mode="bilinear")[..., columns]
        distance = smooth_l1_loss(expectation(scores, network.window), truth, reduction="none")
        losses[f"smooth_l1_{number}"] = weight * network.smooth_l1 * weighted_mean(distance, known)
        if network.cross_entropy:
            entropy = weighted_mean(_cross_entropy(scores, truth), known)
            losses[f"cross_entropy_{number}"] = weight * network.cross_entropy * entropy
    return losses


def _candidate_indices(matched: Tensor) -> list[Tensor]:
    """From NxHxW columns in the right view, the flat indices of the true matches and of each kind of false match."""
    width = matched.shape[2]
    signs = [torch.randint_like(matched, 2) * 2 - 1 for _ in NEGATIVES]
    columns = [matched]
    for sign, (nearest, farthest) in zip(signs, NEGATIVES, strict=True):
        columns.append(matched + sign * torch.empty_like(matched).uniform_(nearest, farthest))
    row_starts = torch.arange(0, matched.numel(), width, device=matched.device).view(*matched.shape[:2], 1)
    return [(row_starts + (column.round() % width).long()).flatten() for column in columns]


def _hinge_loss(descriptors: Tensor, candidates: list[Tensor], known: Tensor, margin: float) -> Tensor:
    """`descriptors` is 2NxCxHxW, with the left views first."""
    left, right = (view.movedim(1, -1).flatten(0, 2) for view in descriptors.chunk(2))
    true, *false = ((left * right.index_select(0, indices)).sum(1).float() for indices in candidates)
    return weighted_mean((margin + torch.stack(false) - true).relu() / margin, known.flatten())


def hinge_losses(network: McCnn, left: Tensor, right: Tensor, truth: Tensor, rows: slice) -> dict[str, Tensor]:
    """Each pixel of the given rows is a patch. The binary codes learn through a straight-through estimator."""
    features = network(standardised(torch.cat([left, right])[:, None]))[:, :, rows]
    soft_codes = network.projection(features).tanh()
    codes = (soft_codes + (soft_codes.sign() - soft_codes).detach()) / soft_codes.shape[1] ** 0.5
    width = truth.shape[2]
    matched = torch.arange(width, device=truth.device) - truth[:, rows]
    known = (matched >= 0) & (matched <= width - 1)
    candidates = _candidate_indices(matched.masked_fill(~known, 0))
    return {
        "cosine": _hinge_loss(normalize(features, dim=1), candidates, known, COSINE_MARGIN),
        "codes": _hinge_loss(codes, candidates, known, CODE_MARGIN),
    }


class MatcherTask(Task):
    def __init__(self, recipe: Recipe, files: Sequence[PairFiles], start_from: Path | None, out: Path) -> None:
        super().__init__()
        self._recipe = recipe
        self._files = files
        self.models = nn.ModuleDict(
            {label: self._new_network(each, start_from, out) for label, each in recipe.models.items()}
        )

    def _new_network(self, switches: dict[str, Any], start_from: Path | None, out: Path) -> nn.Module:
        recipe = self._recipe
        try:
            network = MATCHER_NETWORKS[recipe.matcher](partial(load_backbone, place=out), **switches)
        except (TypeError, ValueError) as error:
            raise StereoError(f"Cannot build {recipe.matcher}: {error}") from error
        parts = dict(network.named_children())
        if not {*recipe.frozen, *recipe.fresh} <= parts.keys():
            raise StereoError(f"In the recipe, frozen and fresh may only name these parts: {', '.join(parts)}.")
        if recipe.frozen and not start_from:
            raise StereoError("The recipe has frozen parts, so it needs --start-from.")
        if start_from:
            path = start_from
            if path.is_dir():
                path /= weight_name(recipe.matcher, weight_format.MATCHER)
            earlier = read_network(recipe.matcher, path, out)
            for name in parts.keys() - recipe.fresh:
                try:
                    parts[name].load_state_dict(earlier.get_submodule(name).state_dict())
                except RuntimeError as error:
                    raise StereoError(f"The part {name} in {path} has other switches than the recipe's.") from error
        for name in recipe.frozen:
            parts[name].requires_grad_(False)
        return network

    def start(self, seed: int, device: torch.device) -> None:
        self._stream = PairStream(self._recipe.supply, self._files, seed, device, colour=False)

    def next_batch(self) -> tuple[Any, ...]:
        pairs, search = next(self._stream)
        return to_grey(pairs.left), to_grey(pairs.right), pairs.truth, search, self._stream.region()[0]

    def forward(self, left: Tensor, right: Tensor, truth: Tensor, search: int, rows: slice) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for label, network in self.models.items():
            if isinstance(network, VolumeNetwork):
                own = volume_losses(network, network(left, right, 0, search // STEP + 1), truth, rows)
            else:
                assert isinstance(network, McCnn)
                own = hinge_losses(network, left, right, truth, rows)
            losses |= {f"{label}/{name}": loss for name, loss in own.items()}
        return losses

    def encode(self, label: str, run: dict[str, Any], steps: int) -> bytes:
        card = weight_format.Card(
            self._recipe.matcher, weight_format.MATCHER, {}, self._recipe.models[label], run, steps
        )
        return weight_format.encode(self.models[label], card, half_kernels=True)
