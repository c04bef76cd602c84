"""Steps between a narrow network's layers.

PyTorch's form of each trains, and serves half precision. For inference in float32, one pass replaces its several, and
can be put on a `Tape`.
"""

import math
from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate

from ..runtime.cpu import CpuKernel
from ..runtime.jit import inlined
from ..simd.arrays import FloatMaps, FloatPlanes, FloatVector
from ..simd.pixels import beside, coarser, column_numbers, finer, read, write
from ..simd.stage import NarrowStage, Stage, exponential, magnitude, sigmoid
from ..simd.vector import Lanes, filled, maximum, where

THINNING = 8

FlatPlanes = Annotated[Any, "float32", "N C H*W"]


class _Norm(NamedTuple):
    weight: FloatVector
    bias: FloatVector
    mean: FloatVector
    variance: FloatVector
    epsilon: float


def _in_one_pass(features: Tensor) -> bool:
    return not torch.is_grad_enabled() and features.dtype == torch.float32 and features.is_contiguous()


@Stage
def _join(_worker: int, plane: int, y: int, x: Lanes, parts: tuple[FloatPlanes, ...], out: FloatPlanes) -> None:
    n = plane // out.shape[1]
    channel = own_channel = plane - n * out.shape[1]
    for number in range(len(parts)):
        if 0 <= own_channel < parts[number].shape[1]:
            write(out, (n, channel, y), x, read(parts[number], (n, own_channel, y), x))
        own_channel -= parts[number].shape[1]


def concatenate(parts: list[Tensor]) -> Tensor:
    """Joins the parts along the channels."""
    if not all(map(_in_one_pass, parts)):
        return torch.cat(parts, 1)
    out = parts[0].new_empty(len(parts[0]), sum(part.shape[1] for part in parts), *parts[0].shape[2:])
    _join(out.flatten(0, 1), tuple(parts), out)
    return out


@Stage
def _logistic(
    _worker: int, n: int, y: int, x: Lanes, logits: FloatPlanes, thin: int, height: float, out: FloatPlanes
) -> None:
    value = read(logits, (n, 0, THINNING * y), finer(x, THINNING)) if thin else read(logits, (n, 0, y), x)
    write(out, (n, 0, y), x, height * sigmoid(value))


def logistic(logits: Tensor, height: float = 1.0, thin: bool = False) -> Tensor:
    """`height` times the sigmoid of Nx1xHxW logits or, if `thin`, of every THINNING-th row and column."""
    taken = logits[..., ::THINNING, ::THINNING] if thin else logits
    if not _in_one_pass(logits):
        return taken.sigmoid() if height == 1 else height * taken.sigmoid()
    out = logits.new_empty(taken.shape)
    _logistic(out, logits, thin, height, out)
    return out


@Stage
def _add_norm_relu(_worker: int, plane: int, y: int, x: Lanes, own: FloatMaps, other: FloatMaps, norm: _Norm) -> None:
    channel = plane % len(norm.weight)
    gain = norm.weight[channel] / math.sqrt(norm.variance[channel] + norm.epsilon)
    total = read(own, (plane, y), x) + read(other, (plane, y), x)
    write(own, (plane, y), x, maximum((total - norm.mean[channel]) * gain + norm.bias[channel], 0))


