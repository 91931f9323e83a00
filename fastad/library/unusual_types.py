"""Decides what a function does with complex or half operands.

A replacement is written for real numbers, so it sees complex ones only if it is listed here. Any
other function is called back, which gives NumPy's value and refuses a derivative. Halves are
computed in float32, except by the functions that only move elements.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.mirrors import original_of
from fastad.capture.table import method
from fastad.capture.tracer import Tracer
from fastad.errors import unsupported
from fastad.ir.types import is_half
from fastad.library.complex_numbers import COMPLEX_FORMS
from fastad.library.ufuncs import RULES
from fastad.primitives.elementwise import cast

SINGLE = np.dtype(np.float32)

# By name, so that each entry serves the function and the method.
_MOVING = frozenset(
    """
    append array array_split asanyarray asarray ascontiguousarray asfortranarray astype atleast_1d
    atleast_2d atleast_3d block broadcast_arrays broadcast_to choose column_stack compress
    concatenate conj conjugate copy copyto delete diag diagflat diagonal dsplit dstack empty
    empty_like expand_dims extract eye fill fill_diagonal flatten flip fliplr flipud full full_like
    hsplit hstack identity imag insert iscomplexobj isrealobj isscalar item matrix_transpose
    moveaxis ndim ones ones_like place put put_along_axis putmask ravel real repeat reshape resize
    roll rollaxis rot90 select shape size sliding_window_view split squeeze stack swapaxes take
    take_along_axis tile tolist transpose tril triu unstack vsplit vstack where zeros zeros_like
    meshgrid fftshift ifftshift
    """.split()  # noqa: SIM905
)
# These use sums and products alone, and so hold for complex numbers as they are.
_ALGEBRAIC = frozenset(
    """
    angle apply_along_axis convolve cross cumsum diff dot einsum inner kron matmul mean
    multi_dot outer pad polyval prod sum tensordot trace trapezoid
    """.split()  # noqa: SIM905
)
_FOURIER = frozenset(f"{a}{b}fft{c}" for a in ("", "i") for b in ("", "r") for c in ("", "2", "n"))
_METHODS = (np.add.at, np.add.reduce, np.add.outer, np.subtract.outer, np.multiply.outer)


def _dtypes(operands: Any) -> Iterator[np.dtype]:
    for x in operands:
        if isinstance(x, Tracer | np.generic):
            yield x.dtype
        elif isinstance(x, complex):
            yield np.dtype(complex)
        elif lists.has_runs(x):
            yield from (each.dtype for each in lists.run_of(x).form.types)
        elif type(x) in (list, tuple):
            yield from _dtypes(x)


def _is_unusual(dtype: np.dtype) -> bool:
    return dtype.kind == "c" or is_half(dtype)


def _refuse_write() -> NoReturn:
    raise unsupported(
        "this function cannot write to an array of a half type", "Assign its result instead."
    )


def _widened(x: Any) -> Any:
    if isinstance(x, Tracer) and is_half(x.dtype):
        wide = Tracer(cast(x.value, SINGLE), x.kind)
        wide.storage.on_first_write = _refuse_write
        return wide
    if isinstance(x, np.generic) and is_half(x.dtype):
        return np.float32(x)
    if lists.has_runs(x):
        return _widened(lists.run_of(x).as_array())
    return type(x)(map(_widened, x)) if type(x) in (list, tuple) else x


def _narrowed(x: Any, half: np.dtype) -> Any:
    if isinstance(x, Tracer) and x.dtype == SINGLE:
        return Tracer(cast(x.value, half), x.kind)
    if isinstance(x, np.float32):
        return half.type(x)
    return type(x)(_narrowed(item, half) for item in x) if type(x) in (list, tuple) else x


@method("with_any_types")
def call(original: Any, replacement: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the replacement of a function, or of the method that `original` names."""
    found = list(_dtypes((*args, *kwargs.values())))
    asked = original_of(kwargs.get("dtype"))
    asked = np.dtype(asked) if isinstance(asked, type | np.dtype | str) else None
    unusual = [dtype for dtype in (*found, asked) if dtype is not None and _is_unusual(dtype)]
    if not unusual:
        return replacement(*args, **kwargs)

    module = str(getattr(original, "__module__", "numpy"))
    is_numpys = module.startswith(("numpy", "scipy.fft"))
    name = getattr(original, "__name__", original) if is_numpys else None
    is_type = isinstance(original, type) or module in ("builtins", cmath.__name__)
    if is_type or name in _MOVING or original in RULES or original == np.add.at:
        return replacement(*args, **kwargs)
    if any(dtype.kind == "c" for dtype in unusual):
        if name in _ALGEBRAIC or name in _FOURIER or original in _METHODS:
            is_ranked = name == "pad" and {*args[2:], *kwargs.values()} & {
                "maximum",
                "minimum",
                "median",
            }
            return NotImplemented if is_ranked else replacement(*args, **kwargs)
        return (
            COMPLEX_FORMS[original](*args, **kwargs)
            if original in COMPLEX_FORMS
            else NotImplemented
        )

    options = {key: _widened(x) for key, x in kwargs.items()}
    if asked is not None and is_half(asked):
        options["dtype"] = SINGLE
    result = replacement(*_widened(tuple(args)), **options)
    common = np.result_type(*found) if asked is None else asked
    return _narrowed(result, common) if is_half(common) and is_numpys else result
