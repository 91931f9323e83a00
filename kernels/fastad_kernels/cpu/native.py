"""Compiles the text of a kernel with Numba, once for each distinct text."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, registry, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from fastad_kernels.cpu.frame import INTERRUPTED, NAME, STATUS, WORD

KERNELS_KEPT = 4096
# An ndarray's data pointer follows its object header, as `PyArray_DATA` has it.
_DATA_OFFSET = object.__basicsize__

Native = Callable[[tuple], int]


class _Arrays(types.Type):
    """A tuple of arrays that the caller has already checked. Numba passes it on untouched."""

    def __init__(self) -> None:
        super().__init__("fastad_arrays")


register_model(_Arrays)(models.OpaqueModel)
unbox(_Arrays)(lambda kind, arrays, context: NativeValue(arrays))


@functools.cache
def vector_bytes() -> int:
    """The width of the vector registers that Numba will compile for."""
    features = registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return 64 if "+avx512vl" in features else 32 if "+avx" in features else 16


def _dispatcher(text: str, digest: str) -> Any:
    symbol = f"{NAME}_{digest}"

    def call_kernel(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        module = binding.parse_assembly(text)
        module.get_function(NAME).name = symbol
        module.triple = builder.module.triple
        module.data_layout = builder.module.data_layout
        context.active_code_library.add_llvm_module(module)

        python, pointer = context.get_python_api(builder), cgutils.voidptr_t
        count = python.tuple_size(arguments[0])
        item_type = ir.FunctionType(python.pyobj, [python.pyobj, count.type])
        get_item = cgutils.get_or_insert_function(builder.module, item_type, "PyTuple_GetItem")
        data = builder.alloca(pointer, count)
        with cgutils.for_range(builder, count) as step:
            array = builder.bitcast(builder.call(get_item, [arguments[0], step.index]), pointer)
            cell = builder.bitcast(builder.gep(array, [WORD(_DATA_OFFSET)]), pointer.as_pointer())
            builder.store(builder.load(cell), builder.gep(data, [step.index]))
        kernel = ir.Function(builder.module, ir.FunctionType(STATUS, [data.type]), symbol)
        thread = python.save_thread()
        status = builder.call(kernel, [data])
        python.restore_thread(thread)
        with builder.if_then(builder.icmp_signed("==", status, STATUS(INTERRUPTED)), likely=False):
            context.call_conv.return_exc(builder)
        return status

    @intrinsic
    def kernel(typing: Any, arrays: Any) -> Any:
        return types.int32(arrays), call_kernel

    def run(arrays: Any) -> Any:
        return kernel(arrays)

    # Numba's own switch for turning it off would leave an intrinsic that Python cannot call.
    options = {"nopython": True, "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.core.registry.CPUDispatcher(run, targetoptions=options)
    dispatcher.compile(types.int32(_Arrays()))
    return dispatcher


_lock = threading.RLock()
_compiled: OrderedDict[str, Any] = OrderedDict()
_compile_count = 0


def compile_text(text: str) -> tuple[Native, Any]:
    """Return the function, which takes a tuple of arrays, and an object that keeps it alive."""
    global _compile_count
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    with _lock:
        if digest not in _compiled:
            _compiled[digest] = _dispatcher(text, digest)
            _compile_count += 1
        _compiled.move_to_end(digest)
        dispatcher = _compiled[digest]
        if len(_compiled) > KERNELS_KEPT:
            _compiled.popitem(last=False)
    (result,) = dispatcher.overloads.values()
    return result.entry_point, result


def compile_count() -> int:
    return _compile_count


def forget_compiled_code() -> None:
    global _compile_count
    with _lock:
        _compiled.clear()
        _compile_count = 0
