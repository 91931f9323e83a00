"""Lets a Numba function run a kernel, and raise what the kernel raised."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fastad_kernels.cpu.runtime import Executable

# By thread. A thread of Numba's has no lasting state in Python, so `threading.local` would not do.
_errors: dict[int, BaseException] = {}


class KernelError(Exception):
    """Numba raises only classes known at compile time. Making this one raises the real error."""

    def __new__(cls) -> Any:
        lost = RuntimeError("a function from to_numba failed on one of Numba's threads")
        raise _errors.pop(threading.get_ident(), lost)


def _take_error(context: Any, builder: ir.IRBuilder, receiver: Any) -> None:
    """Hand over Python's pending exception, which must not stay set if Numba code catches ours."""
    api = context.get_python_api(builder)
    held = api.gil_ensure()
    parts = [cgutils.alloca_once(builder, api.pyobj) for _ in range(3)]
    api.err_fetch(*parts)
    signature = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
    normalise = cgutils.get_or_insert_function(
        builder.module, signature, "PyErr_NormalizeException"
    )
    builder.call(normalise, parts)
    with builder.if_then(cgutils.is_not_null(builder, builder.load(parts[1]))):
        api.decref(api.call_function_objargs(receiver, [builder.load(parts[1])]))
        api.err_clear()
    for part in parts:
        api.decref(builder.load(part))
    api.gil_release(held)


def caller(
    executable: Executable,
    inputs: Sequence[np.ndarray | None],
    scalars: Sequence[np.dtype | None],
    translate: Callable[[BaseException], BaseException],
) -> Any:
    """Return `run(values, arrays)` for Numba code, which gives whether it failed, and the scalars.

    `values` has the inputs that are None in `inputs`. `arrays` has room for the outputs that are
    None in `scalars`. Nothing is checked about either. After a failure, raise `KernelError`.
    """
    entry, table, handlers = executable.link()
    fixed = [*inputs, *executable.kernel.constants.values()]
    kinds = [numba.from_dtype(dtype) for dtype in scalars if dtype is not None]

    def receive(error: BaseException) -> None:
        _errors[threading.get_ident()] = translate(error)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        def address(number: int) -> Any:
            # Numba will not put such an address in its own disk cache.
            return context.add_dynamic_addr(builder, number, "fastad")

        def room(kind: Any) -> Any:
            return cgutils.alloca_once(builder, context.get_data_type(kind))

        def pointer(kind: Any, value: Any) -> Any:
            if isinstance(kind, numba.types.Array):
                return context.make_array(kind)(context, builder, value).data
            context.pack_value(builder, kind, value, place := room(kind))
            return place

        values, arrays = (
            map(pointer, kind, cgutils.unpack_tuple(builder, parts))
            for kind, parts in zip(signature.args, arguments, strict=True)
        )
        places = [room(kind) for kind in kinds]
        unused = iter(places)
        pointers = [address(table.ctypes.data)]
        pointers += [next(values) if x is None else address(x.ctypes.data) for x in fixed]
        pointers += [next(arrays if dtype is None else unused) for dtype in scalars]
        words = [builder.bitcast(each, cgutils.voidptr_t) for each in pointers]
        row = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words))
        function = ir.FunctionType(ir.IntType(32), [row.type]).as_pointer()
        status = builder.call(builder.bitcast(address(entry), function), [row])
        failed = cgutils.is_not_null(builder, status)
        with builder.if_then(failed, likely=False):
            _take_error(context, builder, address(id(receive)))
        results = [context.unpack_value(builder, *pair) for pair in zip(kinds, places, strict=True)]
        return context.make_tuple(builder, signature.return_type, [failed, *results])

    def run(typing: Any, values: Any, arrays: Any) -> Any:
        return numba.types.Tuple([numba.boolean, *kinds])(values, arrays), generate

    # Numba keeps an intrinsic for good, and so all that the machine code points to.
    vars(run)["kept"] = executable, handlers
    return intrinsic(run)
