"""Running training steps. Our networks are so small that a GPU would mostly wait for Python, so it replays graphs."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels.runtime.arguments import map_arguments

Batch = tuple[Any, ...]
Losses = dict[str, Tensor]

PLAIN_RUNS = 2  # of each layout, before it is recorded; the first one compiles and allocates
MOST_GRAPHS = 64


def _map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Within tuples and dataclasses."""

    def mapped(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            parts = {field.name: _map_tensors(function, getattr(item, field.name)) for field in fields(item)}
            return replace(item, **parts)
        return function(item) if isinstance(item, Tensor) else item

    return map_arguments(mapped, value)


def _tensors(batch: Batch) -> list[Tensor]:
    found: list[Tensor] = []
    _map_tensors(found.append, batch)
    return found


def layout_of(batch: Batch) -> str:
    """All that a graph freezes: the shapes and types of the tensors, and every other value."""
    return repr(_map_tensors(lambda tensor: (tensor.shape, tensor.dtype), batch))


@contextmanager
def _noting_waits() -> Iterator[list[str]]:
    """Afterwards, the list names each place where the host waited for the GPU."""
    places: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode("default")
    places += [f"{each.filename}:{each.lineno}" for each in caught if "called a synchronizing" in str(each.message)]


class Steps:
    """`learn` takes a batch through the model, the gradients and the optimiser."""

    def __init__(self, next_batch: Callable[[], Batch], learn: Callable[[Batch], Losses]) -> None:
        self._next_batch = next_batch
        self._learn = learn

    def __call__(self) -> Losses:
        return self._learn(self._next_batch())

    def model_changed(self) -> None:
        """Call this after a change to the model's Python state."""


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: Losses


class GraphSteps(Steps):
    """Records one CUDA graph for each layout of batch. Call it on a stream other than the default one.

    Batches are made on the default stream, so that the waits in that code do not wait for the steps before.
    """

    def __init__(self, next_batch: Callable[[], Batch], learn: Callable[[Batch], Losses]) -> None:
        super().__init__(next_batch, learn)
        self._recordable = True
        self.model_changed()

    def model_changed(self) -> None:
        torch.cuda.synchronize()
        self._graphs: dict[str, _Graph] = {}
        self._runs: Counter[str] = Counter()
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self) -> Losses:
        batch = self._batch_from_default_stream()
        layout = layout_of(batch)
        self._runs[layout] += 1
        if layout not in self._graphs:
            if not self._recordable or len(self._graphs) == MOST_GRAPHS or self._runs[layout] < PLAIN_RUNS:
                return self._learn(batch)
            if self._runs[layout] == PLAIN_RUNS:
                return self._rehearse(batch)
            self._graphs[layout] = self._record(batch)
        graph, inputs, losses = self._graphs[layout]
        for recorded, tensor in zip(inputs, _tensors(batch), strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return losses

    def _batch_from_default_stream(self) -> Batch:
        own = torch.cuda.current_stream()
        default = torch.cuda.default_stream()
        with torch.cuda.stream(default):
            batch = self._next_batch()
        own.wait_stream(default)
        for tensor in _tensors(batch):
            tensor.record_stream(own)
        return batch

    def _rehearse(self, batch: Batch) -> Losses:
        with _noting_waits() as places:
            losses = self._learn(batch)
        if places:
            self._recordable = False
            warnings.warn(f"Training is slower, because each step waits for the GPU at {places[0]}.", stacklevel=1)
        return losses

    def _record(self, batch: Batch) -> _Graph:
        batch = _map_tensors(torch.clone, batch)
        graph = torch.cuda.CUDAGraph()
        # The graphs share their memory, because only one runs at a time.
        with torch.cuda.graph(graph, self._pool, torch.cuda.current_stream()):
            losses = self._learn(batch)
        return _Graph(graph, _tensors(batch), losses)
