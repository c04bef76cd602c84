"""The sums of products in network layers. Most processors have an instruction that takes two inputs at a time.

Inputs and weights then travel as 16-bit pairs in the bits of one float32. Their format depends on the processor:

- bfloat16, if it multiplies that. The sums are float32.
- Fixed point on other x86. Inputs saturate at +-128, and the sums are int32 until they are `finished`.
- Half precision on ARMv8.2. The even and the odd inputs have a sum each, until those are `finished`.
"""

from collections.abc import Callable
from functools import partial

import torch
from llvmlite import ir
from numba import types

from ..numba_internals import INT32, NumbaType
from ..runtime.jit import CPU_FEATURES, FLOAT_LANES, has_half_precision
from ..simd.vector import Emitter, Lanes, primitive

BFLOAT = "+avx512bf16" in CPU_FEATURES
FIXED_POINT = not BFLOAT and ("+avx512bw" if FLOAT_LANES == 16 else "+avx2") in CPU_FEATURES
HALF_PRECISION = has_half_precision()
PAIRED = BFLOAT or FIXED_POINT or HALF_PRECISION
# Fixed-point steps per unit. With these, sums overflow beyond 1024.
INPUT_STEPS = 256
MOST_WEIGHT_STEPS = 8192
HEADER = 2  # rows of a table before the weights

Sums = dict[int, ir.Value]  # by the number of the output

_HALVES = ir.VectorType(ir.IntType(16), 2 * FLOAT_LANES)
_HALF_FLOATS = ir.VectorType(ir.HalfType(), 2 * FLOAT_LANES)
_WHOLES = ir.VectorType(INT32, FLOAT_LANES)
_PAIR_TYPE = torch.bfloat16 if BFLOAT else torch.int16 if FIXED_POINT else torch.float16
_PACK = "llvm.x86.avx512.packssdw.512" if FLOAT_LANES == 16 else "llvm.x86.avx2.packssdw"
_MULTIPLY = "llvm.x86.avx512.pmaddw.d.512" if FLOAT_LANES == 16 else "llvm.x86.avx2.pmadd.wd"


