"""Every use of Numba beyond its public interface. If a new version of Numba breaks the kernels, look here."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, serialize
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_jitable, register_model
from numba.np.arrayobj import populate_array

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)
CPU_TRIPLE, CPU_NAME, CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
COMPILER_LOCK = global_compiler_lock

NumbaType = Any
# Takes the types of a call's arguments. Returns the result's type and a function that emits the call, or None.
Rule = Callable[..., Any]

# The files that shape every kernel, although no kernel names them: this one, and those that define operators.
LANGUAGE_FILES = {__file__}


class _HelperLibrary(JITCodeLibrary):
    """The code of a helper, which only runs as a part of its callers.

    Numba would optimise it and make machine code for it, and do so again for each helper that calls it.
    """

    def _optimize_final_module(self) -> None:
        """Left to the kernel that the helper ends up in."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # makes the copy that callers get
        for function in self.get_defined_functions():
            function.linkage = "available_externally"  # LLVM makes no machine code for these
        super()._finalize_specific()


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def helper(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Marks a function that only compiled functions call. It is compiled with these options of `numba.njit`."""
    return register_jitable(pipeline_class=_HelperCompiler, no_cfunc_wrapper=True, **options)


# Marks a helper that kernels call. Reference counts on arrays would cost more than the work itself.
inlined = helper(forceinline=True, _nrt=False, error_model="numpy")


class Call:
    """One call that is being compiled. `values` are its arguments, and `kinds` are their Numba types."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Sequence[NumbaType], values: Sequence[ir.Value]):
        self._context = context
        self.builder = builder
        self.kinds = kinds
        self.values = values

    def cast(self, value: ir.Value, source: NumbaType, target: NumbaType) -> ir.Value:
        return self._context.cast(self.builder, value, source, target)

    def scalar(self, position: int, dtype: NumbaType = types.intp) -> ir.Value:
        """The argument at this position, converted to `dtype`."""
        return self.cast(self.values[position], self.kinds[position], dtype)

    def items(self, position: int) -> list[ir.Value]:
        """The items of the tuple at this position."""
        return cgutils.unpack_tuple(self.builder, self.values[position])

    def array(self, position: int) -> Any:
        """The array at this position. Its `data` is the address of its first element."""
        return self._context.make_array(self.kinds[position])(self._context, self.builder, self.values[position])

    def shape(self, position: int) -> list[ir.Value]:
        return cgutils.unpack_tuple(self.builder, self.array(position).shape)

    def element_address(self, position: int) -> ir.Value:
        """The address in the array at this position that the next argument, a flat offset, names."""
        return self.builder.gep(self.array(position).data, [self.scalar(position + 1)])

    def make_tuple(self, kind: NumbaType, items: Sequence[ir.Value]) -> ir.Value:
        return self._context.make_tuple(self.builder, kind, items)

    def make_array(self, kind: NumbaType, address: ir.Value, shape: list[ir.Value]) -> ir.Value:
        """A contiguous array over memory that it does not own. `address` is an integer."""
        element = self._context.get_data_type(kind.dtype)
        item_size = INT64(self._context.get_abi_sizeof(element))
        strides = [item_size]
        for side in reversed(shape[1:]):
            strides.insert(0, self.builder.mul(strides[0], side))
        array = self._context.make_array(kind)(self._context, self.builder)
        data = self.builder.inttoptr(address, element.as_pointer())
        populate_array(array, data, shape, strides, item_size, meminfo=None)
        return array._getvalue()

    def stack_slot(self, kind: ir.Type) -> ir.Value:
        """Numba's own helper would also clear it, in every turn of the loop that the code is inlined into."""
        with self.builder.goto_entry_block():
            return self.builder.alloca(kind)

    def copy_memory(self, source: ir.Value, target: ir.Value, count: ir.Value, item_size: int) -> None:
        cgutils.raw_memcpy(self.builder, target, source, count, item_size)

    def call(self, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Calls an LLVM intrinsic or a C function."""
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)


def define(function: Callable[..., Any], rule: Rule, patterns: Sequence[Any], call_class: type[Call]) -> None:
    """Lets kernels call `function` with arguments of the types in `patterns`. Its code is emitted in place.

    Numba's own `intrinsic` cannot extend operators without compiling a wrapper for every use.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, kinds: Sequence[NumbaType], _keywords: Any) -> Any:
            found = rule(*kinds)
            if found is None:
                return None
            result_type, _ = found
            return result_type(*kinds)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
        _, emit = rule(*signature.args)
        result = emit(call_class(context, builder, signature.args, values))
        return context.get_dummy_value() if signature.return_type == types.none else result

    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)
    if function is not rule:
        LANGUAGE_FILES.add(rule.__code__.co_filename)


def value_type(type_class: type) -> Any:
    """Marks a Numba type whose values are single LLVM values, of the type in its attribute `llvm`."""

    @register_model(type_class)
    class Model(models.PrimitiveModel):
        def __init__(self, manager: Any, kind: NumbaType) -> None:
            super().__init__(manager, kind, kind.llvm)

    return type_class


def c_callback(function: Callable[..., None], signature: Any) -> Any:
    """Like `numba.cfunc`, but it waits for a call of `compile`, so that a cache can be attached first."""
    return CFunc(function, (signature.args, signature.return_type), locals={}, options={})


def attach_cache(kernel: Any, make_store: Callable[[str], Any]) -> None:
    """Turns on Numba's cache, with another store in place of its index and data files.

    `make_store` takes the folder that Numba chose. The store has `load(key)` and `save(key, data)`.
    Raises RuntimeError if there is no writable folder.
    """
    kernel.enable_caching()
    kernel._cache._cache_file = make_store(kernel._cache.cache_path)


def describe_cache_key(key: tuple[Any, ...]) -> str:
    """The argument types and the processor that a key of Numba's cache names, as the same text in every process."""
    signature, processor = key[:2]
    return repr((_describe_type(getattr(signature, "args", signature)), processor))


def _describe_type(kind: NumbaType) -> Any:
    if isinstance(kind, tuple) or hasattr(kind, "types"):
        return getattr(kind, "fields", ()), [_describe_type(item) for item in kind]
    return str(kind)


def serialise(compiled_code: Any) -> bytes:
    """`pickle.loads` reverses this."""
    return serialize.dumps(compiled_code)
