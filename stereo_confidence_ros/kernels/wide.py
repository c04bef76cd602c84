"""Operations on vectors wider than a register, for CPU-only kernels. Integers are unsigned. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types

from .jit import CPU_FEATURES
from .vector import INT32, Emitter, Lanes, Vector, primitive


def _address(emit: Emitter, kind: Vector) -> ir.Value:
    return emit.builder.bitcast(emit.builder.gep(emit.array(0).data, [emit.scalar(1)]), kind.llvm.as_pointer())


@primitive
def counting(dtype: Any, lanes: Any) -> Lanes:
    """0, 1, 2, ... in a constant number of lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = Vector(dtype.instance_type, lanes.literal_value)
    return kind, lambda _: kind.llvm([(float if kind.is_float else int)(lane) for lane in range(kind.lanes)])


@primitive
def load(array: Any, offset: Any, like: Lanes) -> Lanes:
    """As many elements as `like` has lanes, from a flat offset into a contiguous array."""
    kind = Vector(array.dtype, like.lanes)
    return kind, lambda emit: emit.builder.load(_address(emit, kind), align=1)


@primitive
def store(array: Any, offset: Any, vector: Lanes) -> Lanes:
    if array.dtype != vector.dtype:
        return None
    return types.none, lambda emit: emit.builder.store(emit.values[2], _address(emit, vector), align=1)


@primitive
def element(array: Any, offset: Any) -> Lanes:
    """One element at a flat offset, without Python's rule for negative indices."""

    def fetch(emit: Emitter) -> ir.Value:
        value = emit.builder.load(emit.builder.gep(emit.array(0).data, [emit.scalar(1)]))
        return emit.context.cast(emit.builder, value, array.dtype, types.intp)

    return types.intp, fetch


@primitive
def saturating_add(vector: Lanes, addend: Lanes) -> Lanes:
    return vector, lambda emit: emit.intrinsic("uadd.sat", vector.llvm, emit.values[0], emit.vector(1, vector))


@primitive
def bit_count(vector: Lanes) -> Lanes:
    return vector, lambda emit: emit.intrinsic("ctpop", vector.llvm, emit.values[0])


def _reduction(name: str, vector: Vector) -> Any:
    def reduce(emit: Emitter) -> ir.Value:
        value = emit.intrinsic(f"vector.reduce.{name}", vector.llvm.element, emit.values[0])
        return emit.builder.zext(value, ir.IntType(64))

    return types.int64, reduce


@primitive
def smallest(vector: Lanes) -> Lanes:
    return _reduction("umin", vector)


@primitive
def smallest_byte(vector: Lanes) -> Lanes:
    """The minimum, in every lane. Each step of a path waits for it, so it is worth an instruction set's own help."""

    def reduce(emit: Emitter) -> ir.Value:
        builder, value = emit.builder, emit.values[0]
        if "+sse4.1" not in CPU_FEATURES:
            return emit.splat(emit.intrinsic("vector.reduce.umin", value.type.element, value), vector.lanes)
        while (half := value.type.count // 2) >= 16:
            halves = (emit.shuffle(value, list(range(start, start + half))) for start in (0, half))
            value = emit.intrinsic("umin", ir.VectorType(value.type.element, half), *halves)
        words = ir.VectorType(ir.IntType(16), 8)
        high = builder.bitcast(builder.lshr(builder.bitcast(value, words), words([8] * 8)), value.type)
        pairs = builder.bitcast(emit.intrinsic("umin", value.type, value, high), words)
        lowest = emit.call("llvm.x86.sse41.phminposuw", words, pairs)
        return emit.shuffle(builder.bitcast(lowest, value.type), [0] * vector.lanes)

    return vector, reduce


@primitive
def largest(vector: Lanes) -> Lanes:
    return _reduction("umax", vector)


@primitive
def lane_sum(vector: Lanes) -> Lanes:
    """Wraps around in the element type."""
    return _reduction("add", vector)


@primitive
def last_lane(vector: Lanes) -> Lanes:
    return vector.dtype, lambda emit: emit.builder.extract_element(emit.values[0], INT32(vector.lanes - 1))


@primitive
def from_lane_below(vector: Lanes, first: Lanes) -> Lanes:
    """Lane i takes lane i - 1; lane 0 takes `first`."""
    order = [vector.lanes, *range(vector.lanes - 1)]
    return vector, lambda emit: emit.shuffle(emit.values[0], order, emit.vector(1, vector))


@primitive
def from_lane_above(vector: Lanes, last: Lanes) -> Lanes:
    """Lane i takes lane i + 1; the last lane takes `last`."""
    order = list(range(1, vector.lanes + 1))
    return vector, lambda emit: emit.shuffle(emit.values[0], order, emit.vector(1, vector))


@primitive
def reversed_lanes(vector: Lanes) -> Lanes:
    return vector, lambda emit: emit.shuffle(emit.values[0], list(range(vector.lanes))[::-1])
