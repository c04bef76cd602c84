"""Operations on vectors wider than a register, for CPU-only kernels. Integers are unsigned. Nothing checks bounds."""

from llvmlite import ir
from numba import types

from ..numba_internals import NumbaType
from .vector import Emitter, Lanes, Vector, primitive


def _address(emit: Emitter, kind: Vector) -> ir.Value:
    return emit.builder.bitcast(emit.element_address(0), kind.llvm.as_pointer())


@primitive
def counting(dtype: NumbaType, lanes: NumbaType) -> Lanes:
    """0, 1, 2, ... in a constant number of lanes."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    kind = Vector(dtype.instance_type, lanes.literal_value)
    number = float if kind.is_float else int
    return kind, lambda _: kind.llvm([number(lane) for lane in range(kind.lanes)])


@primitive
def load(array: NumbaType, offset: NumbaType, like: Lanes) -> Lanes:
    """As many elements as `like` has lanes, from a flat offset into a contiguous array."""
    kind = Vector(array.dtype, like.lanes)
    return kind, lambda emit: emit.builder.load(_address(emit, kind), align=1)


@primitive
def store(array: NumbaType, offset: NumbaType, vector: Lanes) -> Lanes:
    if array.dtype != vector.dtype:
        return None
    return types.none, lambda emit: emit.builder.store(emit.values[2], _address(emit, vector), align=1)


@primitive
def element(array: NumbaType, offset: NumbaType) -> Lanes:
    """One element at a flat offset, without Python's rule for negative indices."""

    def fetch(emit: Emitter) -> ir.Value:
        value = emit.builder.load(emit.element_address(0))
        return emit.cast(value, array.dtype, types.intp)

    return types.intp, fetch


@primitive
def put(array: NumbaType, _offset: NumbaType, _value: NumbaType) -> Lanes:
    """Writes one element at a flat offset."""

    def write(emit: Emitter) -> None:
        emit.builder.store(emit.scalar(2, array.dtype), emit.element_address(0))

    return types.none, write


@primitive
def saturating_add(vector: Lanes, addend: Lanes) -> Lanes:
    return vector, lambda emit: emit.intrinsic("uadd.sat", vector.llvm, emit.values[0], emit.vector(1, vector))


@primitive
def bit_count(vector: Lanes) -> Lanes:
    return vector, lambda emit: emit.intrinsic("ctpop", vector.llvm, emit.values[0])


@primitive
def interleaved(first: Lanes, _second: Lanes) -> Lanes:
    """A vector of twice the lanes, which takes one from each in turn."""
    order = [lane + side * first.lanes for lane in range(first.lanes) for side in range(2)]
    return Vector(first.dtype, 2 * first.lanes), lambda emit: emit.shuffle(emit.values[0], order, emit.values[1])


@primitive
def total(vector: Lanes) -> Lanes:
    """The sum of all lanes, in their own integer type."""
    return vector.dtype, lambda emit: emit.intrinsic("vector.reduce.add", vector.llvm.element, emit.values[0])


@primitive
def copy(
    _source: NumbaType, _source_offset: NumbaType, target: NumbaType, _target_offset: NumbaType, _count: NumbaType
) -> Lanes:
    """Copies `count` elements of equal width, between flat offsets."""

    def move(emit: Emitter) -> None:
        emit.copy_memory(emit.element_address(0), emit.element_address(2), emit.scalar(4), target.dtype.bitwidth // 8)

    return types.none, move
