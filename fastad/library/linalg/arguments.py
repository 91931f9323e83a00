"""Matrices as users pass them. All are factorised in float64, as NumPy does it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.linalg import LinAlgError

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT, Shape, Value
from fastad.library.operands import as_array, broadcast_shapes, expand, same_extent
from fastad.primitives import elementwise as ew
from fastad.primitives.shape import reshape

F = TypeVar("F", bound=Callable[..., Any])

# The module with the named tuples that `np.linalg` returns, which have no public home.
RESULT_TYPES: Any = importlib.import_module("numpy.linalg._linalg")


def _is_complex(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_is_complex, x))
    return isinstance(x, complex) or getattr(x, "dtype", FLOAT).kind == "c"


def replaces_real(*originals: Any) -> Callable[[F], F]:
    """As `replaces`, but a call with complex arguments is left to the original."""

    def register(function: F) -> F:
        @functools.wraps(function)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            if _is_complex([*args, *kwargs.values()]):
                return NotImplemented
            return function(*args, **kwargs)

        return cast(F, replaces(*originals)(replacement))

    return register


def in_double(x: Any) -> Value:
    return ew.cast(as_array(x).value, FLOAT)


def result_dtype(*operands: Any) -> np.dtype:
    is_single = all(as_array(x).dtype == np.float32 for x in operands)
    return np.dtype(np.float32) if is_single else FLOAT


def result(x: Value, dtype: np.dtype) -> Tracer:
    return Tracer(ew.cast(x, dtype))


def matrices(a: Any, error: type[Exception] = LinAlgError) -> Value:
    x = in_double(a)
    if x.ndim < 2:
        raise error(f"{x.ndim}-dimensional array given. Array must be at least two-dimensional")
    return x


def square_matrices(a: Any, error: type[Exception] = LinAlgError) -> Value:
    x = matrices(a, error)
    if not same_extent(*x.shape[-2:]):
        raise error("Last 2 dimensions of the array must be square")
    return reshape(x, (*x.shape[:-1], x.shape[-2]))


def stacked(x: Value, stack: Shape) -> Value:
    return expand(x, (*stack, *x.shape[-2:]))


def stacked_alike(a: Value, b: Value) -> tuple[Value, Value]:
    stack = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return stacked(a, stack), stacked(b, stack)
