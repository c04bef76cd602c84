"""CPU kernels: compiled for the kinds of arguments that they get, then run at once or recorded for a tape."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..numba_internals import c_callback, inlined
from .arguments import Arguments, Kind, unpacked
from .cache import cached
from .thread_pool import SIGNATURE, run_steps


class Step(NamedTuple):
    """One launch of a kernel."""

    kernel: int  # its address
    arguments: Arguments
    jobs: int
    least_chunk: int  # the fewest jobs that a thread takes at a time

    def table_row(self, words_address: int) -> tuple[int, int, int, int]:
        """Its row in the table that `run_steps` takes."""
        return self.kernel, words_address, self.jobs, self.least_chunk


class _Recorder(threading.local):
    note: Callable[[Step], None] | None = None


_recorder = _Recorder()


@contextmanager
def recording_steps(note: Callable[[Step], None]) -> Iterator[None]:
    """Inside, the kernels that this thread launches are passed to `note` and do not run."""
    _recorder.note = note
    try:
        yield
    finally:
        _recorder.note = None


# Placeholders: each copy of `_entry` has its own. Numba's cache would pickle a closure's contents at every start.
_function: Any = None
_kinds = ""


def _entry(worker: int, start: int, stop: int, address: int) -> None:
    _function(worker, start, stop, *unpacked(address, _kinds))


class CpuKernel:
    """Wraps `function(worker, start, stop, *arguments)`, which does the jobs from `start` up to `stop`.

    `name` labels its file in the cache, and its code in a profiler.
    """

    def __init__(self, function: Callable[..., None], name: str) -> None:
        self._function = inlined(function)
        self._name = name
        self._compiled: dict[Kind, Any] = {}

    def __call__(self, jobs: int, *values: Any, least_chunk: int = 1) -> None:
        arguments = Arguments(values)
        if arguments.kinds not in self._compiled:
            # If two threads compile at once, the first result stays, because a tape may hold its address.
            self._compiled.setdefault(arguments.kinds, self._compile(arguments.kinds))
        step = Step(self._compiled[arguments.kinds].address, arguments, jobs, least_chunk)
        if _recorder.note:
            _recorder.note(step)
            return
        words = np.array(arguments.words, np.int64)
        run_steps(np.array([step.table_row(words.ctypes.data)], np.int64))

    def _compile(self, kinds: Kind) -> Any:
        entry = FunctionType(_entry.__code__, globals() | {"_function": self._function, "_kinds": json.dumps(kinds)})
        kernel = cached(entry, self._name, partial(c_callback, signature=SIGNATURE))
        kernel.compile()
        return kernel