def add_norm_relu(own: Tensor, other: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """Batch norm and ReLU of the sum, which may overwrite `own`."""
    if norm.training or not (_in_one_pass(own) and _in_one_pass(other)):
        return norm(own.add_(other)).relu_()
    figures = _Norm(norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.eps)
    _add_norm_relu(own.flatten(0, 1), own.flatten(0, 1), other.flatten(0, 1), figures)
    return own


@Stage
def _blend(
    _worker: int,
    n: int,
    y: int,
    x: Lanes,
    outputs: FloatPlanes,
    offsets: FloatPlanes,
    base: FloatPlanes,
    out: FloatPlanes,
) -> None:
    count = offsets.shape[1]
    top = read(outputs, (n, 0, y), x)
    for choice in range(1, count):
        top = maximum(top, read(outputs, (n, choice, y), x))
    total = weight = filled(top, 0)
    for choice in range(count):
        share = exponential(read(outputs, (n, choice, y), x) - top)
        total += share * read(offsets, (n, choice, y), x)
        weight += share
    write(out, (n, 0, y), x, read(base, (n, 0, y), x) + total / weight + read(outputs, (n, count, y), x))


def blended(base: Tensor, offsets: Tensor, outputs: Tensor) -> Tensor:
    """Nx1xHxW `base`, plus the C `offsets` weighted by the softmax of the first C `outputs`, plus the next output."""
    count = offsets.shape[1]
    if not _in_one_pass(outputs):
        return base + (outputs[:, :count].softmax(1) * offsets).sum(1, keepdim=True) + outputs[:, count, None]
    out = base.new_empty(base.shape)
    _blend(out, outputs, offsets, base.contiguous(), out)
    return out


def _weigh_means(
    _worker: int, start: int, stop: int, planes: FlatPlanes, weight: FloatVector, bias: FloatVector, out: FloatVector
) -> None:
    for n in range(start, stop):
        total = 0.0
        for pixel in range(planes.shape[2]):
            weighted = 0.0
            for channel in range(len(weight)):
                weighted += weight[channel] * planes[n, channel, pixel]
            total += weighted
        out[n] = total / planes.shape[2] + bias[0]


_weighted_means = CpuKernel(_weigh_means, "weigh_means")


def linear_of_means(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """One number for each of NxCxHxW, from C weights and one bias."""
    if features.is_cuda or not _in_one_pass(features):
        return (features.mean((2, 3), dtype=torch.float32) * weight).sum(1) + bias
    out = features.new_empty(len(features))
    _weighted_means(len(out), features.flatten(2), weight, bias, out)
    return out


@Stage
def _rescale(
    _worker: int, n: int, y: int, x: Lanes, maps: FloatMaps, origins: FloatVector, gain: FloatVector, out: FloatMaps
) -> None:
    write(out, (n, y), x, (read(maps, (n, y), x) - origins[n]) * gain[0])


def rescaled(maps: Tensor, origins: Tensor, gain: Tensor) -> Tensor:
    """NxHxW `maps` less their N `origins`, times one `gain`."""
    if not _in_one_pass(maps):
        return (maps - origins.view(-1, 1, 1)).mul_(gain)
    out = torch.empty_like(maps)
    _rescale(out, maps, origins.flatten(), gain, out)
    return out


@Stage
def _add_upsampled(_worker: int, n: int, y: int, x: Lanes, fine: FloatMaps, coarse: FloatMaps, out: FloatMaps) -> None:
    write(out, (n, y), x, read(fine, (n, y), x) + read(coarse, (n, y // 2), coarser(x, 0, 2)))


def add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """`coarse` is half the size, rounded up."""
    if not _in_one_pass(fine):
        return fine + interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]
    out = torch.empty_like(fine)
    _add_upsampled(out.flatten(0, 1), fine.flatten(0, 1), coarse.contiguous().flatten(0, 1), out.flatten(0, 1))
    return out


@Stage
def _softmax(_worker: int, n: int, y: int, x: Lanes, scores: FloatPlanes, out: FloatPlanes) -> None:
    for number in range(scores.shape[1]):
        own = read(scores, (n, number, y), x)
        total = filled(own, 0)
        for other in range(scores.shape[1]):
            total += exponential(read(scores, (n, other, y), x) - own)
        write(out, (n, number, y), x, 1 / total)


@Stage
def _join_weighted(
    _worker: int, plane: int, y: int, x: Lanes, parts: tuple[FloatPlanes, ...], shares: FloatPlanes, out: FloatPlanes
) -> None:
    channels = parts[0].shape[1]
    n = plane // channels
    channel = plane - n * channels
    for number in range(len(parts)):
        value = read(shares, (n, number, y), x) * read(parts[number], (n, channel, y), x)
        write(out, (n, number * channels + channel, y), x, value)


def concatenate_by_softmax(parts: list[Tensor], scores: Tensor) -> Tensor:
    """Concatenates parts of equal shape, each weighted by its channel of the scores' softmax."""
    if not _in_one_pass(parts[0]):
        shares = scores.softmax(1).to(scores.dtype).split(1, 1)
        return torch.cat([part * share for part, share in zip(parts, shares, strict=True)], 1)
    batch, channels, height, width = parts[0].shape
    out = parts[0].new_empty(batch, len(parts) * channels, height, width)
    shares = scores.new_empty(scores.shape)
    _softmax(shares, scores.contiguous(), shares)
    _join_weighted(parts[0].flatten(0, 1), tuple(parts), shares, out)
    return out


@inlined
def _or_zero(features: FloatMaps, n: int, y: int, x: Lanes) -> Lanes:
    return read(features, (n, y), x) if 0 <= y < features.shape[1] else filled(column_numbers(x), 0)


@inlined
def _outwards(middle: Lanes, near: Lanes, far: Lanes, step: Lanes) -> Lanes:
    """Interpolates `step` pixels from the middle."""
    return middle * maximum(1 - step, 0) + near * (1 - magnitude(step - 1)) + far * maximum(step - 1, 0)


@inlined
def _column_taps(features: FloatMaps, n: int, y: int, x: Lanes, step: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The taps above, at and below these pixels."""
    middle = read(features, (n, y), x)
    above = _outwards(middle, _or_zero(features, n, y - 1, x), _or_zero(features, n, y - 2, x), step)
    below = _outwards(middle, _or_zero(features, n, y + 1, x), _or_zero(features, n, y + 2, x), step)
    inside = (column_numbers(x) >= 0) & (column_numbers(x) < features.shape[2])
    return where(inside, above, 0), where(inside, middle, 0), where(inside, below, 0)


@NarrowStage
def _sample(_worker: int, n: int, y: int, x: Lanes, features: FloatMaps, scale: FloatMaps, out: FloatPlanes) -> None:
    """`n` counts the channels of all images. A tap lies within two pixels, so it needs no gather."""
    step = read(scale, (n // (len(features) // len(scale)), y), x)
    middle = _column_taps(features, n, y, x, step)
    for row in range(3):
        write(out, (n, 3 * row + 1, y), x, middle[row])
    for side in range(-1, 2, 2):
        near = _column_taps(features, n, y, beside(x, side), step)
        far = _column_taps(features, n, y, beside(x, 2 * side), step)
        for row in range(3):
            write(out, (n, 3 * row + 1 + side, y), x, _outwards(middle[row], near[row], far[row], step))


def sample_taps(features: Tensor, scale: Tensor) -> Tensor:
    """NxCxHxW to Nx9CxHxW: a 3x3 kernel's taps, `scale` (0 to 2) pixels apart. Outside the image is zero."""
    batch, channels, height, width = features.shape
    if _in_one_pass(features):
        out = features.new_empty(batch * channels, 9, height, width)
        _sample(out, features.flatten(0, 1), scale.contiguous().flatten(0, 1), out)
        return out.view(batch, 9 * channels, height, width)
    steps = torch.arange(-1, 2, device=features.device)
    ys = torch.arange(height, device=features.device)[:, None] + scale[:, None] * steps.view(3, 1, 1, 1)
    xs = torch.arange(width, device=features.device) + scale[:, None] * steps.view(1, 3, 1, 1)
    grid = torch.stack(torch.broadcast_tensors((2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1), -1)
    # In half precision the grid could not tell neighbouring columns apart.
    taps = grid_sample(features.float().contiguous(), grid.view(batch, 9 * height, width, 2), align_corners=False)
    return taps.view(batch, -1, height, width)
