"""Census SGM on the CPU. One vector holds a pixel's 8-bit costs at every disparity.

Each band of rows is swept twice. The backward sweep runs the paths that go up and left, and stores the sum of
their penalties. The forward sweep runs the opposite paths and reads each winner off the total.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from numba import prange

from ..kernels import wide
from ..kernels.jit import cpu_kernel, inlined, thread_count
from ..kernels.vector import Lanes, converted, filled, minimum, where
from . import match as planes
from .match import MAX_COST, TOP_K
from .profile import CENSUS_REACH, LEAD_IN_ROWS, Profile, band_rows, jump_penalties

# A range runs on the next vector width up, so few kernels need compiling. LLVM handles other widths badly.
VECTOR_WIDTHS = (32, 64, 128, 256, 512)
CENSUS_LANES = 64
CACHE_LINE = 64


def _census_kernel(padded: np.ndarray, offsets: np.ndarray, start: int, width: int, census: np.ndarray) -> None:
    height, byte_count, pitch = census.shape
    for y in prange(height):
        lanes = wide.counting(np.uint8, CENSUS_LANES)
        for x in range(0, width, CENSUS_LANES):
            at = (np.intp(y) + CENSUS_REACH) * padded.shape[1] + x + CENSUS_REACH
            centre = wide.load(padded, at, lanes)
            for byte in range(byte_count):
                bits = filled(lanes, 0)
                for bit in range(8):
                    darker = wide.load(padded, at + offsets[8 * byte + bit], lanes) < centre
                    bits = where(darker, bits | (1 << bit), bits)
                wide.store(census, (np.intp(y) * byte_count + byte) * pitch + start + x, bits)


_transform = cpu_kernel(_census_kernel, "census")


def _census(images: np.ndarray, offsets: Any, margin: int, mirrored: bool) -> np.ndarray:
    """N x H x bytes x (W + margins): one plane per byte, so that a byte of many pixels loads as one vector."""
    batch, height, width = len(images), images.shape[-2], images.shape[-1]
    census = np.empty((batch, height, len(offsets) // 8, width + 2 * margin + CENSUS_LANES), np.uint8)
    if images.ndim == 4:  # codes already
        census[..., margin : margin + width] = images.swapaxes(1, 2)[..., :: -1 if mirrored else 1]
        return census
    for image, out in zip(images, census, strict=True):
        border = (CENSUS_REACH, CENSUS_REACH, CENSUS_REACH, CENSUS_REACH + CENSUS_LANES)
        padded = cv2.copyMakeBorder(cv2.flip(image, 1) if mirrored else image, *border, cv2.BORDER_REPLICATE)
        flat = np.array([dy * padded.shape[1] + (-dx if mirrored else dx) for dy, dx in offsets])
        _transform(padded, flat, margin, width, out)
    return census


@inlined
def _costs(views: Any, y: int, x: int, byte_count: int, outside_cost: int, padding: Lanes) -> Lanes:
    """The right view is mirrored, so rising disparities lie at rising addresses."""
    left, right, outside, origin = views
    cost = filled(padding, 0)
    for byte in range(byte_count):
        own = wide.element(left, (y * byte_count + byte) * left.shape[2] + x)
        others = wide.load(right, (y * byte_count + byte) * right.shape[2] + origin - x, padding)
        cost += wide.bit_count(others ^ own)
    return where(wide.load(outside, origin - x, padding) > 0, outside_cost, cost) | padding


@inlined
def _advance(path: Lanes, lowest: Lanes, cost: Lanes, step: int, jump: int) -> tuple[Lanes, Lanes, Lanes]:
    """One step of a path whose minimum is `lowest`. Returns the penalty paid, the new path and its minimum."""
    neighbours = minimum(wide.from_lane_below(path, 255), wide.from_lane_above(path, 255))
    penalty = minimum(minimum(path, wide.saturating_add(neighbours, step)) - lowest, jump)
    path = wide.saturating_add(cost, penalty)
    return penalty, path, wide.smallest_byte(path)


@inlined
def _jump(jumps: np.ndarray, axis: int, y: int, x: int) -> int:
    return wide.element(jumps, (axis * jumps.shape[1] + y) * jumps.shape[2] + x + 1)


@inlined
def _across_rows(jumps: Any, states: Any, at: Any, slants: int, lanes: int, cost: Lanes, step: int) -> Lanes:
    """Advances the vertical and diagonal paths. A path keeps its slot in `states` from row to row."""
    y, x, backward, descent = at
    paid = filled(cost, 0)
    slots = states.shape[1] // lanes
    for slant in range(slants):
        dx = slant - slants // 2
        slot = (slant * slots + x - dx * descent + (slots - jumps.shape[2] + 2) // 2) * lanes
        jump = _jump(jumps, 1 + slant, y + backward, x + backward * dx)
        penalty, path, lowest = _advance(wide.load(states, slot, cost), filled(cost, 0), cost, step, jump)
        wide.store(states, slot, path - lowest)
        paid += penalty
    return paid


@inlined
def _pick_winner(totals: Lanes, keys: Lanes, numbers: Lanes, bits: int, count: int, spill: Any, out: Any) -> None:
    """A key is a total above its disparity, so one minimum finds both."""
    cues, y, x = out
    key = wide.smallest(keys)
    winner = key & ((1 << bits) - 1)
    wide.store(spill, 0, totals)
    row, column = np.uintp(y), np.uintp(x)
    cues[planes.WINNER, row, column] = winner
    cues[planes.BEST, row, column] = key >> bits
    cues[planes.BELOW, row, column] = wide.element(spill, winner - 1 if winner > 0 else 1)
    cues[planes.ABOVE, row, column] = wide.element(spill, winner + 1 if winner < count - 1 else winner - 1)
    cues[planes.RIVAL, row, column] = wide.smallest(where(numbers - (winner - 1) > 2, totals, MAX_COST))


@inlined
def _describe_curve(totals: Lanes, keys: Lanes, numbers: Lanes, bits: int, count: int, out: np.ndarray) -> None:
    real = converted(where(numbers < count, totals, 0), np.uint32)
    out[planes.COST_SUM] = wide.lane_sum(real)
    out[planes.SQUARE_SUM] = wide.lane_sum(real * real)
    dips = (totals < wide.from_lane_below(totals, MAX_COST)) & (totals <= wide.from_lane_above(totals, MAX_COST))
    others = where(dips & (keys > wide.smallest(keys)), totals, MAX_COST)
    out[planes.SECOND_MINIMUM] = min(wide.smallest(others), wide.largest(real))
    for rank in range(TOP_K):
        key = wide.smallest(keys)
        out[rank] = key >> bits
        keys = where(keys > key, keys, -1)


@inlined
def _look_up_right_view(right_keys: np.ndarray, lanes: int, bits: int, cues: np.ndarray, y: int) -> None:
    winners, right_winners, right_best = (
        cues[planes.WINNER, y],
        cues[planes.RIGHT_WINNER, y],
        cues[planes.RIGHT_BEST, y],
    )
    for x in range(len(winners)):
        key = wide.element(right_keys, x - winners[x] + lanes - 1)
        right_winners[x] = key & ((1 << bits) - 1)
        right_best[x] = key >> bits


@cache
def _band_kernel(lanes: int, byte_count: int, slants: int, with_curve: bool) -> Callable[..., None]:
    key_type, bits = (np.uint16, 7) if lanes <= 128 else (np.uint32, 9)

    def kernel(inputs: Any, rules: Any, rows: int, scratch: Any, all_cues: np.ndarray, curve: np.ndarray) -> None:
        all_jumps, lefts, rights, outside, origin = inputs
        count, outside_cost, step = rules
        all_stored, all_states = scratch
        batch, _, height, width = all_cues.shape
        bands, workers = (height + rows - 1) // rows, len(all_stored)
        for worker in prange(workers):
            stored, states = all_stored[worker], all_states[worker]
            spill, right_keys = np.empty(lanes, key_type), np.empty(width + lanes, key_type)
            numbers = wide.counting(key_type, lanes)
            zeros = filled(converted(numbers, np.uint8), 0)
            padding = where(numbers < count, zeros, 255)
            for job in range(np.intp(worker), batch * bands, workers):
                n, top = job // bands, job % bands * rows
                bottom, jumps, cues = min(top + rows, height), all_jumps[n], all_cues[n]
                views = (lefts[n], rights[n], outside, origin)

                states.fill(0)
                first = min(bottom + LEAD_IN_ROWS, height) - 1
                for y in range(first, top - 1, -1):
                    along, lowest = zeros, zeros
                    for x in range(width - 1, -1, -1):
                        cost = _costs(views, y, x, byte_count, outside_cost, padding)
                        paid = _across_rows(jumps, states, (y, x, 1, y - first), slants, lanes, cost, step)
                        if y < bottom:
                            penalty, along, lowest = _advance(along, lowest, cost, step, _jump(jumps, 0, y, x + 1))
                            wide.store(stored, ((y - top) * width + x) * lanes, paid + penalty)

                states.fill(0)
                first = max(top - LEAD_IN_ROWS, 0)
                for y in range(first, bottom):
                    along, lowest, diagonal = zeros, zeros, filled(numbers, -1)
                    for x in range(width):
                        cost = _costs(views, y, x, byte_count, outside_cost, padding)
                        paid = _across_rows(jumps, states, (y, x, 0, y - first), slants, lanes, cost, step)
                        if y < top:
                            continue
                        penalty, along, lowest = _advance(along, lowest, cost, step, _jump(jumps, 0, y, x))
                        earlier = wide.load(stored, ((y - top) * width + x) * lanes, cost)
                        totals = converted(cost, np.uint16) * (2 * slants + 2) + converted(paid + penalty, np.uint16)
                        totals = converted(minimum(totals + converted(earlier, np.uint16), MAX_COST), key_type)
                        keys = totals << bits | numbers
                        _pick_winner(totals, keys, numbers, bits, count, spill, (cues, y, x))
                        if with_curve:
                            _describe_curve(totals, keys, numbers, bits, count, curve[n, :, y, x])
                        # A right pixel's costs lie on a diagonal of the volume; its minimum leaves by the last lane.
                        diagonal = minimum(wide.from_lane_below(diagonal, -1), keys)
                        right_keys[np.uintp(x)] = wide.last_lane(diagonal)
                    if y >= top:
                        wide.store(right_keys, width - 1, wide.reversed_lanes(diagonal))
                        _look_up_right_view(right_keys, lanes, bits, cues, y)

    return cpu_kernel(kernel, f"sgm_{lanes}_{byte_count}_{slants}_{with_curve}")


class CpuKernels:
    """Fills the integer planes of a `Match`. Keeps its scratch memory between calls."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._memory: np.ndarray = np.empty(0, np.uint8)

    def __call__(
        self, left: torch.Tensor, views: Any, first: int, count: int, cues: torch.Tensor, curve: torch.Tensor
    ) -> None:
        """`views` are the two images, or their codes."""
        profile, (batch, height, width) = self._profile, left.shape
        lanes = next(lanes for lanes in VECTOR_WIDTHS if lanes >= count)
        margin, rows, slants = lanes + abs(first), band_rows(height), profile.axes - 1
        left_census = _census(views[0].numpy(), profile.census, 0, mirrored=False)
        right_census = _census(views[1].numpy(), profile.census, margin, mirrored=True)
        outside = np.ones(right_census.shape[-1], np.uint8)
        outside[margin : margin + width] = 0
        inputs = (jump_penalties(profile, left).numpy(), left_census, right_census, outside, margin + width - 1 + first)
        workers = min(thread_count(), batch * -(-height // rows))
        slots = width + (slants - 1) * (rows + LEAD_IN_ROWS)
        scratch = self._scratch((workers, rows * width * lanes), (workers, slants, slots * lanes))
        kernel = _band_kernel(lanes, len(profile.census) // 8, slants, curve.numel() > 0)
        kernel(inputs, (count, profile.outside_cost, profile.step_penalty), rows, scratch, cues, curve)

    def _scratch(self, *shapes: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        sizes = [int(np.prod(shape)) for shape in shapes]
        if len(self._memory) < sum(sizes):
            memory = np.empty(sum(sizes) + CACHE_LINE, np.uint8)  # NumPy asks for huge pages; PyTorch does not
            self._memory = memory[-memory.ctypes.data % CACHE_LINE :]
        parts = np.split(self._memory, np.cumsum(sizes))
        return tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=False))
