"""Decides what a function does with complex or half operands.

A replacement is written for real numbers, so it sees complex ones only if it is listed here. Any
other function is called back, which gives NumPy's value and refuses a derivative. Halves are
computed in float32, except by the functions that only move elements.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastad.capture.flow import lists
from fastad.capture.mirrors import original_of
from fastad.capture.table import ON_DEMAND, method, name_of
from fastad.capture.tracer import Tracer
from fastad.ir.types import is_half
from fastad.library import complex_forms
from fastad.library.half_types import with_halves
from fastad.library.linalg import complex_matrices
from fastad.library.ufuncs import RULES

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
    meshgrid fftshift ifftshift view row_stack fromiter fromfunction piecewise diag_indices_from
    tril_indices_from triu_indices_from shares_memory may_share_memory as_strided
    """.split()  # noqa: SIM905
)
# These use sums, products and sizes alone, and so hold for complex numbers as they are.
_ALGEBRAIC = frozenset(
    """
    angle apply_along_axis convolve cross cumsum diff dot einsum inner kron matmul mean
    multi_dot outer pad polyval prod sum tensordot trace trapezoid average correlate cumprod
    cumulative_prod cumulative_sum ediff1d gradient matvec nancumprod nancumsum nanmean nanprod
    nansum norm matrix_norm vector_norm sinc linspace cov roots isclose allclose array_equal any all
    count_nonzero
    """.split()  # noqa: SIM905
)
_FOURIER = frozenset(f"{a}{b}fft{c}" for a in ("", "i") for b in ("", "r") for c in ("", "2", "n"))
_METHODS = frozenset(
    f"{ufunc}.{name}"
    for ufunc in ("add", "subtract", "multiply", "divide")
    for name in ("accumulate", "at", "outer", "reduce", "reduceat")
)
_RANKED = ("maximum", "minimum", "median")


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


def _asked_dtype(args: Any, kwargs: dict[str, Any]) -> np.dtype | None:
    """The `dtype` option. Among positional arguments, text is more likely some other option."""
    asked = original_of(kwargs.get("dtype"))
    if isinstance(asked, type | np.dtype | str):
        return np.dtype(asked)
    for x in map(original_of, args[1:]):
        is_scalar_type = isinstance(x, type) and issubclass(x, np.generic | int | float | complex)
        if is_scalar_type or isinstance(x, np.dtype):
            return np.dtype(x)
    return None


def _short_name(original: Any) -> str | None:
    """The name of one of NumPy's functions or methods, or of a SciPy function that acts alike."""
    if isinstance(original, str):
        return original
    if isinstance(getattr(original, "__self__", None), np.ufunc):
        return f"{original.__self__.__name__}.{original.__name__}"
    is_alike = name_of(original).startswith(("numpy.", "scipy.fft.", "scipy.linalg.norm"))
    return original.__name__ if is_alike or isinstance(original, np.ufunc) else None


def _with_complex(original: Any, replacement: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    name = _short_name(original)
    if name == "pad" and any(
        isinstance(x, str) and x in _RANKED for x in (*args, *kwargs.values())
    ):
        return NotImplemented
    if name in _ALGEBRAIC or name in _FOURIER or name in _METHODS:
        return replacement(*args, **kwargs)
    if name in complex_forms.FORMS:
        return complex_forms.FORMS[name](*args, **kwargs)
    if form := complex_matrices.FORMS.get(name_of(original)):
        return form(original)(*args, **kwargs)
    return NotImplemented


@method("with_any_types")
def call(original: Any, replacement: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call the replacement of a function, or of the method that `original` names."""
    is_type = isinstance(original, type)
    is_pythons = getattr(original, "__module__", None) in ("builtins", cmath.__name__)
    if is_type or is_pythons or original is math.prod or original in ON_DEMAND:
        return replacement(*args, **kwargs)
    found, asked = list(_dtypes((*args, *kwargs.values()))), _asked_dtype(args, kwargs)
    unusual = [dtype for dtype in (*found, asked) if dtype is not None and _is_unusual(dtype)]
    if not unusual or original in RULES or original == np.add.at:
        return replacement(*args, **kwargs)
    if (name := _short_name(original)) in _MOVING:
        return replacement(*args, **kwargs)
    if any(dtype.kind == "c" for dtype in unusual):
        return _with_complex(original, replacement, args, kwargs)
    return with_halves(original, name, replacement, args, kwargs, found, asked)
