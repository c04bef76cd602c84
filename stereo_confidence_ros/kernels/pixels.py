"""Reading and writing images in per-pixel stages.

A stage handles a run of neighbouring columns at once: sixteen on a CPU, one per CUDA thread. It reads float32
vectors from contiguous arrays whose last two axes are rows and columns. Reads outside the image repeat its edge,
and writes outside it are dropped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .vector import INT32, Emitter, Lanes, Vector, primitive

INT64 = ir.IntType(64)


class Columns(types.Type):
    """A first column, known at run time, and each lane's constant distance from it."""

    def __init__(self, offsets: tuple[int, ...]) -> None:
        self.offsets = offsets
        super().__init__(f"Columns({'_'.join(map(str, offsets))})")

    @property
    def floats(self) -> Vector:
        return Vector(types.float32, len(self.offsets))


@register_model(Columns)
class _ColumnsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, columns: Columns) -> None:
        super().__init__(manager, columns, INT64)


def _literals(*kinds: Any) -> bool:
    return all(isinstance(kind, types.IntegerLiteral) for kind in kinds)


@primitive
def run_of_columns(first: Any, lanes: Any) -> Lanes:
    return (Columns(tuple(range(lanes.literal_value))), lambda emit: emit.scalar(0)) if _literals(lanes) else None


@primitive
def beside(x: Lanes, distance: Any) -> Lanes:
    """x + distance"""
    return x, lambda emit: emit.builder.add(emit.values[0], emit.scalar(1))


@primitive
def finer(x: Lanes, factor: Any) -> Lanes:
    """x * factor, a constant"""
    if not _literals(factor):
        return None
    kind = Columns(tuple(offset * factor.literal_value for offset in x.offsets))
    return kind, lambda emit: emit.builder.mul(emit.values[0], INT64(factor.literal_value))


@primitive
def coarser(x: Lanes, phase: Any, factor: Any) -> Lanes:
    """(x + phase) // factor, of the columns that a stage was given. The constant factor divides sixteen."""
    if not _literals(phase, factor):
        return None
    shift, divisor = phase.literal_value, factor.literal_value
    kind = Columns(tuple((offset + shift) // divisor - shift // divisor for offset in x.offsets))
    return kind, lambda emit: emit.builder.ashr(
        emit.builder.add(emit.values[0], INT64(shift)), INT64(divisor.bit_length() - 1)
    )


@primitive
def column_numbers(x: Lanes) -> Lanes:
    def numbers(emit: Emitter) -> ir.Value:
        first = emit.builder.sitofp(emit.builder.trunc(emit.values[0], INT32), ir.FloatType())
        return emit.builder.fadd(emit.splat(first, len(x.offsets)), x.floats.llvm([float(o) for o in x.offsets]))

    return x.floats, numbers


def _clamped(builder: ir.IRBuilder, index: ir.Value, size: ir.Value) -> ir.Value:
    last = builder.sub(size, INT64(1))
    index = builder.select(builder.icmp_signed(">", index, last), last, index)
    return builder.select(builder.icmp_signed("<", index, INT64(0)), INT64(0), index)


def _row(emit: Emitter) -> tuple[ir.Value, ir.Value]:
    """The address and width of the row that the first two arguments, an array and an index, name."""
    builder, array = emit.builder, emit.array(0)
    if emit.kinds[0].layout != "C" or emit.kinds[0].ndim != len(emit.kinds[1]) + 1:
        raise TypeError(f"{emit.kinds[1]} does not index a row of a contiguous {emit.kinds[0]}")
    *outer, width = cgutils.unpack_tuple(builder, array.shape)
    index = [
        emit.context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, emit.values[1]), emit.kinds[1], strict=True)
    ]
    index[-1] = _clamped(builder, index[-1], outer[-1])
    row = INT64(0)
    for position, size in zip(index, outer, strict=True):
        row = builder.add(builder.mul(row, size), position)
    return builder.gep(array.data, [builder.mul(row, width)]), width


def _inside_or_edge(
    emit: Emitter, x: Columns, width: ir.Value, inside: Callable[[], None], edge: Callable[[Any, Any], None]
) -> None:
    """Emits `inside` for runs within the row, and a loop of `edge(lane, column)` for the rest."""
    builder, first = emit.builder, emit.values[2]
    if len(x.offsets) == 1:
        edge(INT32(0), first)
        return
    fits = builder.and_(
        builder.icmp_signed(">=", first, INT64(0)),
        builder.icmp_signed("<", builder.add(first, INT64(x.offsets[-1])), width),
    )
    with builder.if_else(fits, likely=True) as (then, otherwise):
        with then:
            inside()
        with otherwise:
            offsets = ir.VectorType(INT64, len(x.offsets))(list(x.offsets))
            table = cgutils.global_constant(builder, builder.module.get_unique_name("offsets"), offsets)
            table = builder.bitcast(table, INT64.as_pointer())
            # A count that LLVM cannot see keeps it from unrolling this rare loop at every use.
            count = builder.select(builder.icmp_signed(">", width, INT64(0)), INT64(len(x.offsets)), width)
            with cgutils.for_range(builder, count) as loop:
                edge(loop.index, builder.add(first, builder.load(builder.gep(table, [loop.index]))))