def parameter_table(weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A row of biases, one of the sums' units, then one per tap of each input or pair of inputs.

    `weight` is outputs x inputs x taps.
    """
    weight = weight.detach().reshape(*weight.shape[:2], -1)
    unit = torch.ones_like(bias)
    if FIXED_POINT and not weight.is_cuda:
        steps = (32767 / weight.abs().amax((1, 2))).clamp(max=MOST_WEIGHT_STEPS)
        weight = (weight * steps[:, None, None]).round()
        unit = 1 / (INPUT_STEPS * steps)
    if PAIRED and not weight.is_cuda:
        even = torch.nn.functional.pad(weight, (0, 0, 0, weight.shape[1] % 2))
        pairs = even.unflatten(1, (-1, 2)).transpose(2, 3)
        halves = pairs.to(_PAIR_TYPE)
        weight = halves.flatten().view(torch.float32).view(len(weight), -1)
    return torch.cat([bias.detach()[None], unit[None], weight.flatten(1).T]).contiguous()


def _has_float_sums(vector: ir.Value) -> bool:
    """A vector of one lane belongs to a CUDA kernel, which computes in float32."""
    return not (FIXED_POINT or HALF_PRECISION) or vector.type.count == 1


def _by_register(emit: Emitter, operation: Callable[..., ir.Value], *vectors: ir.Value) -> ir.Value:
    """Applies an operation on registers to vectors that fill one or two."""
    lanes = vectors[0].type.count
    if lanes == FLOAT_LANES:
        return operation(*vectors)
    halves = (list(range(first, first + FLOAT_LANES)) for first in (0, FLOAT_LANES))
    lower, upper = (operation(*(emit.shuffle(vector, half) for vector in vectors)) for half in halves)
    return emit.shuffle(lower, list(range(lanes)), upper)


def _to_fixed_point(emit: Emitter, values: ir.Value) -> ir.Value:
    """Adding 1.5 * 2 ** 23 leaves the rounded number in the low bits."""
    builder = emit.builder
    magic = values.type([1.5 * 2**23] * FLOAT_LANES)
    shifted = emit.multiply_add(values, values.type([float(INPUT_STEPS)] * FLOAT_LANES), magic)
    return builder.sub(builder.bitcast(shifted, _WHOLES), builder.bitcast(magic, _WHOLES))


def _pair_registers(emit: Emitter, first: ir.Value, second: ir.Value) -> ir.Value:
    # Each form takes a run of lanes from each input in turn, which the shuffle then interleaves.
    if BFLOAT:
        both = emit.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", _HALVES, second, first)
        run = FLOAT_LANES
    elif HALF_PRECISION:
        both = emit.builder.fptrunc(emit.shuffle(first, list(range(2 * FLOAT_LANES)), second), _HALF_FLOATS)
        run = FLOAT_LANES
    else:
        both = emit.call(_PACK, _HALVES, _to_fixed_point(emit, first), _to_fixed_point(emit, second))
        run = 4
    order = [lane // run * 2 * run + lane % run + run * half for lane in range(FLOAT_LANES) for half in range(2)]
    return emit.builder.bitcast(emit.shuffle(both, order), first.type)


def _pair(emit: Emitter, first: ir.Value, second: ir.Value) -> ir.Value:
    return _by_register(emit, partial(_pair_registers, emit), first, second)


def _entry(emit: Emitter, table: ir.Value, offset: int, like: ir.Value) -> ir.Value:
    """One number of a table, in every lane."""
    # A GPU's tables start at a multiple of 16 bytes. Told so, its compiler loads four numbers at a time.
    alignment = 16 if like.type.count == 1 and offset % 4 == 0 else 4
    return emit.splat(emit.builder.load(emit.builder.gep(table, [INT32(offset)]), align=alignment), like.type.count)


def _add_paired_product(emit: Emitter, total: ir.Value, values: ir.Value, weight: ir.Value) -> ir.Value:
    builder = emit.builder
    if BFLOAT:
        factors = (builder.bitcast(values, _WHOLES), builder.bitcast(weight, _WHOLES))
        return emit.call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, total, *factors)
    if HALF_PRECISION:
        operands = (builder.bitcast(operand, _HALF_FLOATS) for operand in (values, weight, total))
        return builder.bitcast(emit.call(f"llvm.fma.v{_HALF_FLOATS.count}f16", _HALF_FLOATS, *operands), total.type)
    product = emit.call(_MULTIPLY, _WHOLES, builder.bitcast(values, _HALVES), builder.bitcast(weight, _HALVES))
    return builder.bitcast(builder.add(builder.bitcast(total, _WHOLES), product), total.type)


def _add_product(emit: Emitter, total: ir.Value, values: ir.Value, table: ir.Value, offset: int) -> ir.Value:
    weight = _entry(emit, table, offset, total)
    if PAIRED and total.type.count > 1:
        return _by_register(emit, partial(_add_paired_product, emit), total, values, weight)
    return emit.multiply_add(values, weight, total)


def _start(bias: ir.Value) -> ir.Value:
    return bias if _has_float_sums(bias) else bias.type(None)


def _finish(emit: Emitter, total: ir.Value, bias: ir.Value, table: ir.Value, unit_offset: int) -> ir.Value:
    if _has_float_sums(total):
        return total
    if HALF_PRECISION:
        halves = emit.builder.bitcast(total, _HALF_FLOATS)
        even, odd = (emit.shuffle(halves, list(range(first, _HALF_FLOATS.count, 2))) for first in range(2))
        return emit.builder.fadd(emit.builder.fpext(emit.builder.fadd(even, odd), total.type), bias)
    wholes = emit.builder.bitcast(total, ir.VectorType(INT32, total.type.count))
    steps = emit.builder.sitofp(wholes, total.type)
    return emit.multiply_add(steps, _entry(emit, table, unit_offset, total), bias)


@primitive
def paired(first: Lanes, _second: Lanes) -> Lanes:
    """Two inputs as one if PAIRED, and otherwise just the first."""
    return first, lambda emit: _pair(emit, *emit.values) if PAIRED else emit.values[0]


@primitive
def start_sums(_table: NumbaType, _offset: NumbaType, like: Lanes, count: NumbaType) -> Lanes:
    """A tuple of a constant number of sums, for the table that starts at a flat offset."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = types.UniTuple(like, count.literal_value)

    def start(emit: Emitter) -> ir.Value:
        biases = [_entry(emit, emit.element_address(0), output, emit.values[2]) for output in range(kind.count)]
        return emit.make_tuple(kind, [_start(bias) for bias in biases])

    return kind, start


@primitive
def add_products(_table: NumbaType, _offset: NumbaType, _values: Lanes, sums: NumbaType) -> Lanes:
    """Adds to each of the sums the product of `paired` values and the next weight from a flat offset on."""

    def add(emit: Emitter) -> ir.Value:
        weights = emit.element_address(0)
        values = emit.values[2]
        added = [_add_product(emit, total, values, weights, output) for output, total in enumerate(emit.items(3))]
        return emit.make_tuple(sums, added)

    return sums, add


@primitive
def finished(_table: NumbaType, _offset: NumbaType, sums: NumbaType) -> Lanes:
    """The values of sums that were started with the same table and offset."""

    def finish(emit: Emitter) -> ir.Value:
        table = emit.element_address(0)
        values = []
        for output, total in enumerate(emit.items(2)):
            bias = _entry(emit, table, output, total)
            values.append(_finish(emit, total, bias, table, sums.count + output))
        return emit.make_tuple(sums, values)

    return sums, finish


def _summed_in_turn(emit: Emitter, inputs: list[ir.Value], table: ir.Value, sums: Sums, pitch: int) -> Sums:
    for row, value in enumerate(inputs, start=HEADER):
        sums = {output: _add_product(emit, total, value, table, row * pitch + output) for output, total in sums.items()}
    return sums


def _summed_in_a_loop(emit: Emitter, inputs: ir.Value, table: ir.Value, sums: Sums, pitch: int) -> Sums:
    """`inputs` is the address of an array. Written out, a layer would overflow a CPU's cache of decoded code."""
    builder = emit.builder
    before = builder.block
    body = builder.append_basic_block("products")
    after = builder.append_basic_block("summed")
    builder.branch(body)
    builder.position_at_end(body)
    row = builder.phi(INT32)
    carried = {output: builder.phi(total.type) for output, total in sums.items()}
    value = builder.load(builder.gep(inputs, [INT32(0), row]))
    added = _summed_in_turn(emit, [value], builder.gep(table, [builder.mul(row, INT32(pitch))]), carried, pitch)
    following = builder.add(row, INT32(1))
    row.add_incoming(INT32(0), before)
    row.add_incoming(following, body)
    for output, total in carried.items():
        total.add_incoming(sums[output], before)
        total.add_incoming(added[output], body)
    builder.cbranch(builder.icmp_signed("<", following, INT32(inputs.type.pointee.count)), body, after)
    builder.position_at_end(after)
    return added


def _on_the_stack(emit: Emitter, values: list[ir.Value]) -> ir.Value:
    slot = emit.stack_slot(ir.ArrayType(values[0].type, len(values)))
    for number, value in enumerate(values):
        emit.builder.store(value, emit.builder.gep(slot, [INT32(0), INT32(number)]))
    return slot


@primitive
def dense(inputs: NumbaType, _table: NumbaType, outputs: NumbaType, relu: NumbaType) -> Lanes:
    """A fully connected layer from one tuple of vectors to another, with its `parameter_table`.

    `outputs` is their constant number, or a tuple of vectors that takes the place of the biases. `relu` is constant.
    """
    if not (isinstance(outputs, types.IntegerLiteral | types.UniTuple) and isinstance(relu, types.BooleanLiteral)):
        return None
    biases_given = isinstance(outputs, types.UniTuple)
    count = outputs.count if biases_given else outputs.literal_value
    on_cpu = inputs.dtype.lanes > 1
    kind = types.UniTuple(inputs.dtype, count)

    def layer(emit: Emitter) -> ir.Value:
        builder = emit.builder
        table = emit.array(1).data
        values = emit.items(0)
        zero = inputs.dtype.llvm(None)
        if on_cpu:  # or LLVM would hoist every weight out of the pixel loop as a whole vector
            table = emit.opaque(table, table.type)
        if on_cpu and PAIRED:
            seconds = [*values[1::2], values[-1]]
            values = [_pair(emit, *pair) for pair in zip(values[::2], seconds, strict=False)]
        add_all = (
            partial(_summed_in_a_loop, emit, _on_the_stack(emit, values))
            if on_cpu
            else partial(_summed_in_turn, emit, values)
        )

        def bias(output: int) -> ir.Value:
            """It is read where it is used, as it would otherwise have to be spilled during the loop."""
            return builder.extract_value(emit.values[2], output) if biases_given else _entry(emit, table, output, zero)

        results = []
        together = FLOAT_LANES**2 // max(inputs.dtype.lanes, FLOAT_LANES)  # these sums fill half the registers
        for first in range(0, count, together):
            group = range(first, min(first + together, count))
            sums = add_all(table, {output: _start(bias(output)) for output in group}, count)
            results += [_finish(emit, sums[output], bias(output), table, count + output) for output in group]
        if relu.literal_value:
            results = [builder.select(builder.fcmp_ordered(">", total, zero), total, zero) for total in results]
        return emit.make_tuple(kind, results)

    return kind, layer
