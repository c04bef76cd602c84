"""Running a table of CPU kernels on all threads, in one call that does not hold the GIL.

Each thread begins a step with its own share of the jobs, whose data its cache may still hold, and then takes what
the others have left. So a thread that wakes late, or shares its core, holds up nobody for long.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache, partial
from typing import Annotated, Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange, types

from ..numba_internals import CPU_FEATURES, INT32, INT64, NumbaType, inlined
from ..simd.vector import Emitter, primitive
from .cache import cached
from .threads import guard_forks, thread_count

# PyTorch is loaded by now, so Numba's OpenMP layer joins its thread pool. Two pools would spin against each other.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

KERNEL, ARGUMENTS, JOBS, LEAST_CHUNK = range(4)  # the columns of a table of steps: two addresses and two counts
SIGNATURE = types.void(*[types.int64] * 4)  # of a kernel: the worker, its first job, its end, the arguments' address
COUNTER_PITCH = 8  # so that each counter has a cache line to itself
CHUNKS = 3  # a thread takes one such part of what is left of a share, so all threads finish together
SPINS_BEFORE_SLEEP = 4000
SLEEP_MICROSECONDS = 30
CALLBACK = ctypes.CFUNCTYPE(None)  # it is called like a kernel, and ignores the arguments

StepRow = Annotated[Any, "int64", "4"]
StepTable = Annotated[Any, "int64", "steps 4"]
Counters = Annotated[Any, "int64", "(workers+1)*COUNTER_PITCH"]  # the jobs taken from each share, then the jobs done
CounterTable = Annotated[Any, "int64", "steps (workers+1)*COUNTER_PITCH"]
Flag = Annotated[Any, "int64", "1"]

# Numba's last-resort thread pool aborts the process if two threads launch parallel kernels at once.
_WORKQUEUE_LOCK = threading.Lock()
_this_thread = threading.local()


def _counter_address(emit: Emitter) -> ir.Value:
    return emit.builder.gep(emit.array(0).data, [emit.builder.mul(emit.scalar(1), INT64(COUNTER_PITCH))])


@primitive
def _fetch_add(_counters: NumbaType, _number: NumbaType, _amount: NumbaType) -> Any:
    """Adds atomically, and returns the value before."""
    return types.int64, lambda emit: emit.builder.atomic_rmw("add", _counter_address(emit), emit.scalar(2), "acq_rel")


@primitive
def _atomic_load(_counters: NumbaType, _number: NumbaType) -> Any:
    return types.int64, lambda emit: emit.builder.load_atomic(_counter_address(emit), "acquire", 8)


@primitive
def _call(*_kernel_and_arguments: NumbaType) -> Any:
    def call(emit: Emitter) -> None:
        kernel = emit.builder.inttoptr(emit.scalar(0), ir.FunctionType(ir.VoidType(), [INT64] * 4).as_pointer())
        emit.builder.call(kernel, [emit.scalar(position) for position in range(1, 5)])

    return types.none, call


@primitive
def _pause() -> Any:
    def pause(emit: Emitter) -> None:
        if "+sse2" in CPU_FEATURES:
            emit.call("llvm.x86.sse2.pause", ir.VoidType())

    return types.none, pause


@primitive
def _sleep() -> Any:
    return types.none, lambda emit: emit.call("usleep", INT32, INT32(SLEEP_MICROSECONDS))


@inlined
def _take_jobs(step: StepRow, counters: Counters, worker: int, workers: int, dropped: Flag) -> int:
    """Works until no job is left to take, and returns how many it did."""
    jobs = step[JOBS]
    shares = min(workers, jobs)
    done = 0
    for turn in range(shares if worker < shares else 0):
        share = (worker + turn) % shares
        first = jobs * share // shares
        end = jobs * (share + 1) // shares
        while first + _atomic_load(counters, share) < end:
            chunk = max((end - first - _atomic_load(counters, share)) // CHUNKS, step[LEAST_CHUNK])
            start = first + _fetch_add(counters, share, chunk)
            if start < end:
                stop = min(start + chunk, end)
                if not _atomic_load(dropped, 0):
                    _call(step[KERNEL], worker, start, stop, step[ARGUMENTS])
                done += stop - start
    return done


@inlined
def _wait_for_jobs(jobs: int, counters: Counters, workers: int) -> None:
    spins = 0
    while _atomic_load(counters, workers) < jobs:
        spins += 1
        _pause()
        if spins > SPINS_BEFORE_SLEEP:  # the thread that is waited for may need this core
            _sleep()


def _run_in_parallel(steps: StepTable, counters: CounterTable, workers: int, callback: int, dropped: Flag) -> None:
    for worker in prange(workers):
        if worker == 0 and callback:
            _call(callback, 0, 0, 0, 0)
        for number in range(len(steps)):
            done = _take_jobs(steps[number], counters[number], np.intp(worker), workers, dropped)
            _fetch_add(counters[number], workers, done)
            _wait_for_jobs(steps[number, JOBS], counters[number], workers)


def _run_serially(steps: StepTable) -> None:
    for number in range(len(steps)):
        _call(steps[number, KERNEL], 0, 0, steps[number, JOBS], steps[number, ARGUMENTS])


@cache
def _serial_runner() -> Any:
    """It starts no thread pool, so it also works in a forked child."""
    return cached(_run_serially, "run_serially", partial(numba.njit, nogil=True))


@cache
def _parallel_runner() -> tuple[Any, Any]:
    """The compiled function, and the lock to hold while it runs."""
    guard_forks()
    limit = torch.get_num_threads()
    numba.get_num_threads()  # starts Numba's pool, which resets the thread count of the OpenMP that PyTorch shares
    torch.set_num_threads(limit)
    jit = partial(numba.njit, parallel=True, nogil=True, error_model="numpy")
    lock = _WORKQUEUE_LOCK if numba.threading_layer() == "workqueue" else nullcontext()
    return cached(_run_in_parallel, "run_in_parallel", jit), lock


def _asking(meanwhile: Callable[[], bool], dropped: np.ndarray, errors: list[BaseException]) -> Iterator[None]:
    """ctypes would swallow an error. A generator resumes inside its `try`, so it also catches a waiting signal's."""
    try:
        yield
        dropped[0] = not meanwhile()
    except BaseException as error:
        dropped[0] = True
        errors.append(error)


def run_steps(steps: np.ndarray, meanwhile: Callable[[], bool] | None = None) -> bool:
    """Runs one step after the other. A kernel's `worker` is below both `thread_count` and its number of jobs.

    One thread calls `meanwhile` before it joins the others. If that returns False, the rest of the steps is dropped.
    Returns whether all steps ran.
    """
    workers = thread_count()
    if workers == 1:
        wanted = meanwhile is None or meanwhile()
        if wanted:
            _serial_runner()(steps)
        return wanted

    dropped = np.zeros(1, np.int64)
    errors: list[BaseException] = []
    callback = None
    if meanwhile:
        asking = _asking(meanwhile, dropped, errors)
        next(asking)
        callback = CALLBACK(partial(next, asking, None))
    address = ctypes.c_int64.from_buffer(callback).value if callback else 0
    counters = np.zeros((len(steps), COUNTER_PITCH * (workers + 1)), np.int64)
    run, lock = _parallel_runner()
    with lock:
        if getattr(_this_thread, "workers", 0) != workers:  # telling Numba takes a lock
            numba.set_num_threads(workers)
            _this_thread.workers = workers
        run(steps, counters, workers, address, dropped)
    if errors:
        raise errors.pop()
    return not dropped[0]
