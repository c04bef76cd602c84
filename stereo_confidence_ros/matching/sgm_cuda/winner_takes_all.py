"""Adding the paths' volumes, and reading the cues and the curve off the totals."""

from functools import cache
from typing import Annotated, Any

from numba import cuda, types

from ...kernels.runtime.cuda import cuda_kernel
from ...kernels.runtime.jit import inlined
from ...kernels.simd import warp
from ...kernels.simd.arrays import CuePlanes, CurvePlanes
from .. import match as planes
from ..match import MAX_COST, TOP_K
from .layout import (
    BOTH_HALVES,
    LOW_BYTES,
    Pairs,
    Volumes,
    half,
    int32,
    neighbours,
    padding,
    uint32,
    uint64,
    warp_number,
    words_per_lane,
)

WINNER_THREADS = 512  # per block
KEY_BITS = 9  # a key is a total cost above its disparity, so one minimum finds both
DISPARITY_BITS = (1 << KEY_BITS) - 1
NO_KEY = (1 << 30) - 1

Keys = Annotated[Any, "uint32", "slots"]  # in a thread's registers
PixelCurve = Annotated[Any, "int32", "CURVE_COUNT"]


@inlined
def _total_cost(volumes: Volumes, pixel: int, disparity: int, pairs: int, paths: int) -> int:
    words = words_per_lane(pairs)
    slot = disparity >> 5
    pair = slot % pairs
    shift = 16 * (slot // pairs) + 8 * (pair % 2)
    total = 0
    for path in range(paths):
        word = volumes[uint64(((pixel * paths + path) * words + pair // 2) * 32 + (disparity & 31))]
        total += (word >> shift) & 0xFF
    return min(total, MAX_COST)


@inlined
def _describe_curve(totals: Pairs, keys: Keys, best: int, lane: int, count: int, out: PixelCurve) -> None:
    pairs = len(totals)
    total = squares = highest = uint32(0)
    second_minimum = uint32(MAX_COST)
    for pair in range(pairs):
        below, above = neighbours(totals, pair, lane, MAX_COST)
        for upper in range(2):
            slot = pair + upper * pairs
            cost = half(totals[pair], upper)
            if 32 * slot + lane < count:
                total = uint32(total + cost)
                squares = uint32(squares + cost * cost)
                highest = max(highest, cost)
            if cost < half(below, upper) and cost <= half(above, upper) and keys[slot] != best:
                second_minimum = min(second_minimum, cost)
    total = warp.warp_sum(total)
    squares = warp.warp_sum(squares)
    second_minimum = min(warp.warp_minimum(second_minimum), warp.warp_maximum(highest))
    if lane == 0:
        out[planes.COST_SUM] = total
        out[planes.SQUARE_SUM] = squares
        out[planes.SECOND_MINIMUM] = second_minimum
    for rank in range(TOP_K):
        if lane == 0:
            out[rank] = best >> KEY_BITS
        following = uint32(NO_KEY)
        for slot in range(len(keys)):
            following = min(following, keys[slot]) if keys[slot] > best else following
        best = warp.warp_minimum(following)


@cache
def winner_kernel(pairs: int, paths: int, with_curve: bool) -> Any:
    words = words_per_lane(pairs)
    slots = 2 * pairs

    def winner_takes_all(volumes: Volumes, count: int, cues: CuePlanes, curve: CurvePlanes) -> None:
        """A block takes a row. A warp takes 32 pixels in turn, and each lane then writes the cues of one."""
        thread = cuda.threadIdx.x
        lane = int32(thread & 31)
        y = uint32(cuda.blockIdx.x)
        n = uint32(cuda.blockIdx.y)
        _, _, height, width = cues.shape
        row = (int(n) * height + int(y)) * width
        right_keys = cuda.shared.array(0, types.uint32)  # the lowest key of each right pixel, after a margin
        for index in range(thread, width + 32 * slots, WINNER_THREADS):
            right_keys[uint32(index)] = NO_KEY
        cuda.syncthreads()

        totals = cuda.local.array(pairs, uint32)
        keys = cuda.local.array(slots, uint32)
        for start in range(32 * warp_number(thread), width, WINNER_THREADS):
            own_key = own_rival = uint32(0)
            first_word = (row + start) * paths * words * 32 + lane
            pixels = int32(min(32, width - start))
            done = int32(0)
            while done < pixels:
                x = int32(start + done)
                for pair in range(pairs):
                    total = padding(pair, pairs, lane, count, MAX_COST)
                    for path in range(paths):
                        word = volumes[uint64(first_word + (path * words + pair // 2) * 32)]
                        total = uint32(total + ((word >> 8 * (pair % 2)) & LOW_BYTES))
                    totals[pair] = warp.pair_minimum(total, MAX_COST * BOTH_HALVES)
                best = uint32(NO_KEY)
                for slot in range(slots):
                    keys[slot] = (half(totals[slot % pairs], slot >= pairs) << KEY_BITS) | uint32(32 * slot + lane)
                    best = min(best, keys[slot])
                    cuda.atomic.min(right_keys, uint32(x + 32 * (slots - slot) - lane), keys[slot])
                best = warp.warp_minimum(best)
                rival = uint32(MAX_COST)
                for slot in range(slots):
                    distance = int32(32 * slot + lane - int32(best & DISPARITY_BITS))
                    if distance < -1 or distance > 1:
                        rival = min(rival, half(totals[slot % pairs], slot >= pairs))
                rival = warp.warp_minimum(rival)
                if done == lane:
                    own_key = best
                    own_rival = rival
                if with_curve:
                    _describe_curve(totals, keys, best, lane, count, curve[n, :, y, x])
                first_word += paths * words * 32
                done = int32(done + 1)
            if start + lane < width:
                column = uint32(start + lane)
                pixel = row + start + lane
                winner = int32(own_key & DISPARITY_BITS)
                below = _total_cost(volumes, pixel, winner - 1, pairs, paths) if winner > 0 else MAX_COST
                above = _total_cost(volumes, pixel, winner + 1, pairs, paths) if winner < count - 1 else MAX_COST
                cues[n, planes.WINNER, y, column] = winner
                cues[n, planes.BEST, y, column] = own_key >> KEY_BITS
                cues[n, planes.BELOW, y, column] = below if below < MAX_COST else above
                cues[n, planes.ABOVE, y, column] = above if above < MAX_COST else below
                cues[n, planes.RIVAL, y, column] = own_rival
        cuda.syncthreads()

        for x in range(thread, width, WINNER_THREADS):
            key = right_keys[uint32(x + 32 * slots - cues[n, planes.WINNER, y, uint32(x)])]
            cues[n, planes.RIGHT_WINNER, y, uint32(x)] = key & DISPARITY_BITS
            cues[n, planes.RIGHT_BEST, y, uint32(x)] = key >> KEY_BITS

    return cuda_kernel(winner_takes_all, "winner_takes_all")
