"""Reading and writing images in per-pixel stages.

A stage handles a run of neighbouring columns at once: a register's worth on a CPU, one per CUDA thread. It reads
float32 vectors from contiguous arrays whose last two axes are rows and columns. Reads outside the image repeat
its edge, and writes outside it are dropped.
"""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba import types

from ..numba_internals import CPU_FEATURES, INT32, INT64, NumbaType, value_type
from .vector import Emitter, Lanes, Vector, primitive

PREFETCH_BYTES = 320


@value_type
class Columns(types.Type):
    """A first column, known at run time, and each lane's constant distance from it."""

    def __init__(self, offsets: tuple[int, ...]) -> None:
        self.offsets = offsets
        super().__init__(f"Columns({'_'.join(map(str, offsets))})")

    @property
    def llvm(self) -> ir.Type:
        return INT64

    @property
    def floats(self) -> Vector:
        return Vector(types.float32, len(self.offsets))


def _literals(*kinds: NumbaType) -> bool:
    return all(isinstance(kind, types.IntegerLiteral) for kind in kinds)


@primitive
def run_of_columns(first: NumbaType, lanes: NumbaType) -> Lanes:
    """A constant number of neighbouring columns, from `first` on."""
    if not _literals(lanes):
        return None
    return Columns(tuple(range(lanes.literal_value))), lambda emit: emit.scalar(0)


@primitive
def first_column(_x: Lanes) -> Any:
    """The column of the first lane, as a number. It differs between devices, as their runs differ in length."""
    return types.intp, lambda emit: emit.values[0]


@primitive
def beside(x: Lanes, distance: NumbaType) -> Lanes:
    """x + distance"""
    return x, lambda emit: emit.builder.add(emit.values[0], emit.scalar(1))


@primitive
def finer(x: Lanes, factor: NumbaType) -> Lanes:
    """x * factor, a constant"""
    if not _literals(factor):
        return None
    kind = Columns(tuple(offset * factor.literal_value for offset in x.offsets))
    return kind, lambda emit: emit.builder.mul(emit.values[0], INT64(factor.literal_value))


