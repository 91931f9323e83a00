"""Rounding to decimals, and comparing to within a tolerance. None of it has a derivative."""

import operator
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT
from fastad.library.operands import (
    as_array,
    deliver,
    held_constant,
    is_numeric,
    result_type,
    same_shape,
    value_as,
)
from fastad.library.operators import to_int
from fastad.primitives.reduction import reduce


@replaces(np.round, np.around)
def around(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if not is_numeric(a) or as_array(a).dtype.kind == "b":
        return NotImplemented
    x, digits = Tracer(as_array(a).value), operator.index(decimals)
    if x.dtype.kind != "f" and digits >= 0:
        return deliver(x, out)
    unit = 10.0 ** abs(digits) if abs(digits) <= 308 else np.inf
    if digits == 0:
        rounded = np.rint(x)
    else:
        rounded = np.rint(x * unit) / unit if digits > 0 else np.rint(x / unit) * unit
    return deliver(Tracer(value_as(rounded, x.dtype)), out)


method("round")(lambda a, decimals=0, out=None: np.round(a, decimals, out))


@replaces(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(as_array(x), out=out) if is_numeric(x) else NotImplemented


@method("__round__")
def round_builtin(x: Tracer, ndigits: Any = None) -> Any:
    if not hasattr(x.python_type, "__round__"):
        raise TypeError(f"type {x.python_type.__name__} doesn't define __round__ method")
    if ndigits is None:
        return to_int(as_array(np.rint(x)) if x.dtype.kind == "f" else x)
    if x.kind is not Kind.PYTHON_SCALAR:
        return around(x, ndigits)
    # Python rounds the exact decimal expansion, which scaling by a power of ten does not.
    return call_back("round", round, (held_constant(x), ndigits), {}, False, of_scalars=True)


@replaces(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    if not is_numeric(a, b, rtol, atol):
        return NotImplemented
    x, y, relative, absolute = map(as_array, (a, b, rtol, atol))
    # An integer's absolute value can wrap.
    is_weak = y.kind is Kind.PYTHON_SCALAR
    dtype = np.result_type(y.dtype, FLOAT) if is_weak else result_type(y, 1.0)
    y = Tracer(value_as(y, dtype), y.kind)
    near = np.less_equal(abs(x - y), absolute + relative * abs(y))
    result = (near & np.isfinite(y)) | (x == y)
    return result | (np.isnan(x) & np.isnan(y)) if equal_nan else result


def _all(truths: Tracer) -> Tracer:
    return Tracer(reduce(truths.value, None, "minimum"), Kind.PYTHON_SCALAR)


@replaces(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    close = isclose(a, b, rtol, atol, equal_nan)
    return close if close is NotImplemented else _all(close)


@replaces(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    if not is_numeric(a1, a2):
        return NotImplemented
    x, y = Tracer(as_array(a1).value), Tracer(as_array(a2).value)
    if not same_shape(x.extents, y.extents):
        return False
    equal = (x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y
    return _all(equal)


@replaces(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return np.equal(as_array(x), np.inf, out=out) if is_numeric(x) else NotImplemented


@replaces(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return np.equal(as_array(x), -np.inf, out=out) if is_numeric(x) else NotImplemented
