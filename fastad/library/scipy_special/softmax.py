"""`logsumexp`, `softmax` and `log_softmax`."""

from typing import Any

import numpy as np
import scipy.special

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import FLOAT
from fastad.library.operands import (
    as_array,
    broadcast_values,
    held_constant,
    is_numeric,
    result_type,
    value_as,
)
from fastad.primitives.elementwise import scale


def _finite_shift(largest: Any) -> Any:
    """Any shift gives the same function, so it needs no derivative."""
    return np.where(np.isfinite(largest), held_constant(largest), 0)


def _split_sum(gaps: Tracer, weights: Any, axis: Any) -> tuple[Any, Any]:
    """Return the sum of weights * exp(gaps) in two parts: the weights where the gap is zero, and
    the rest, which keeps the digits of far smaller terms. The rest carries the whole derivative.
    """
    leading = (gaps == 0).astype(gaps.dtype)
    terms: Any = np.exp(gaps)
    if weights is not None:
        leading = np.where((gaps == 0) & np.isfinite(weights), held_constant(weights), 0)
        terms = Tracer(scale(weights.value, terms.value))
    return np.sum(leading, axis, keepdims=True), np.sum(terms - leading, axis, keepdims=True)


@replaces(scipy.special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    given = [a] if b is None else [a, b]
    if not is_numeric(*given):
        return NotImplemented
    dtype = result_type(*given, 1.0)
    values = broadcast_values(*(value_as(x, dtype) for x in given))
    exponents, *rest = (np.atleast_1d(Tracer(value)) for value in values)
    weights = rest[0] if rest else None

    # A term of weight zero adds nothing, even if it is infinite or NaN.
    counted = exponents if weights is None else np.where(weights == 0, -np.inf, exponents)
    shift = _finite_shift(np.max(counted, axis, keepdims=True, initial=-np.inf))
    top, others = _split_sum(exponents - shift, weights, axis)
    sign = np.sign(top + others)
    if weights is None:
        result = shift + np.log1p(others + (top - 1))
    else:
        size = sign * top + sign * others
        is_near_one = abs(size - 1) < 0.5
        result = shift + np.where(
            is_near_one, np.log1p(sign * others + (sign * top - 1)), np.log(size)
        )
        if not return_sign:
            result = result + np.where(sign < 0, dtype.type(np.nan), 0)
    if not keepdims:
        result, sign = (Tracer(np.squeeze(x, axis).value) for x in (result, sign))
    return (result, sign) if return_sign else result


def _as_floats(x: Any) -> Tracer | None:
    """Return None for what SciPy would refuse, or compute in float16."""
    if not is_numeric(x):
        return None
    array = Tracer(as_array(x).value)
    if array.dtype.kind == "f":
        return array
    return array.astype(FLOAT) if array.dtype.kind == "i" and array.dtype.itemsize > 2 else None


@replaces(scipy.special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    if (array := _as_floats(x)) is None:
        return NotImplemented
    largest: Any = np.max(array, axis, keepdims=True)
    terms = np.exp(array - held_constant(largest))
    return terms / np.sum(terms, axis, keepdims=True)


@replaces(scipy.special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    if (array := _as_floats(x)) is None:
        return NotImplemented
    gaps = array - _finite_shift(np.max(array, axis, keepdims=True))
    top, others = _split_sum(gaps, None, axis)
    return gaps - np.log1p(others + (top - 1))
