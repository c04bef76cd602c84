"""The sums of products in network layers. With AVX-512 BF16, one instruction takes two inputs at a time.

Inputs and weights then travel as pairs of bfloat16 in the bits of one float32. Sums are always float32.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import CPU_FEATURES
from .vector import INT32, Emitter, Lanes, primitive

PAIRED = "+avx512bf16" in CPU_FEATURES
REGISTER_LANES = 16


def parameter_table(weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """A row of biases, then a row per tap of each input or pair of inputs. `weight` is outputs x inputs x taps."""
    weight = weight.detach().reshape(*weight.shape[:2], -1)
    if PAIRED and not weight.is_cuda:
        even = torch.nn.functional.pad(weight, (0, 0, 0, weight.shape[1] % 2)).unflatten(1, (-1, 2))
        weight = even.transpose(2, 3).bfloat16().flatten().view(torch.float32).view(len(weight), -1)
    return torch.cat([bias.detach()[None], weight.flatten(1).T]).contiguous()


def _pair(emit: Emitter, first: ir.Value, second: ir.Value) -> ir.Value:
    halves = ir.VectorType(ir.IntType(16), 2 * REGISTER_LANES)
    both = emit.call("llvm.x86.avx512bf16.cvtne2ps2bf16.512", halves, second, first)
    order = [lane + REGISTER_LANES * half for lane in range(REGISTER_LANES) for half in range(2)]
    return emit.builder.bitcast(emit.shuffle(both, order), first.type)


def _add_product(emit: Emitter, total: ir.Value, values: ir.Value, weights: ir.Value, offset: int) -> ir.Value:
    builder, lanes = emit.builder, total.type.count
    weight = emit.splat(builder.load(builder.gep(weights, [INT32(offset)])), lanes)
    if not (PAIRED and lanes == REGISTER_LANES):
        return emit.multiply_add(values, weight, total)
    pairs = (builder.bitcast(operand, ir.VectorType(INT32, lanes)) for operand in (values, weight))
    return emit.call("llvm.x86.avx512bf16.dpbf16ps.512", total.type, total, *pairs)


def _biases(emit: Emitter, table: ir.Value, count: int, lanes: int) -> list[ir.Value]:
    return [emit.splat(emit.builder.load(emit.builder.gep(table, [INT32(index)])), lanes) for index in range(count)]


@primitive
def paired(first: Lanes, _second: Lanes) -> Lanes:
    """Two inputs as one, if PAIRED; else just the first."""
    return first, lambda emit: _pair(emit, *emit.values) if PAIRED else emit.values[0]


@primitive
def start_sums(table: Any, offset: Any, like: Lanes, count: Any) -> Lanes:
    """A tuple of a constant number of vectors, filled with the biases from a flat offset on."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = types.UniTuple(like, count.literal_value)

    def start(emit: Emitter) -> ir.Value:
        biases = _biases(emit, emit.builder.gep(emit.array(0).data, [emit.scalar(1)]), kind.count, like.lanes)
        return emit.context.make_tuple(emit.builder, kind, biases)

    return kind, start


@primitive
def add_products(table: Any, offset: Any, values: Lanes, sums: Any) -> Lanes:
    """Adds to each of the sums the product of `paired` values and the next weight from a flat offset on."""

    def add(emit: Emitter) -> ir.Value:
        weights = emit.builder.gep(emit.array(0).data, [emit.scalar(1)])
        totals = enumerate(cgutils.unpack_tuple(emit.builder, emit.values[3]))
        added = [_add_product(emit, total, emit.values[2], weights, index) for index, total in totals]
        return emit.context.make_tuple(emit.builder, sums, added)

    return sums, add


@primitive
def dense(inputs: Any, table: Any, outputs: Any, rectify: Any) -> Lanes:
    """A fully connected layer from an even tuple of vectors to another, held in registers.

    `table` is its `parameter_table`; `outputs` and `rectify` are constants.
    """
    if not (isinstance(outputs, types.IntegerLiteral) and isinstance(rectify, types.BooleanLiteral)):
        return None
    count, lanes = outputs.literal_value, inputs.dtype.lanes
    kind = types.UniTuple(inputs.dtype, count)

    def layer(emit: Emitter) -> ir.Value:
        builder, data, values = emit.builder, emit.array(1).data, cgutils.unpack_tuple(emit.builder, emit.values[0])
        if lanes > 1:
            # Hides the address, or LLVM would hoist every weight out of the pixel loop as a whole vector.
            data = builder.asm(ir.FunctionType(data.type, [data.type]), "", "=r,0", [data], side_effect=True)
        if PAIRED and lanes == REGISTER_LANES:
            values = [_pair(emit, *pair) for pair in zip(values[::2], values[1::2], strict=True)]
        sums = _biases(emit, data, count, lanes)
        for row, value in enumerate(values, start=1):
            sums = [_add_product(emit, total, value, data, row * count + index) for index, total in enumerate(sums)]
        if rectify.literal_value:
            zero = inputs.dtype.llvm(None)
            sums = [builder.select(builder.fcmp_ordered(">", total, zero), total, zero) for total in sums]
        return emit.context.make_tuple(builder, kind, sums)

    return kind, layer