@primitive
def coarser(x: Lanes, phase: NumbaType, factor: NumbaType) -> Lanes:
    """(x + phase) // factor, of the columns that a stage was given. The constant factor is 2 or 4."""
    if not _literals(phase, factor):
        return None
    shift = phase.literal_value
    divisor = factor.literal_value
    kind = Columns(tuple((offset + shift) // divisor - shift // divisor for offset in x.offsets))

    def divide(emit: Emitter) -> ir.Value:
        shifted = emit.builder.add(emit.values[0], INT64(shift))
        return emit.builder.ashr(shifted, INT64(divisor.bit_length() - 1))

    return kind, divide


@primitive
def column_numbers(x: Lanes) -> Lanes:
    """The columns as a float32 vector."""

    def numbers(emit: Emitter) -> ir.Value:
        first = emit.builder.sitofp(emit.builder.trunc(emit.values[0], INT32), ir.FloatType())
        return emit.builder.fadd(emit.splat(first, len(x.offsets)), x.floats.llvm([float(o) for o in x.offsets]))

    return x.floats, numbers


def _at_least_zero(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", number, INT64(0)), INT64(0), number)


def _clamped(builder: ir.IRBuilder, index: ir.Value, size: ir.Value) -> ir.Value:
    last = builder.sub(size, INT64(1))
    index = builder.select(builder.icmp_signed(">", index, last), last, index)
    return _at_least_zero(builder, index)


def _row(emit: Emitter) -> tuple[ir.Value, ir.Value]:
    """The address and width of the row that the first two arguments, an array and an index, name."""
    builder = emit.builder
    if emit.kinds[0].layout != "C" or emit.kinds[0].ndim != len(emit.kinds[1]) + 1:
        raise TypeError(f"{emit.kinds[1]} does not index a row of a contiguous {emit.kinds[0]}")
    *outer, width = emit.shape(0)
    index = [emit.cast(value, kind, types.intp) for value, kind in zip(emit.items(1), emit.kinds[1], strict=True)]
    index[-1] = _clamped(builder, index[-1], outer[-1])
    row = INT64(0)
    for position, size in zip(index, outer, strict=True):
        row = builder.add(builder.mul(row, size), position)
    return builder.gep(emit.array(0).data, [builder.mul(row, width)]), width


class _Span:
    """The stretch of a row that the columns in a call's third argument cover, and how to reach it."""

    def __init__(self, emit: Emitter) -> None:
        array, _, x = emit.kinds[:3]
        self.emit = emit
        self.first = emit.values[2]
        self.row, self.width = _row(emit)
        dtype = types.uint8 if array.dtype == types.boolean else array.dtype
        self.lanes = Vector(dtype, len(x.offsets))
        self.padded = Vector(dtype, 1 << x.offsets[-1].bit_length())

    def address(self, row: ir.Value) -> ir.Value:
        return self.emit.builder.bitcast(self.emit.builder.gep(row, [self.first]), self.padded.llvm.as_pointer())

    def prefetch(self, row: ir.Value) -> None:
        """A stage reads more rows at once than the processor's own prefetcher follows."""
        builder = self.emit.builder
        start = builder.bitcast(self.address(row), ir.IntType(8).as_pointer())
        ahead = builder.gep(start, [INT64(PREFETCH_BYTES)])
        self.emit.call("llvm.prefetch.p0", ir.VoidType(), ahead, INT32(0), INT32(3), INT32(1))

    def inside_or_edge(self) -> Any:
        builder = self.emit.builder
        # As an unsigned number, a negative column is a large one. So one test serves both ends.
        starts = _at_least_zero(builder, builder.sub(self.width, INT64(self.padded.lanes - 1)))
        return builder.if_else(builder.icmp_unsigned("<", self.first, starts), likely=True)

    def columns(self) -> ir.Value:
        builder = self.emit.builder
        lanes = self.padded.lanes
        numbers = ir.VectorType(INT32, lanes)(list(range(lanes)))
        return builder.add(self.emit.splat(builder.trunc(self.first, INT32), lanes), numbers)

    def within(self) -> ir.Value:
        width = self.emit.splat(self.emit.builder.trunc(self.width, INT32), self.padded.lanes)
        return self.emit.builder.icmp_unsigned("<", self.columns(), width)

    def _has_masks(self) -> bool:
        """Elsewhere LLVM would branch for every lane, which makes most of a stage's code and of its compile time."""
        return "+avx512bw" in CPU_FEATURES or ("+avx2" in CPU_FEATURES and self.padded.dtype.bitwidth == 32)

    def _masked(self, operation: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
        element = "f32" if self.padded.is_float else f"i{self.padded.dtype.bitwidth}"
        return self.emit.call(f"llvm.masked.{operation}.v{self.padded.lanes}{element}.p0", returns, *arguments)

    def _copy_within(self, row: ir.Value, values: ir.Value, to_row: bool) -> ir.Value:
        """Copies the lanes within the row, from `values` to the row or from the row to the result."""
        builder = self.emit.builder
        slot = self.emit.stack_slot(self.padded.llvm)
        builder.store(values, slot)
        bound = INT64(self.padded.lanes + 1)
        start = _clamped(builder, builder.neg(self.first), bound)
        stop = _clamped(builder, builder.sub(self.width, self.first), bound)
        in_slot = builder.gep(builder.bitcast(slot, row.type), [start])
        in_row = builder.gep(row, [builder.add(self.first, start)])
        source, target = (in_slot, in_row) if to_row else (in_row, in_slot)
        self.emit.copy_memory(source, target, builder.sub(stop, start), self.padded.dtype.bitwidth // 8)
        return builder.load(slot)

    def store_within(self, values: ir.Value) -> None:
        if self._has_masks():
            self._masked("store", ir.VoidType(), values, self.address(self.row), INT32(1), self.within())
        else:
            self._copy_within(self.row, values, to_row=True)

    def edge_values(self, row: ir.Value) -> ir.Value:
        """The span's values, with the nearest end of the row in place of those outside it."""
        builder = self.emit.builder
        columns = self.columns()
        leftmost = self.emit.splat(builder.load(row), self.padded.lanes)
        last = builder.sub(self.width, INT64(1))
        rightmost = self.emit.splat(builder.load(builder.gep(row, [last])), self.padded.lanes)
        before = builder.icmp_signed("<", columns, columns.type(None))
        repeated = builder.select(before, leftmost, rightmost)
        if not self._has_masks():
            return self._copy_within(row, repeated, to_row=False)
        return self._masked("load", self.padded.llvm, self.address(row), INT32(1), self.within(), repeated)


def _picked(emit: Emitter, span: ir.Value, dtype: NumbaType, x: Columns) -> ir.Value:
    """The columns' values among those of their span, as float32."""
    builder = emit.builder
    lanes = len(x.offsets)
    together = min(math.gcd(*x.offsets), 32 // dtype.bitwidth)
    if together <= 1:
        return emit.convert(emit.shuffle(span, list(x.offsets)), Vector(dtype, lanes), x.floats)
    # Each wanted integer is the low part of a wider one. Shifts get it out faster than shuffles do.
    wider = Vector(types.Integer.from_bitwidth(together * dtype.bitwidth, dtype.signed), lanes)
    words = builder.bitcast(span, ir.VectorType(wider.llvm.element, span.type.count // together))
    words = emit.shuffle(words, [offset // together for offset in x.offsets])
    spare_bits = wider.llvm((together - 1) * dtype.bitwidth)
    shift_back = builder.ashr if dtype.signed else builder.lshr
    return emit.convert(shift_back(builder.shl(words, spare_bits), spare_bits), wider, x.floats)


def _read_planes(emit: Emitter, count: int) -> list[ir.Value]:
    builder = emit.builder
    x = emit.kinds[2]
    span = _Span(emit)
    plane = builder.mul(span.width, emit.shape(0)[-2])
    rows = [builder.gep(span.row, [builder.mul(plane, INT64(number))]) for number in range(count)]
    if span.lanes.lanes == 1:
        column = _clamped(builder, span.first, span.width)
        values = [emit.splat(builder.load(builder.gep(row, [column])), 1) for row in rows]
        return [emit.convert(value, span.lanes, x.floats) for value in values]
    slots = [emit.stack_slot(span.padded.llvm) for _ in rows]
    with span.inside_or_edge() as (inside, edge):
        with inside:
            for row, slot in zip(rows, slots, strict=True):
                span.prefetch(row)
                builder.store(builder.load(span.address(row), align=1), slot)
        with edge:
            for row, slot in zip(rows, slots, strict=True):
                builder.store(span.edge_values(row), slot)
    return [_picked(emit, builder.load(slot), span.padded.dtype, x) for slot in slots]


@primitive
def read(array: NumbaType, index: NumbaType, x: Lanes) -> Lanes:
    """array[*index, x] as float32."""
    return x.floats, lambda emit: _read_planes(emit, 1)[0]


@primitive
def read_planes(array: NumbaType, index: NumbaType, x: Lanes, count: NumbaType) -> Lanes:
    """A tuple of `read`s from a constant number of planes, from the indexed one on."""
    if not _literals(count):
        return None
    kind = types.UniTuple(x.floats, count.literal_value)
    return kind, lambda emit: emit.make_tuple(kind, _read_planes(emit, kind.count))


def _lanes(emit: Emitter, numbers: ir.Value) -> list[ir.Value]:
    """Through memory, which is faster than taking lanes out of a wide register one by one."""
    builder = emit.builder
    if numbers.type.count == 1:
        return [builder.extract_element(numbers, INT32(0))]
    slot = emit.stack_slot(numbers.type)
    builder.store(numbers, slot)
    first = emit.opaque(slot, INT32.as_pointer())
    return [builder.load(builder.gep(first, [INT32(lane)])) for lane in range(numbers.type.count)]


@primitive
def read_between(image: NumbaType, index: NumbaType, columns: Lanes) -> Lanes:
    """A row of bytes, at least two wide, interpolated at fractional columns that lie from 0 up to its last."""

    def fetch(emit: Emitter) -> ir.Value:
        builder = emit.builder
        row, _ = _row(emit)
        whole = Vector(types.int32, columns.lanes)
        firsts = emit.convert(emit.values[2], columns, whole)
        pairs = whole.llvm(ir.Undefined)  # of neighbouring bytes
        for lane, first in enumerate(_lanes(emit, firsts)):
            address = builder.gep(row, [first])
            pair = builder.load(builder.bitcast(address, ir.IntType(16).as_pointer()), align=1)
            pairs = builder.insert_element(pairs, builder.zext(pair, INT32), INT32(lane))
        low = builder.and_(pairs, whole.llvm(255))
        high = builder.lshr(pairs, whole.llvm(8))
        start = emit.convert(low, whole, columns)
        rise = emit.convert(builder.sub(high, low), whole, columns)
        fraction = builder.fsub(emit.values[2], emit.convert(firsts, whole, columns))
        return emit.multiply_add(fraction, rise, start)

    return columns, fetch


@primitive
def write(array: NumbaType, index: NumbaType, x: Lanes, vector: Lanes) -> Lanes:
    """array[*index, x] = vector, for the columns that a stage was given."""

    def put(emit: Emitter) -> None:
        builder = emit.builder
        span = _Span(emit)
        values = emit.convert(emit.values[3], vector, span.lanes)
        if vector.lanes == 1:
            builder.store(builder.extract_element(values, INT32(0)), builder.gep(span.row, [span.first]))
            return
        with span.inside_or_edge() as (inside, edge):
            with inside:
                span.prefetch(span.row)
                builder.store(values, span.address(span.row), 1)
            with edge:
                span.store_within(values)

    return types.none, put


@primitive
def tally(counts: NumbaType, bins: Lanes) -> Lanes:
    """counts[bins] += 1, in int32. On a CPU, threads must not share `counts`."""

    def count(emit: Emitter) -> None:
        for address in _addresses(emit):
            if bins.lanes == 1:
                emit.builder.atomic_rmw("add", address, INT32(1), "monotonic")
            else:
                emit.builder.store(emit.builder.add(emit.builder.load(address), INT32(1)), address)

    return types.none, count


def _addresses(emit: Emitter) -> list[ir.Value]:
    """The addresses of the first argument's elements at the positions in the second."""
    kind = emit.kinds[1]
    data = emit.array(0).data
    numbers = emit.convert(emit.values[1], kind, Vector(types.int32, kind.lanes))
    return [emit.builder.gep(data, [number]) for number in _lanes(emit, numbers)]


@primitive
def lookup(table: NumbaType, positions: Lanes) -> Lanes:
    """table[positions] of a float32 table; the positions must lie within it."""

    def gather(emit: Emitter) -> ir.Value:
        result = positions.llvm(ir.Undefined)
        for lane, address in enumerate(_addresses(emit)):
            result = emit.builder.insert_element(result, emit.builder.load(address), INT32(lane))
        return result

    return positions, gather
