"""Transposing squares whose rows are 64 bytes long, with the two kinds of shuffle that every SIMD unit has."""

from collections.abc import Callable
from typing import Annotated, Any

from llvmlite import ir
from numba import types

from ..numba_internals import INT64, NumbaType, inlined
from ..runtime.jit import FLOAT_LANES
from .vector import Emitter, Vector, primitive

ROW_BYTES = 64
PART_BYTES = 16  # the cheapest shuffles stay within parts of this size
PARTS = ROW_BYTES // PART_BYTES
REGISTER_BYTES = 4 * FLOAT_LANES

Memory = Annotated[Any, "uint8, uint16 or uint32", "size"]


def _shuffle_rows(emit: Emitter, count: int, piece_bytes: int, order: Callable[[Vector, int], list[int]]) -> None:
    """Interleaves the first half of `count` rows with the second, once per bit of a row's number.

    The call's arguments are an array, an offset and a pitch, first for the source and then for the target.
    Each piece of the rows is treated by itself.
    """
    builder = emit.builder
    dtype = emit.kinds[0].dtype
    kind = Vector(dtype, 8 * piece_bytes // dtype.bitwidth)

    def address(argument: int, row: int, piece: int) -> ir.Value:
        offset = builder.add(emit.scalar(argument + 1), builder.mul(emit.scalar(argument + 2), INT64(row)))
        offset = builder.add(offset, INT64(piece * kind.lanes))
        return builder.bitcast(builder.gep(emit.array(argument).data, [offset]), kind.llvm.as_pointer())

    for piece in range(ROW_BYTES // piece_bytes):
        rows = [builder.load(address(0, row, piece), align=1) for row in range(count)]
        for _ in range(count.bit_length() - 1):
            pairs = zip(rows, rows[count // 2 :], strict=False)
            rows = [emit.shuffle(first, order(kind, half), second) for first, second in pairs for half in range(2)]
        for row, value in enumerate(rows):
            builder.store(value, address(3, row, piece), align=1)


def _part_lanes(dtype: NumbaType) -> int:
    return 8 * PART_BYTES // dtype.bitwidth


def _interleave_elements(kind: Vector, half: int) -> list[int]:
    """Within each part, the elements of its lower or upper half, from the two rows in turn."""
    side = _part_lanes(kind.dtype)
    starts = range(half * side // 2, kind.lanes, side)
    return [start + element + row * kind.lanes for start in starts for element in range(side // 2) for row in range(2)]


def _interleave_parts(kind: Vector, half: int) -> list[int]:
    """The parts of the lower or upper half, from the two rows in turn."""
    side = _part_lanes(kind.dtype)
    starts = [(2 * half + part) * side + row * kind.lanes for part in range(PARTS // 2) for row in range(2)]
    return [start + element for start in starts for element in range(side)]


@primitive
def _within_parts(source: NumbaType, *_places: NumbaType) -> Any:
    return types.none, lambda emit: _shuffle_rows(emit, _part_lanes(source.dtype), REGISTER_BYTES, _interleave_elements)


@primitive
def _among_parts(*_places: NumbaType) -> Any:
    return types.none, lambda emit: _shuffle_rows(emit, PARTS, ROW_BYTES, _interleave_parts)


@inlined
def transpose(array: Memory, source: int, source_pitch: int, target: int, target_pitch: int, spare: int) -> None:
    """Between flat offsets of one array, which may be the same. It overwrites one square from `spare` on."""
    side = ROW_BYTES // array.itemsize
    rows = PART_BYTES // array.itemsize
    for part in range(PARTS):
        first_row = source + part * rows * source_pitch
        _within_parts(array, first_row, source_pitch, array, spare + part * side, PARTS * side)
    for row in range(rows):
        _among_parts(array, spare + row * PARTS * side, side, array, target + row * target_pitch, rows * target_pitch)
