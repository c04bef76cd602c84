"""The CPU's counterpart of a CUDA graph: a frame's kernels, recorded once and replayed without Python in between."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .arguments import Array, dtype_name
from .cpu import Step
from .thread_pool import run_steps
from .tracing import NeedsPyTorch, TensorWork, Trace, storage_address

CACHE_LINE = 64
LARGE_PLANE = 2 << 20  # bytes
ABSOLUTE = -1  # in place of the number of a base address


@dataclass
class _Block:
    """An intermediate array's part of the tape's memory."""

    size: int
    first_step: int
    last_step: int
    plane_size: int
    offset: int = 0


def _whole_cache_lines(size: int) -> int:
    return math.ceil(size / CACHE_LINE) * CACHE_LINE


def _may_share(block: _Block, other: _Block) -> bool:
    """Each thread works on its own rows. With planes of another size, its lines would be in another core's cache."""
    in_use_together = block.first_step <= other.last_step and other.first_step <= block.last_step
    outgrow_caches = min(block.plane_size, other.plane_size) > LARGE_PLANE
    return not in_use_together and (block.plane_size == other.plane_size or outgrow_caches)


def _lay_out(blocks: list[_Block]) -> int:
    """Lets blocks share memory, which then stays in cache. Returns the total size."""
    placed: list[_Block] = []
    for block in sorted(blocks, key=lambda each: -each.size):
        for other in sorted(placed, key=lambda each: each.offset):
            if other.offset < block.offset + block.size and not _may_share(block, other):
                block.offset = max(block.offset, other.offset + other.size)
        placed.append(block)
    return max((block.offset + block.size for block in blocks), default=0)


def _intermediate_blocks(trace: Trace, external: list[int]) -> dict[int, _Block]:
    blocks: dict[int, _Block] = {}
    for number, step in enumerate(trace.steps):
        for address in map(storage_address, step.arguments.arrays.values()):
            if address in trace.blank and address not in external:
                array = trace.blank[address]
                plane_size = array.element_size() * math.prod(array.shape[-2:])
                block = _Block(_whole_cache_lines(array.nbytes), number, number, plane_size)
                blocks.setdefault(address, block).last_step = number
    return blocks


def _check_outputs(trace: Trace) -> None:
    taken = set(map(storage_address, trace.inputs))
    for name, tensor in trace.outputs.items():
        if not tensor.numel():
            continue
        address = storage_address(tensor)
        is_whole = address in trace.blank and tensor.is_contiguous() and tensor.nbytes == trace.blank[address].nbytes
        if address in taken or not is_whole:
            raise NeedsPyTorch(f"the output {name} is not an array of its own that only kernels fill")
        taken.add(address)


def _as_numpy(array: Array) -> np.ndarray:
    return array.detach().numpy() if isinstance(array, Tensor) else array


class Tape:
    """Calling it gives what `work` gives for contiguous arrays of the same shapes and types.

    It serves one thread at a time. Raises NeedsPyTorch if it could not repeat the work.
    """

    def __init__(self, work: TensorWork, arrays: list[np.ndarray]) -> None:
        # Two traces tell the arrays that last, such as weights, from those that each frame makes anew.
        lasting = Trace(work, arrays).prefilled
        trace = Trace(work, arrays)
        if lasting.keys() & trace.computed_with.keys():
            raise NeedsPyTorch("PyTorch uses an array that a kernel may have written in the frame before")
        _check_outputs(trace)
        self._outputs = {name: (tensor.shape, dtype_name(tensor)) for name, tensor in trace.outputs.items()}

        arguments = [array for step in trace.steps for array in step.arguments.arrays.values()]
        self._prefilled = [array for array in arguments if storage_address(array) in trace.prefilled]  # kept alive
        renewed = [_as_numpy(array) for array in self._prefilled if storage_address(array) not in lasting]
        self._initial_contents = [(array, array.copy()) for array in renewed]

        external = [storage_address(tensor) for tensor in (*trace.inputs, *trace.outputs.values())]
        blocks = _intermediate_blocks(trace, external)
        # NumPy asks for huge pages, which PyTorch does not.
        self._memory = np.empty(_lay_out(list(blocks.values())) + CACHE_LINE, np.uint8)
        self._link(trace.steps, blocks, external)

    def _link(self, steps: list[Step], blocks: dict[int, _Block], external: list[int]) -> None:
        """Points the arguments at the tape's memory. An address in an input or output becomes an offset into it."""
        memory = _whole_cache_lines(self._memory.ctypes.data)
        starts = np.cumsum([0, *(len(step.arguments.words) for step in steps)])[:-1]
        self._offsets = np.array([word for step in steps for word in step.arguments.words], np.int64)
        self._base_numbers = np.full(len(self._offsets), ABSOLUTE)
        for start, step in zip(starts, steps, strict=True):
            for position, array in step.arguments.arrays.items():
                address = storage_address(array)
                if address in blocks:
                    self._offsets[start + position] += memory + blocks[address].offset - address
                elif address in external:
                    self._offsets[start + position] -= address
                    self._base_numbers[start + position] = external.index(address)
        self._words = np.empty_like(self._offsets)
        addresses = self._words.ctypes.data + self._words.itemsize * starts
        rows = [step.table_row(address) for step, address in zip(steps, addresses, strict=True)]
        self._steps = np.array(rows, np.int64).reshape(-1, 4)

    def __call__(self, arrays: list[np.ndarray], meanwhile: Callable[[], bool] | None = None) -> dict[str, np.ndarray]:
        """There are no results if `meanwhile` returns False. See `run_steps`."""
        outputs = {name: np.empty(shape, dtype) for name, (shape, dtype) in self._outputs.items()}
        for array, content in self._initial_contents:
            np.copyto(array, content)
        bases = [array.ctypes.data for array in (*arrays, *outputs.values())]
        bases.append(0)  # for ABSOLUTE
        np.add(self._offsets, np.array(bases)[self._base_numbers], out=self._words)
        return outputs if run_steps(self._steps, meanwhile) else {}
