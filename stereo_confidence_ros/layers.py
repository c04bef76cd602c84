"""Network blocks that the models share."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .kernels.convolution import PlanarConvolution


class Convolution(nn.Conv2d):
    """Keeps the size, but for its stride, and takes input of any precision."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=bias)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features if torch.is_autocast_enabled() else features.to(self.weight.dtype))


class Block(nn.Module):
    """A convolution, batch norm and, unless `linear`, ReLU. Blocks may share the convolution."""

    def __init__(self, layer: Convolution, linear: bool = False) -> None:
        super().__init__()
        self.layer, self.rectify = layer, not linear
        self.norm: nn.BatchNorm2d | None = nn.BatchNorm2d(layer.out_channels)

    def forward(self, features: Tensor) -> Tensor:
        features = self.layer(features)
        if self.norm is not None:
            features = self.norm(features)
        return features.relu_() if self.rectify else features


def convolutions(inputs: int, width: int, kernels: tuple[int, ...], outputs: int = 0) -> list[Convolution]:
    """One layer per kernel size, all `width` wide but for a last one of `outputs` channels, if given."""
    channels = [inputs, *[width] * (len(kernels) - 1), outputs or width]
    return [Convolution(*pair, kernel) for pair, kernel in zip(pairwise(channels), kernels, strict=True)]


def blocks(layers: list[Convolution], linear_end: bool = False) -> nn.Sequential:
    return nn.Sequential(*(Block(layer, linear_end and layer is layers[-1]) for layer in layers))


class Pyramid(nn.Module):
    """Runs `core` on features halved in size once per width, and brings its result back up through skip links."""

    def __init__(self, channels: int, widths: tuple[int, ...], core: nn.Module) -> None:
        super().__init__()
        width, *deeper = widths
        self.down = blocks([Convolution(channels, width, 3, stride=2), Convolution(width, width, 3)])
        self.inner = Pyramid(width, tuple(deeper), core) if deeper else core
        self.narrow = Block(Convolution(width, channels, 1), linear=True)
        self.merge = Block(Convolution(channels, channels, 3))

    def forward(self, features: Tensor) -> Tensor:
        coarse = interpolate(self.narrow(self.inner(self.down(features))), scale_factor=2.0)
        return self.merge(features + coarse[..., : features.shape[2], : features.shape[3]])


def prepare_for_inference(model: nn.Module, device: torch.device) -> None:
    """Folds batch norm into the convolutions, and gives them the device's fastest form."""
    model.eval()
    for module in list(model.modules()):
        if isinstance(module, Block) and module.norm is not None:
            module.layer, module.norm = fuse_conv_bn_eval(module.layer, module.norm), None
    model.requires_grad_(False).to(device)
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Convolution) and device.type == "cuda":
                layer.to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
            elif isinstance(layer, Convolution):
                setattr(parent, name, PlanarConvolution(layer, isinstance(parent, Block) and parent.rectify))
        if isinstance(parent, Block) and device.type == "cpu":
            parent.rectify = False
