"""The ways from Python into a kernel and back, in native code, so that a small call is nearly free.

`launch` unboxes the inputs, allocates the results and runs a kernel with the GIL released, all as
a plan says. `has_layout` tests an array's type, dtype, shape, strides and alignment at once.
`serve` calls Python for a kernel, and leaves any exception set for `launch` to return with.
They use only the parts of NumPy's C interface that are fixed throughout NumPy 2.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu.assembly import Code
from fastad_kernels.vector import Vector

# Words of any object, of a tuple, and of an ndarray.
_HEAD = object.__basicsize__ // 8
_TYPE, _ITEMS = _HEAD - 1, tuple.__basicsize__ // 8
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = range(_HEAD, _HEAD + 7)
_ALIGNED = 0x100
# Places in NumPy's table of PyArray_Scalar, PyArray_Pack and PyArray_NewFromDescr.
_API = 60, 65, 94
_FASTCALL = 0x80

# A plan has these fields, and then four words for each argument of the kernel but its table.
_KERNEL, _TABLE, _INPUTS, _OUTPUTS, _COUNT, _NDARRAY, _BOX, _UNBOX, _NEW, _ARGUMENTS = range(10)
_KIND, _ITS_DTYPE, _ITS_NDIM, _ADDRESS = range(4)
_ARRAY, _SCALAR, _CONSTANT = range(3)


class Result(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    # Whether it is wanted as a NumPy scalar, and not as an array with no axes.
    is_scalar: bool


def _write_has_layout(module: ir.Module) -> None:
    code = Code(module, "has_layout", 3)
    owner, arguments, _ = code.arguments
    wanted, array = code.get(code.get(owner, _ITEMS), _DATA), code.get(arguments)

    def answer(position: int) -> None:
        truth = code.get(owner, _ITEMS + position)
        code.call("Py_IncRef", truth)
        code.give(truth)

    with code.when(code.get(array, _TYPE) != code.get(wanted, 0)):
        answer(1)
    ndim, flags = code.get(array, _NDIM, np.int32), code.get(array, _FLAGS, np.int32)
    differs = (code.get(array, _DTYPE) != code.get(wanted, 1)) | (ndim != code.get(wanted, 2))
    with code.when(differs | ((flags & _ALIGNED) == 0)):
        answer(1)
    with code.each(0, ndim) as axis:
        for field, first in ((_SHAPE, 3), (_STRIDES, 3 + ndim)):
            with code.when(
                code.get(code.get(array, field), axis) != code.get(wanted, first + axis)
            ):
                answer(1)
    answer(2)


def _write_launch(module: ir.Module) -> None:
    code = Code(module, "launch", 3)
    owner, arguments, _ = code.arguments
    plan = code.get(code.get(owner, _ITEMS), _DATA)
    inputs, count = code.get(plan, _INPUTS), code.get(plan, _COUNT)
    first_output = count - code.get(plan, _OUTPUTS)
    pointers, scalars = code.room(count + 1), code.room(count + 1)
    results = code.call("PyTuple_New", code.get(plan, _OUTPUTS))

    def about(k: Vector, field: int) -> Vector:
        return code.get(plan, _ARGUMENTS + 4 * k + field)

    def give_up_if(condition: Vector) -> None:
        with code.when(condition):
            code.call("Py_DecRef", results)
            code.give(0)

    def keep(k: Vector, result: Vector) -> None:
        give_up_if(result == 0)
        code.put(results, _ITEMS + k - first_output, result)

    give_up_if(results == 0)
    code.put(pointers, 0, code.get(plan, _TABLE))
    with code.each(0, count) as k:
        kind, dtype, scalar = about(k, _KIND), about(k, _ITS_DTYPE), scalars + 8 * k
        code.put(pointers, k + 1, (kind == _CONSTANT).select(about(k, _ADDRESS), scalar))
        with code.when((k < inputs) & (kind == _ARRAY)):
            code.put(pointers, k + 1, code.get(code.get(arguments, k), _DATA))
        with code.when((k < inputs) & (kind == _SCALAR)):
            unbox, given = code.get(plan, _UNBOX), code.get(arguments, k)
            give_up_if(code.call(unbox, dtype, scalar, given, result=np.int32) < 0)
        with code.when((k >= first_output) & (kind == _ARRAY)):
            code.call("Py_IncRef", dtype)
            form = code.get(plan, _NDARRAY), dtype, about(k, _ITS_NDIM), about(k, _ADDRESS)
            array = code.call(code.get(plan, _NEW), *form, 0, 0, 0, 0)
            keep(k, array)
            code.put(pointers, k + 1, code.get(array, _DATA))

    thread = code.call("PyEval_SaveThread")
    status = code.call(code.get(plan, _KERNEL), pointers, result=np.int32)
    code.call("PyEval_RestoreThread", thread)
    give_up_if(status != 0)

    with code.each(first_output, count) as k, code.when(about(k, _KIND) == _SCALAR):
        keep(k, code.call(code.get(plan, _BOX), scalars + 8 * k, about(k, _ITS_DTYPE), 0))
    code.give(results)


def _write_serve(module: ir.Module) -> None:
    """Call one of a tuple of handlers with an address, and return whether it raised."""
    code = Code(module, "serve", 4)
    handlers, number, message, keeps_error = code.arguments
    held = code.call("PyGILState_Ensure", result=np.int32)
    address, result = code.call("PyLong_FromLongLong", message), code.words(0)
    with code.when(address != 0):
        handler = code.get(handlers, _ITEMS + number)
        code.put(result, 0, code.call("PyObject_CallOneArg", handler, address))
    for each in address, code.get(result):
        code.call("Py_DecRef", each)
    with code.when(keeps_error == 0):
        code.call("PyErr_Clear")
    code.call("PyGILState_Release", held)
    code.give(code.get(result) == 0)


def write(module: ir.Module) -> list[str]:
    """Add the functions to a module, and name them."""
    _write_has_layout(module)
    _write_launch(module)
    _write_serve(module)
    return ["has_layout", "launch", "serve"]


@functools.cache
def _numpy_functions() -> list[int]:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return [ctypes.c_size_t.from_address(table + 8 * k).value for k in _API]


@functools.cache
def _definition(address: int) -> ctypes.Array:
    """A PyMethodDef, which must outlive every function made from it."""
    name = ctypes.create_string_buffer(b"fastad_native")
    definition = (ctypes.c_size_t * 4)(ctypes.addressof(name), address, _FASTCALL, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, definition)))
    return definition


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def _builtin(address: int, words: Sequence[int], *objects: Any) -> Callable[..., Any]:
    return _new_builtin(_definition(address), (np.array(words, np.int64), *objects), None)


def layout_test(
    address: int, kind: type, dtype: np.dtype, shape: Sequence[int], strides: Sequence[int]
) -> Callable[[Any], bool]:
    """A test for aligned arrays with one layout. It wants the very same dtype object."""
    words = [id(kind), id(dtype), len(shape), *shape, *strides]
    return _builtin(address, words, False, True, kind, dtype)


def launcher(
    address: int,
    kernel: int,
    table: np.ndarray,
    inputs: Sequence[np.dtype | None],
    constants: Sequence[np.ndarray],
    results: Sequence[Result],
    kept: Any,
) -> Callable[..., tuple]:
    """Return a kernel as a function. An input is a scalar of some dtype, or else an array.

    Nothing is checked about the arrays. `kernel` and `kept` live as long as the function does.
    """
    shapes = [np.array(result.shape, np.int64) for result in results]
    count = len(inputs) + len(constants) + len(results)
    words = [kernel, table.ctypes.data, len(inputs), len(results), count, id(np.ndarray)]
    words += _numpy_functions()
    for dtype in inputs:
        words += [_ARRAY if dtype is None else _SCALAR, id(dtype), 0, 0]
    for array in constants:
        words += [_CONSTANT, 0, 0, array.ctypes.data]
    for (dtype, _, is_scalar), shape in zip(results, shapes, strict=True):
        words += [_SCALAR if is_scalar else _ARRAY, id(dtype), len(shape), shape.ctypes.data]
    return _builtin(address, words, kernel, kept, table, *inputs, *constants, *results, *shapes)
