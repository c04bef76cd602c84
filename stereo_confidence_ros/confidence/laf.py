"""LAF-Net (Kim et al., CVPR 2019): attention over three inputs, scale sampling, recursive refinement."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from ..layers import Block, Convolution, Pyramid, blocks, convolutions
from ..matching import Match, Needs
from ..matching.match import TOP_K
from .estimator import TOLERANCES, FullSizeNetwork

DISPARITY_SCALE = 128  # fixed, so that a scene looks the same at any search range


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


class ScaleSampler(nn.Module):
    """A 3x3 convolution whose taps lie s pixels apart, with s from 0 to 2 inferred for each pixel."""

    def __init__(self, width: int, kernels: tuple[int, ...]) -> None:
        super().__init__()
        self.scale = blocks(convolutions(width, width, kernels, 1), linear_end=True)
        nn.init.zeros_(self.scale.get_parameter(f"{len(kernels) - 1}.norm.weight"))  # s starts at 1
        self.taps = Block(Convolution(9 * width, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.taps(self.sample(features, 2 * self.scale(features).float().sigmoid()))

    @staticmethod
    def sample(features: Tensor, scale: Tensor) -> Tensor:
        """NxCxHxW to Nx9CxHxW, in the order of a 3x3 kernel's weights. Outside the image is zero."""
        batch, _, height, width = features.shape
        steps = torch.arange(-1, 2, device=features.device)
        ys = torch.arange(height, device=features.device)[:, None] + scale[:, None] * steps.view(3, 1, 1, 1)
        xs = torch.arange(width, device=features.device) + scale[:, None] * steps.view(1, 3, 1, 1)
        grid = torch.stack(torch.broadcast_tensors((2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1), -1)
        # In half precision the grid could not tell neighbouring columns apart.
        taps = grid_sample(features.float(), grid.view(batch, 9 * height, width, 2), align_corners=False)
        return taps.view(batch, -1, height, width)


class LAFNet(nn.Module):
    def __init__(self, config: LafConfig) -> None:
        super().__init__()
        width, channels = config.width, (config.cost, config.disparity, config.image)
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
        self.steps = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True), blocks(shared, linear_end=True))
            for _ in range(config.steps)
        )

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Cost, disparity and image inputs to the logits of the confidence, and the features Z behind them."""
        features = [branch(inputs[i]) for i, branch in zip(self.used, self.branches, strict=True)]
        if self.attention:
            scores = torch.cat([head(part) for head, part in zip(self.attention, features, strict=True)], 1)
            shares = scores.softmax(1).to(scores.dtype).split(1, 1)
            features = [part * share for part, share in zip(features, shares, strict=True)]
        context = self.context(self.fusion(torch.cat(features, 1)))
        evidence, logits = self.from_context(context), torch.zeros_like(context[:, :1])
        for step in self.steps:
            confidence = logits[:, logits.shape[1] // 2, None].sigmoid()
            logits = step(self.from_confidence(confidence).add_(evidence))
        return logits, context


class PaperLaf(FullSizeNetwork):
    """`laf`: the paper's network on the paper's inputs. Keywords replace fields of `LafConfig`."""

    needs = Needs(curve=True, colour=True)
    reach = 16

    def __init__(self, **switches: Any) -> None:
        super().__init__()
        self.network = LAFNet(replace(LafConfig(outputs=len(TOLERANCES)), **switches))

    def inputs(self, match: Match) -> list[Tensor]:
        colour = match.image[..., None].expand(-1, -1, -1, 3) if match.colour is None else match.colour
        disparity = (match.disparity[:, None] - match.min_disparity) / DISPARITY_SCALE
        return [match.probabilities(), disparity, colour.permute(0, 3, 1, 2) / 256]

    def logits(self, inputs: list[Tensor]) -> Tensor:
        return self.network(inputs)[0]
