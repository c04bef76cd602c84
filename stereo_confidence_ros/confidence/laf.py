"""LAF-Net (Kim et al., CVPR 2019): attention over three inputs, scale sampling, recursive refinement."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.nn.fused import add_norm_relu, concatenate, concatenate_by_softmax, logistic, sample_taps
from ..kernels.simd.arrays import CuePlanes, FloatMaps, FloatPlanes
from ..kernels.simd.pixels import beside, column_numbers, read, write
from ..kernels.simd.stage import Stage, softsign
from ..kernels.simd.vector import Lanes
from ..matching import Match, Needs
from ..matching.match import TOP_K
from ..networks.layers import Block, Convolution, Pyramid, blocks, convolutions, mix_planes
from .cost_cues import cost_cues
from .estimator import TOLERANCES, FullSizeNetwork
from .plane_check import PlaneCheck
from .planes import write_channels

COLOUR_SCALE = 256
DISPARITY_SCALE = 128  # fixed, so that a scene looks the same at any search range
RING_DISTANCES = (1, 3, 9, 27)
RINGS = len(RING_DISTANCES)
COST_CUES = 5


@dataclass(frozen=True)
class LafConfig:
    """The defaults are the paper's size. Tuples of kernel sizes give one layer each."""

    cost: int = TOP_K  # channels of each input; 0 leaves that branch out
    disparity: int = 1
    image: int = 3
    attention: bool = True  # else plain concatenation
    scale: bool = True  # else a fixed 3x3 neighbourhood
    steps: int = 3  # 1 is no recursion
    width: int = 64
    outputs: int = 1
    branch_kernels: tuple[int, ...] = (3, 3, 1)
    attention_kernels: tuple[int, ...] = (3, 1)
    fusion_kernels: tuple[int, ...] = (3,)
    scale_kernels: tuple[int, ...] = (3, 3, 1)
    predictor_kernels: tuple[int, ...] = (3, 3, 1)
    pyramid: tuple[int, ...] = ()  # widths of coarser levels; scale sampling runs on the last


class _TapMixer(Convolution):
    """Changes the layout after mixing the taps, when there is a ninth as much to move."""

    def forward(self, features: Tensor) -> Tensor:
        mixed = mix_planes(self.weight.flatten(1), self.bias, features.to(self.weight.dtype))
        return mixed.contiguous(memory_format=torch.channels_last)


