"""Networks from one view to its features at a quarter of the size."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, scaled_dot_product_attention

from ...networks.layers import Block, Convolution, Residual, blocks, convolutions, upsample_like

ATTENTION_CELL = 8
ATTENTION_KEYS = 16


def standardised(images: Tensor) -> Tensor:
    """Each of Nx1xHxW by itself, as the two cameras may differ in exposure."""
    deviation, mean = torch.std_mean(images.float(), (2, 3), keepdim=True)
    return (images - mean) / (deviation + 1)


class ResidualStages(nn.Module):
    """PSMNet's: a stem and four stages, the last one dilated. Two of the strides are 2."""

    def __init__(self, depths: tuple[int, ...], widths: tuple[int, ...], late_stride: bool) -> None:
        super().__init__()
        stem = [Convolution(1, widths[0], 3, 2), Convolution(widths[0], widths[0], 3)]
        self.stem = blocks([*stem, Convolution(widths[0], widths[0], 3, 1 if late_stride else 2)])
        self.stages = nn.ModuleList()
        for number, (depth, inputs, width) in enumerate(zip(depths, (widths[0], *widths), widths, strict=False)):
            stride = 2 if late_stride and number == 1 else 1
            dilation = 2 if number == 3 else 1
            rest = (Residual(width, width, 1, dilation) for _ in range(depth - 1))
            self.stages.append(nn.Sequential(Residual(inputs, width, stride, dilation), *rest))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(standardised(images))]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class OwnFeatures(nn.Module):
    """The features of GraftNet's first training stage, which uses no backbone."""

    def __init__(self, depths: tuple[int, ...], widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.stages = ResidualStages(depths, widths, late_stride=True)
        self.shallow = Convolution(widths[0], outputs, 1)
        self.deep = Convolution(widths[3], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        first, *_, last = self.stages(images)
        return self.shallow(interpolate(first, last.shape[2:], mode="bilinear")) + self.deep(last)


class Centred(nn.Module):
    """Takes each view's mean off a backbone's features.

    With that common part, all cosines lie near 1, and an aggregator that learned on other features sees no contrast.
    """

    def forward(self, features: Tensor) -> Tensor:
        return features - features.mean((2, 3), keepdim=True)


class Adapter(nn.Module):
    """GraftNet's U-shaped network, from a backbone's features to ones made for matching."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            blocks(convolutions(before, after, (3, 3)))
            for before, after in ((inputs, width), (width, 2 * width), (2 * width, 4 * width))
        )
        self.bottom = blocks(convolutions(4 * width, 4 * width, (3, 3, 3, 3)))
        self.up = nn.ModuleList(
            [blocks(convolutions(8 * width, 2 * width, (3, 3, 3))), Block(Convolution(4 * width, width, 3))]
        )
        self.last = Convolution(2 * width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        levels = [self.down[0](features)]
        for level in self.down[1:]:
            levels.append(level(nn.functional.max_pool2d(levels[-1], 2, ceil_mode=True)))
        rising = self.bottom(levels[-1])
        for level in self.up:
            rising = level(upsample_like(torch.cat([levels.pop(), rising], 1), levels[-1]))
        return self.last(torch.cat([levels[0], rising], 1))


class ResidualAdapter(nn.Module):
    """The adapter as a correction to the centred features, so that its training begins at the graft's accuracy."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.centred = Centred()
        self.link = Convolution(inputs, inputs, 1, bias=False)
        self.change = Adapter(inputs, width, inputs)
        nn.init.dirac_(self.link.weight)
        nn.init.zeros_(self.change.last.weight)

    def forward(self, features: Tensor) -> Tensor:
        features = self.centred(features)
        spread = features.square().mean((1, 2, 3), keepdim=True).sqrt()
        features = features / (spread + 1e-3)
        return self.link(features) + self.change(features)


class DualAttention(nn.Module):
    """AMSN's attention among channels and among places. Keys and values are pooled, or it would need gigabytes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.queries = Convolution(width, ATTENTION_KEYS, 1)
        self.keys = Convolution(width, ATTENTION_KEYS, 1)
        self.channel_values = Convolution(width, width, 1)
        self.place_values = Convolution(width, width, 1)
        for values in (self.channel_values, self.place_values):
            nn.init.zeros_(values.weight)

    def forward(self, features: Tensor) -> Tensor:
        means = features.mean((2, 3))
        cells = avg_pool2d(features, ATTENTION_CELL, ceil_mode=True)
        affinity = (means[:, :, None] * means[:, None] / means.shape[1] ** 0.5).softmax(2)
        among_channels = self.channel_values(features).flatten(2).mT @ affinity.mT
        parts = (self.queries(features), self.keys(cells), self.place_values(cells))
        among_places = scaled_dot_product_attention(*(part.flatten(2).mT for part in parts))
        return 2 * features + (among_channels + among_places).mT.view_as(features)


class AttentiveFeatures(nn.Module):
    """The features of AMSN."""

    def __init__(self, depths: tuple[int, ...], widths: tuple[int, ...], outputs: int, attention: bool) -> None:
        super().__init__()
        self.stages = ResidualStages(depths, widths, late_stride=False)
        self.attention = DualAttention(widths[3]) if attention else nn.Identity()
        self.fusion = Block(Convolution(widths[1] + 2 * widths[3], widths[3], 3))
        self.last = Convolution(widths[3], outputs, 1)

    def forward(self, images: Tensor) -> Tensor:
        _, second, _, fourth = self.stages(images)
        return self.last(self.fusion(torch.cat([second, fourth, self.attention(fourth)], 1)))
