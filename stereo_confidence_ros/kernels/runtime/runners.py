"""Running one frame's work on a device, from NumPy arrays to NumPy arrays.

The work is `work(tensors, *options)`. It is recorded once for each set of shapes, types and options, so whatever
changes from frame to frame must be among the arrays.

A runner can call a function `meanwhile` on the host, while the GPU or the other threads begin the work. If that
function returns False, the work is dropped and has no results.
"""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...errors import DeviceError, StereoError, first_line
from .tape import Tape
from .threads import guard_forks, thread_count
from .tracing import NeedsPyTorch

Work = Callable[..., dict[str, Tensor]]
Meanwhile = Callable[[], bool] | None
Result = TypeVar("Result")
RECORDINGS_KEPT = 2
RECORDING_PRIORITY = -1  # a lower number is more urgent, and ordinary streams have 0

# `torch.cuda.graph` synchronises the whole device, which CUDA forbids while another thread is recording.
_GRAPH_LOCK = threading.Lock()


def _recorded(kept: dict[Hashable, Any], arrays: list[np.ndarray], options: Hashable, record: Callable[[], Any]) -> Any:
    key = (*((array.shape, array.dtype) for array in arrays), options)
    if key not in kept:
        if len(kept) >= RECORDINGS_KEPT:
            del kept[next(iter(kept))]
        kept[key] = record()
    return kept[key]


class TapeRunner:
    """Runs the work on the CPU: from a tape, or step by step if it has PyTorch's own layers."""

    def __init__(self) -> None:
        guard_forks()
        self._tapes: dict[Hashable, Tape | None] = {}

    def __call__(
        self, work: Work, arrays: list[np.ndarray], *options: Hashable, meanwhile: Meanwhile = None
    ) -> dict[str, np.ndarray]:
        arrays = [np.ascontiguousarray(array) for array in arrays]

        def record() -> Tape | None:
            try:
                return Tape(lambda tensors: work(tensors, *options), arrays)
            except NeedsPyTorch:
                return None

        tape = _recorded(self._tapes, arrays, (options, thread_count()), record)
        if tape:
            return tape(arrays, meanwhile)
        if meanwhile and not meanwhile():
            return {}
        results = work([torch.from_numpy(array) for array in arrays], *options)
        return {name: tensor.numpy() for name, tensor in results.items()}


def record_graph(run: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """A CUDA graph of `run`, and the result that each replay overwrites. One thread records at a time."""
    with _GRAPH_LOCK:
        run()  # compiling and choosing algorithms cannot be recorded
        graph = torch.cuda.CUDAGraph()
        # PyTorch shares out a few streams of each priority. Another thread may be replaying on any ordinary one.
        stream = torch.cuda.Stream(priority=RECORDING_PRIORITY)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            result = run()
    return graph, result


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    staged: list[Tensor]  # in pinned memory, from where the graph uploads them
    outputs: dict[str, Tensor]


class GraphRunner:
    """Runs the work on a GPU, from a CUDA graph."""

    def __init__(self, device: torch.device) -> None:
        guard_forks()
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._process = os.getpid()
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(
        self, work: Work, arrays: list[np.ndarray], *options: Hashable, meanwhile: Meanwhile = None
    ) -> dict[str, np.ndarray]:
        if os.getpid() != self._process:
            raise StereoError(
                "a forked process cannot use its parent's GPU. Start it with multiprocessing's 'spawn' method, "
                "and construct the pipeline there"
            )
        arrays = [np.ascontiguousarray(array) for array in arrays]
        with self._device_errors(), torch.cuda.stream(self._stream):
            self._stream.synchronize()  # dropped work may still be reading the staged arrays
            recording = _recorded(self._recordings, arrays, options, lambda: self._record(work, arrays, options))
            results = self._replay(recording, arrays)
        if meanwhile and not meanwhile():
            return {}
        with self._device_errors():
            self._stream.synchronize()
        return results

    @contextmanager
    def _device_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # PyTorch and Numba report a lost device in unrelated classes
            problem = "is out of memory" if "out of memory" in str(error).lower() else "failed"
            raise DeviceError(f"{self._device} {problem}: {first_line(error)}") from error

    def _record(self, work: Work, arrays: list[np.ndarray], options: tuple[Hashable, ...]) -> _Recording:
        staged = [torch.from_numpy(array.copy()).pin_memory() for array in arrays]

        def upload_and_work() -> dict[str, Tensor]:
            return work([tensor.to(self._device, non_blocking=True) for tensor in staged], *options)

        self._stream.wait_stream(torch.cuda.default_stream(self._device))  # for the upload of the weights
        graph, outputs = record_graph(upload_and_work)
        return _Recording(graph, staged, outputs)

    def _replay(self, recording: _Recording, arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
        for staged, array in zip(recording.staged, arrays, strict=True):
            np.copyto(staged.numpy(), array)
        recording.graph.replay()
        # Each copy lands in pinned memory of its own, which returns to PyTorch's pool when the caller drops it.
        return {name: tensor.to("cpu", non_blocking=True).numpy() for name, tensor in recording.outputs.items()}
