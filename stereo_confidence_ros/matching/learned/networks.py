"""The three networks. Each one's defaults are its paper's configuration; recipes give compact ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ...networks.backbones import QUARTER_BACKBONES, Backbone
from ...networks.layers import Convolution
from .aggregators import Aggregator
from .features import Adapter, AttentiveFeatures, Centred, OwnFeatures, ResidualAdapter, standardised
from .volumes import concatenation_volume, cosine_volume

CODE_BITS = 24  # as many as a census code has
GRAFTNET_FEATURES = ("own", "backbone", "centred", "adapter", "residual")
LoadBackbone = Callable[[str], Backbone]


class VolumeNetwork(nn.Module):
    """Features, a volume at a quarter of the size, and an aggregator.

    `window` is that of the expectation. `cross_entropy` and `smooth_l1` weigh the losses. With `detail`, census
    matching adds what a quarter-size volume cannot resolve.
    """

    def __init__(
        self, features: nn.Module, channels: int, volume: str, aggregator: str, width: int = 32, hourglasses: int = 3,
        window: int = 0, cross_entropy: float = 0.0, smooth_l1: float = 1.0, detail: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        if volume not in ("cosine", "concatenation"):
            raise ValueError(f"volume must be cosine or concatenation, not {volume!r}")
        self.features = features
        self.cosine = volume == "cosine"
        self.aggregator = Aggregator(aggregator, 1 if self.cosine else 2 * channels, width, hourglasses)
        self.window = window
        self.cross_entropy = cross_entropy
        self.smooth_l1 = smooth_l1
        self.detail = detail

    def forward(self, left: Tensor, right: Tensor, first: int, count: int) -> list[Tensor]:
        """Scores from uint8 NxHxW views, for `count` disparities from `first` on, both in cells."""
        own, other = self.features(torch.cat([left, right])[:, None]).chunk(2)
        volume = (cosine_volume if self.cosine else concatenation_volume)(own, other, first, count)
        return self.aggregator(volume[:, None] if self.cosine else volume, standardised(left[:, None]))


class _Grafted(nn.Module):
    def __init__(self, backbone: Backbone, adapter: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(False).eval()
        self.adapter = adapter

    def forward(self, images: Tensor) -> Tensor:
        return self.adapter(self.backbone.quarter(images))


def graftnet(
    load_backbone: LoadBackbone, features: str = "adapter", backbone: str = "vgg16", adapter_width: int = 32,
    channels: int = 64, depths: tuple[int, ...] = (3, 16, 3, 3), widths: tuple[int, ...] = (32, 64, 128, 128),
    **switches: Any,
) -> VolumeNetwork:  # fmt: skip
    """Liu, Yu and Qi, CVPR 2022.

    `features` is own (with `depths` and `widths`), or the backbone's: as they are, centred, through the paper's
    adapter, or through a residual one. The last keeps the backbone's number of channels.
    """
    if features not in GRAFTNET_FEATURES or backbone not in QUARTER_BACKBONES:
        raise ValueError(
            f"features must be one of {', '.join(GRAFTNET_FEATURES)}, and backbone {' or '.join(QUARTER_BACKBONES)}"
        )
    source: nn.Module
    if features == "own":
        source = OwnFeatures(depths, widths, channels)
    else:
        inputs = QUARTER_BACKBONES[backbone].quarter_width
        after_backbone: dict[str, Callable[[], nn.Module]] = {
            "backbone": nn.Identity,
            "centred": Centred,
            "adapter": lambda: Adapter(inputs, adapter_width, channels),
            "residual": lambda: ResidualAdapter(inputs, adapter_width),
        }
        source = _Grafted(load_backbone(backbone), after_backbone[features]())
        channels = channels if features == "adapter" else inputs
    paper: dict[str, Any] = {"volume": "cosine", "aggregator": "psm", "window": 5, "cross_entropy": 1, "smooth_l1": 0.1}
    return VolumeNetwork(source, channels, **paper | switches)


def amsn(
    _load_backbone: LoadBackbone, attention: bool = True, channels: int = 32, depths: tuple[int, ...] = (8, 9, 8, 3),
    widths: tuple[int, ...] = (32, 64, 128, 128), **switches: Any,
) -> VolumeNetwork:  # fmt: skip
    """Huang, Zhu and Yang's attention-based stereo matching network."""
    paper: dict[str, Any] = {"volume": "concatenation", "aggregator": "amsn"}
    return VolumeNetwork(AttentiveFeatures(depths, widths, channels, attention), channels, **paper | switches)


class McCnn(nn.Module):
    """The fast architecture of Žbontar and LeCun, JMLR 2016, and a projection whose signs stand in for a census."""

    def __init__(self, _load_backbone: LoadBackbone, depth: int = 4, width: int = 64) -> None:
        super().__init__()
        layers: list[nn.Module] = [Convolution(1, width, 3)]
        for _ in range(depth - 1):
            layers += [nn.ReLU(inplace=True), Convolution(width, width, 3)]
        self.features = nn.Sequential(*layers)
        self.projection = Convolution(width, CODE_BITS, 1)

    def forward(self, images: Tensor) -> Tensor:
        """From standardised Nx1xHxW views."""
        return self.features(images)


MATCHER_NETWORKS: dict[str, Callable[..., nn.Module]] = {
    "graftnet": graftnet,
    "graftnet_paper": graftnet,
    "amsn": amsn,
    "mc_cnn": McCnn,
}