class ScaleSampler(nn.Module):
    """A 3x3 convolution whose taps lie s pixels apart, with s from 0 to 2 inferred for each pixel."""

    def __init__(self, width: int, kernels: tuple[int, ...]) -> None:
        super().__init__()
        self.scale = blocks(convolutions(width, width, kernels, 1), linear_end=True)
        nn.init.zeros_(self.scale.get_parameter(f"{len(kernels) - 1}.norm.weight"))  # s starts at 1
        self.taps = Block(_TapMixer(9 * width, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.taps(sample_taps(features, logistic(self.scale(features).float(), height=2.0)))


class LAFNet(nn.Module):
    def __init__(self, config: LafConfig) -> None:
        super().__init__()
        width = config.width
        channels = (config.cost, config.disparity, config.image)
        self.used = [index for index, count in enumerate(channels) if count]
        self.branches = nn.ModuleList(
            blocks(convolutions(channels[i], width, config.branch_kernels)) for i in self.used
        )
        self.attention = nn.ModuleList(
            blocks(convolutions(width, width, config.attention_kernels, 1), linear_end=True)
            for _ in (self.used if config.attention else ())
        )
        self.fusion = blocks(convolutions(len(self.used) * width, width, config.fusion_kernels))
        inner = (width, *config.pyramid)[-1]
        sampler = ScaleSampler(inner, config.scale_kernels) if config.scale else Block(Convolution(inner, inner, 3))
        self.context = Pyramid(width, config.pyramid, sampler) if config.pyramid else sampler
        # The predictor's first layer on [Z, Q] comes in two parts, so that the part on Z runs once for all steps.
        first, *rest = config.predictor_kernels
        self.from_context = Convolution(width, width, first)
        self.from_confidence = Convolution(1, width, first, bias=False)
        shared = convolutions(width, width, tuple(rest), config.outputs)
        self.steps: Any = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True), blocks(shared, linear_end=True))
            for _ in range(config.steps)
        )

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Cost, disparity and image inputs to the logits of the confidence, and the features Z behind them."""
        features = [branch(inputs[i]) for i, branch in zip(self.used, self.branches, strict=True)]
        scores = [head(part) for head, part in zip(self.attention, features, strict=False)]
        attended = concatenate_by_softmax(features, concatenate(scores)) if scores else concatenate(features)
        context = self.context(self.fusion(attended))
        evidence = self.from_context(context)
        logits = torch.zeros(len(context), 1, *context.shape[2:], dtype=context.dtype, device=context.device)
        for norm, _, rest in self.steps:
            confidence = logistic(logits[:, logits.shape[1] // 2, None])
            logits = rest(add_norm_relu(self.from_confidence(confidence), evidence, norm))
        return logits, context


@Stage
def _write_extra_cues(
    _worker: int, n: int, y: int, x: Lanes, cues: CuePlanes, disparity: FloatMaps, cost: FloatPlanes, steps: FloatPlanes
) -> None:
    own = read(disparity, (n, y), x)
    write_channels(cost, n, 0, y, x, cost_cues(cues, n, y, x))
    write(cost, (n, COST_CUES - 1, y), x, softsign(column_numbers(x) - own, 8))  # how far inside the right image
    for ring in range(RINGS):
        distance = RING_DISTANCES[ring]
        for side in range(2):
            offset = distance * (2 * side - 1)
            write(steps, (n, 4 * ring + side, y), x, softsign(read(disparity, (n, y), beside(x, offset)) - own, 2))
            write(steps, (n, 4 * ring + 2 + side, y), x, softsign(read(disparity, (n, y + offset), x) - own, 2))


class PaperLaf(FullSizeNetwork):
    """`laf`: the paper's network. Other keywords replace fields of `LafConfig`.

    `cues` adds to the paper's inputs what a network would take long to learn from them: the costs' margins,
    left-right disagreement, and the steps in disparity to pixels 1, 3, 9 and 27 away.
    `planes` adds a `PlaneCheck` after the network.
    """

    reach = 16

    def __init__(self, cues: bool = True, planes: bool = False, **switches: Any) -> None:
        super().__init__()
        self.cues = cues
        self.needs = Needs(curve=True, colour=True)
        config = LafConfig(outputs=len(TOLERANCES))
        if cues:
            config = replace(config, cost=TOP_K + COST_CUES, disparity=1 + 4 * RINGS)
        self.network = LAFNet(replace(config, **switches))
        self.plane_check = PlaneCheck(config.cost + config.disparity - 1) if planes else None

    def inputs(self, match: Match) -> list[Tensor]:
        colour = match.image[..., None].expand(-1, -1, -1, 3) if match.colour is None else match.colour
        disparity = (match.disparity[:, None] - match.min_disparity) / DISPARITY_SCALE
        cost = match.probabilities()
        if self.cues:
            more_cost = disparity.new_empty(len(cost), COST_CUES, *cost.shape[2:])
            steps = disparity.new_empty(len(cost), 4 * RINGS, *cost.shape[2:])
            _write_extra_cues(disparity, match.cues, match.disparity, more_cost, steps)
            cost = torch.cat([cost, more_cost], 1)
            disparity = torch.cat([disparity, steps], 1)
        return [cost, disparity, colour.permute(0, 3, 1, 2) / COLOUR_SCALE]

    def logits(self, inputs: list[Tensor]) -> Tensor:
        return self.network(inputs)[0]

    def checked(self, logits: Tensor, inputs: list[Tensor]) -> Tensor:
        if self.plane_check is None:
            return logits
        cost, disparity, colour = inputs
        steps = disparity[:, 1:]
        return self.plane_check(logits, DISPARITY_SCALE * disparity[:, :1], COLOUR_SCALE * colour, [cost, steps])
