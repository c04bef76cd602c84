"""Chains of 1x1 convolutions in one stage. Apart, each would spend longer on moving planes than on arithmetic."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from torch import Tensor

from ..runtime.jit import inlined
from ..simd.arrays import FloatPlanes
from ..simd.pixels import read_planes, write
from ..simd.stage import Stage
from ..simd.vector import Lanes
from .products import dense

Table = Annotated[Any, "float32", "see parameter_table"]
Vectors = tuple[Lanes, ...]


@cache
def _reader(channels: tuple[int, ...]) -> Callable[..., Vectors]:
    """A function that reads all planes of some arrays. It is built by recursion, as a tuple cannot grow in a loop."""
    last = len(channels) - 1
    count = channels[last]

    @inlined
    def read_last(parts: tuple[FloatPlanes, ...], n: int, y: int, x: Lanes) -> Vectors:
        return read_planes(parts[last], (n, 0, y), x, count)

    if not last:
        return read_last
    read_others = _reader(channels[:last])

    @inlined
    def read_all(parts: tuple[FloatPlanes, ...], n: int, y: int, x: Lanes) -> Vectors:
        return read_others(parts, n, y, x) + read_last(parts, n, y, x)

    return read_all


@cache
def _perceptron(channels: tuple[int, ...], hidden: int, outputs: int) -> Stage:
    read_inputs = _reader(channels)

    def perceptron(
        _worker: int, n: int, y: int, x: Lanes, parts: tuple[FloatPlanes, ...], first: Table, second: Table,
        out: FloatPlanes,
    ) -> None:  # fmt: skip
        results = dense(dense(read_inputs(parts, n, y, x), first, hidden, True), second, outputs, False)
        for channel in range(outputs):
            write(out, (n, channel, y), x, results[channel])

    return Stage(perceptron)


def two_layers(parts: list[Tensor], first: Tensor, second: Tensor) -> Tensor:
    """A hidden layer with ReLU on the channels of all parts, and a linear one. Each is a `parameter_table`."""
    batch, _, height, width = parts[0].shape
    out = parts[0].new_empty(batch, second.shape[1], height, width)
    stage = _perceptron(tuple(part.shape[1] for part in parts), first.shape[1], second.shape[1])
    stage(out, tuple(part.contiguous() for part in parts), first, second, out)
    return out