def _stored(array: Any, lanes: int) -> Vector:
    return Vector(types.uint8 if array.dtype == types.boolean else array.dtype, lanes)


@primitive
def read(array: Any, index: Any, x: Lanes) -> Lanes:
    """array[*index, x] as float32."""
    stored = _stored(array, len(x.offsets))

    def fetch(emit: Emitter) -> ir.Value:
        builder = emit.builder
        row, width = _row(emit)
        result = cgutils.alloca_once(builder, stored.llvm)

        def inside() -> None:
            span = ir.VectorType(stored.llvm.element, x.offsets[-1] + 1)
            values = builder.load(builder.bitcast(builder.gep(row, [emit.values[2]]), span.as_pointer()), align=1)
            builder.store(emit.shuffle(values, list(x.offsets)), result)

        def edge(lane: ir.Value, column: ir.Value) -> None:
            value = builder.load(builder.gep(row, [_clamped(builder, column, width)]))
            builder.store(builder.insert_element(builder.load(result), value, lane), result)

        _inside_or_edge(emit, x, width, inside, edge)
        return emit.convert(builder.load(result), stored, x.floats)

    return x.floats, fetch


def _each_lane_within(emit: Emitter, width: ir.Value, action: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    def edge(lane: ir.Value, column: ir.Value) -> None:
        with emit.builder.if_then(emit.builder.icmp_unsigned("<", column, width)):
            action(lane, column)

    return edge


@primitive
def write(array: Any, index: Any, x: Lanes, vector: Lanes) -> Lanes:
    """array[*index, x] = vector, for the columns that a stage was given."""
    stored = _stored(array, len(x.offsets))

    def put(emit: Emitter) -> None:
        builder = emit.builder
        row, width = _row(emit)
        values = emit.convert(emit.values[3], vector, stored)

        def inside() -> None:
            builder.store(values, builder.bitcast(builder.gep(row, [emit.values[2]]), values.type.as_pointer()), 1)

        def single(lane: ir.Value, column: ir.Value) -> None:
            builder.store(builder.extract_element(values, lane), builder.gep(row, [column]))

        _inside_or_edge(emit, x, width, inside, _each_lane_within(emit, width, single))

    return types.none, put


@primitive
def tally(image: Any, index: Any, x: Lanes, counts: Any, bins: Lanes) -> Lanes:
    """counts[bins] += 1 for the columns that lie within `image`. On a CPU, threads must not share `counts`."""

    def count(emit: Emitter) -> None:
        builder = emit.builder
        _, width = _row(emit)
        numbers = emit.convert(emit.values[4], bins, Vector(types.int32, bins.lanes))

        def single(lane: ir.Value, _column: Any = None) -> None:
            address = builder.gep(emit.array(3).data, [builder.extract_element(numbers, lane)])
            if bins.lanes == 1:
                builder.atomic_rmw("add", address, INT32(1), "monotonic")
            else:
                builder.store(builder.add(builder.load(address), INT32(1)), address)

        def inside() -> None:
            for lane in range(bins.lanes):
                single(INT32(lane))

        _inside_or_edge(emit, x, width, inside, _each_lane_within(emit, width, single))

    return types.none, count


@primitive
def lookup(table: Any, positions: Lanes) -> Lanes:
    """table[positions] of a float32 table; the positions must lie within it."""

    def gather(emit: Emitter) -> ir.Value:
        builder, result = emit.builder, positions.llvm(ir.Undefined)
        numbers = emit.convert(emit.values[1], positions, Vector(types.int32, positions.lanes))
        for lane in map(INT32, range(positions.lanes)):
            address = builder.gep(emit.array(0).data, [builder.extract_element(numbers, lane)])
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return positions, gather


@primitive
def dense(inputs: Any, parameters: Any, outputs: Any, rectify: Any) -> Lanes:
    """A fully connected layer from one tuple of vectors to another, held in registers.

    `parameters` has a row of biases, then a row of weights per input. `outputs` and `rectify` are constants.
    """
    if not _literals(outputs) or not isinstance(rectify, types.BooleanLiteral):
        return None
    count, lanes = outputs.literal_value, inputs.dtype.lanes
    kind = types.UniTuple(inputs.dtype, count)

    def layer(emit: Emitter) -> ir.Value:
        builder, data = emit.builder, emit.array(1).data

        def parameter(row: int, column: int) -> ir.Value:
            return emit.splat(builder.load(builder.gep(data, [INT32(row * count + column)])), lanes)

        sums = [parameter(0, column) for column in range(count)]
        for row, value in enumerate(cgutils.unpack_tuple(builder, emit.values[0]), start=1):
            products = (builder.fmul(value, parameter(row, column), flags=["contract"]) for column in range(count))
            sums = [builder.fadd(*pair, flags=["contract"]) for pair in zip(sums, products, strict=True)]
        if rectify.literal_value:
            zero = inputs.dtype.llvm(None)
            sums = [builder.select(builder.fcmp_ordered(">", total, zero), total, zero) for total in sums]
        return emit.context.make_tuple(builder, kind, sums)

    return kind, layer
