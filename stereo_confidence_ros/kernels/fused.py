"""Steps between a narrow network's layers.

PyTorch's form of each trains and runs on a GPU. For inference on a CPU, one pass replaces its several.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from .pixels import beside, coarser, column_numbers, read, write
from .stage import Stage, exponential, magnitude
from .vector import Lanes, filled, maximum, where


def _in_one_pass(features: Tensor) -> bool:
    return (
        features.is_cpu and not torch.is_grad_enabled() and features.dtype == torch.float32 and features.is_contiguous()
    )


@Stage
def _add_enlarged(_worker: int, n: int, y: int, x: Lanes, fine: Any, coarse: Any, out: Any) -> None:
    write(out, (n, y), x, read(fine, (n, y), x) + read(coarse, (n, y // 2), coarser(x, 0, 2)))


def add_enlarged(fine: Tensor, coarse: Tensor) -> Tensor:
    """`coarse` is half the size, rounded up."""
    if not _in_one_pass(fine):
        return fine + interpolate(coarse, scale_factor=2.0)[..., : fine.shape[2], : fine.shape[3]]
    out = torch.empty_like(fine)
    _add_enlarged(planes := out.flatten(0, 1), fine.flatten(0, 1), coarse.contiguous().flatten(0, 1), planes)
    return out


@Stage
def _weigh(_worker: int, n: int, y: int, x: Lanes, part: Any, scores: Any, number: int, out: Any) -> None:
    own = read(scores, (n, number, y), x)
    total = filled(own, 0)
    for other in range(scores.shape[1]):
        total += exponential(read(scores, (n, other, y), x) - own)
    share = 1 / total
    for channel in range(part.shape[1]):
        write(out, (n, number * part.shape[1] + channel, y), x, share * read(part, (n, channel, y), x))


def join_by_softmax(parts: list[Tensor], scores: Tensor) -> Tensor:
    """Concatenates parts of equal shape, each weighted by its channel of the scores' softmax."""
    if not _in_one_pass(parts[0]):
        shares = scores.softmax(1).to(scores.dtype).split(1, 1)
        return torch.cat([part * share for part, share in zip(parts, shares, strict=True)], 1)
    batch, channels, height, width = parts[0].shape
    out = parts[0].new_empty(batch, len(parts) * channels, height, width)
    for number, part in enumerate(parts):
        _weigh(out, part, scores.contiguous(), number, out)
    return out


@Stage
def _sample(_worker: int, n: int, y: int, x: Lanes, features: Any, scale: Any, out: Any) -> None:
    """A tap lies within two pixels, so it is a weighted sum of three along each axis that it leaves."""
    _, channels, height, width = features.shape
    batch, channel = n // channels, n % channels
    step, columns = read(scale, (batch, 0, y), x), column_numbers(x)
    hats = (maximum(1 - step, 0), 1 - magnitude(step - 1), maximum(step - 1, 0))
    for tap in range(9):
        down, across, total = tap // 3 - 1, tap % 3 - 1, filled(step, 0)
        for far in range(3 if across else 1):
            column = filled(step, 0)
            for low in range(3 if down else 1):
                if 0 <= y + down * low < height:
                    value = read(features, (batch, channel, y + down * low), beside(x, across * far))
                    column += value * hats[low] if down else value
            inside = (columns + across * far >= 0) & (columns + across * far < width)
            total += where(inside, column * hats[far] if across else column, 0)
        write(out, (batch, 9 * channel + tap, y), x, total)


def sample_taps(features: Tensor, scale: Tensor) -> Tensor:
    """NxCxHxW to Nx9CxHxW: a 3x3 kernel's taps, `scale` (0 to 2) pixels apart. Outside the image is zero."""
    batch, channels, height, width = features.shape
    if _in_one_pass(features):
        out = features.new_empty(batch, 9 * channels, height, width)
        _sample(features.flatten(0, 1), features, scale.contiguous(), out)
        return out
    steps = torch.arange(-1, 2, device=features.device)
    ys = torch.arange(height, device=features.device)[:, None] + scale[:, None] * steps.view(3, 1, 1, 1)
    xs = torch.arange(width, device=features.device) + scale[:, None] * steps.view(1, 3, 1, 1)
    grid = torch.stack(torch.broadcast_tensors((2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1), -1)
    # In half precision the grid could not tell neighbouring columns apart.
    taps = grid_sample(features.float().contiguous(), grid.view(batch, 9 * height, width, 2), align_corners=False)
    return taps.view(batch, -1, height, width)
