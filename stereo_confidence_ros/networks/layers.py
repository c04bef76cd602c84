"""Network blocks that the models share."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..kernels.nn.direct_convolution import DirectConvolution
from ..kernels.nn.fused import add_upsampled
from ..kernels.nn.pointwise import two_layers
from ..kernels.nn.products import BFLOAT, parameter_table
from ..kernels.nn.winograd import cpu_convolution
from .weight_format import Model


class Convolution(nn.Conv2d):
    """A convolution that is padded to keep the size. In half precision, it converts its input."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True, dilation: int = 1
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=bias)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, features: Tensor) -> Tensor:
        features = features.half() if self.weight.dtype == torch.float16 else features
        # An input with one channel has no layout that the output could inherit.
        return super().forward(features).contiguous(memory_format=torch.channels_last)


class Block(nn.Module):
    """A convolution, batch norm and, unless `linear`, ReLU. Blocks may share the convolution."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d, linear: bool = False) -> None:
        super().__init__()
        self.layer = layer
        self.relu = not linear
        self.norm: Any = (nn.BatchNorm2d if layer.weight.ndim == 4 else nn.BatchNorm3d)(layer.out_channels)

    def forward(self, features: Tensor) -> Tensor:
        features = self.layer(features)
        if self.norm is not None:
            features = self.norm(features)
        return features.relu_() if self.relu else features


def convolutions(inputs: int, width: int, kernels: tuple[int, ...], outputs: int = 0) -> list[Convolution]:
    """One layer per kernel size, all `width` wide but for a last one of `outputs` channels, if given."""
    channels = [inputs, *[width] * (len(kernels) - 1), outputs or width]
    return [Convolution(*pair, kernel) for pair, kernel in zip(pairwise(channels), kernels, strict=True)]


def blocks(layers: list[Convolution], linear_end: bool = False) -> nn.Sequential:
    return nn.Sequential(*(Block(layer, linear_end and layer is layers[-1]) for layer in layers))


def output_layer(inputs: int, outputs: int) -> Convolution:
    """A 1x1 convolution whose outputs start small."""
    layer = Convolution(inputs, outputs, 1)
    nn.init.normal_(layer.weight, std=0.05)
    return layer


def correction_network(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Three 1x1 layers whose outputs start at zero. There is no batch norm, as a batch has too few scenes for it."""
    last = Convolution(width, outputs, 1)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    hidden = blocks(convolutions(inputs, width, (1, 1)))
    for block in hidden:
        block.register_module("norm", None)
    return nn.Sequential(*hidden, last)


def tensor_softsign(values: Tensor, half: float) -> Tensor:
    """The stages' `softsign`, for tensors."""
    return values / (values.abs() + half)


class Fusable(nn.Module):
    """A module that runs several of its layers in one stage, once `prepare_for_inference` has called `fuse`."""

    def fuse(self) -> None:
        raise NotImplementedError


def table_of(module: nn.Module) -> Tensor:
    """The `parameter_table` of the one convolution in a module whose norms are folded."""
    (layer,) = (each for each in module.modules() if isinstance(each, Convolution))
    assert layer.bias is not None
    return parameter_table(layer.weight, layer.bias)


class Perceptron(Fusable):
    """Two 1x1 layers on the channels of several inputs. The second one is linear."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.hidden = Block(Convolution(inputs, hidden, 1))
        self.last = output_layer(hidden, outputs)
        self._tables: tuple[Tensor, Tensor] | None = None

    def fuse(self) -> None:
        self._tables = (table_of(self.hidden), table_of(self.last))

    def forward(self, parts: list[Tensor]) -> Tensor:
        if self._tables is not None:
            return two_layers(parts, *self._tables)
        alike = [part.to(parts[0].dtype, memory_format=torch.channels_last) for part in parts]
        return self.last(self.hidden(torch.cat(alike, 1)))


def mix_planes(weight: Tensor, bias: Tensor | None, planes: Tensor) -> Tensor:
    """A linear layer over the channels. It keeps the pixels contiguous, which narrow layers need for speed."""
    weights = weight.expand(len(planes), -1, -1)
    rows = planes.flatten(2)
    mixed = torch.bmm(weights, rows) if bias is None else torch.baddbmm(bias[:, None], weights, rows)
    return mixed.unflatten(2, planes.shape[2:])


def cropped_like(features: Tensor, like: Tensor) -> Tensor:
    """Halving and then doubling an odd side makes it one longer."""
    return features[(slice(None), slice(None), *(slice(side) for side in like.shape[2:]))]


def upsample_like(features: Tensor, like: Tensor) -> Tensor:
    return cropped_like(interpolate(features, scale_factor=2.0), like)


class Residual(nn.Module):
    """PSMNet's block, which has no last ReLU."""

    def __init__(self, inputs: int, width: int, stride: int, dilation: int) -> None:
        super().__init__()
        layers = [
            Convolution(inputs, width, 3, stride, False, dilation),
            Convolution(width, width, 3, 1, False, dilation),
        ]
        self.change = blocks(layers, linear_end=True)
        self.link: nn.Module = nn.Identity()
        if inputs != width or stride != 1:
            self.link = Block(Convolution(inputs, width, 1, stride, bias=False), linear=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.change(features) + self.link(features)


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
        return self.merge(add_upsampled(features, self.narrow(self.inner(self.down(features)))))


def channels_last(model: Model) -> Model:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in model.parameters():
        if parameter.ndim in layouts:
            parameter.data = parameter.data.contiguous(memory_format=layouts[parameter.ndim])
    return model


def half_precision(device: torch.device) -> torch.autocast:
    """Runs a wide network in 16 bits where that is faster. Casts are not cached, as that breaks a CUDA graph."""
    return torch.autocast(device.type, enabled=device.type == "cuda" or BFLOAT, cache_enabled=False)


def fold_norms(model: Model) -> Model:
    """Folds each block's batch norm into its convolution. The model can no longer be trained."""
    model.eval()
    for module in list(model.modules()):
        if isinstance(module, Block) and module.norm is not None:
            module.layer = fuse_conv_bn_eval(module.layer, module.norm, module.layer.transposed)
            module.norm = None
    return model.requires_grad_(False)


def prepare_for_inference(model: nn.Module, device: torch.device, wide: bool = False) -> None:
    """Gives the convolutions the device's fastest form. On a GPU, only a `wide` network gains from cuDNN."""
    fold_norms(model).to(device)
    on_gpu = device.type == "cuda"
    for module in model.modules():
        if isinstance(module, Fusable):
            module.fuse()
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if not isinstance(layer, Convolution):
                continue
            if on_gpu and wide:
                layer.to(dtype=torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
                continue
            fused = DirectConvolution if on_gpu else cpu_convolution
            setattr(parent, name, fused(layer, isinstance(parent, Block) and parent.relu))
            if isinstance(parent, Block):
                parent.relu = False  # the fused convolution applies it
