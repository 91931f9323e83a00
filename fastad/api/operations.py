"""The scans and the arithmetic of `fastad.ops`.

Each is NumPy code that runs as it is on plain arrays, and reaches the library on traced ones.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from fastad.capture.trace import active
from fastad.capture.tracer import unlabelled
from fastad.library.operands import as_array


def array_of(x: Any) -> Any:
    """Return a tracer while a function is traced, and otherwise an array."""
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("fastad.ops would drop a masked array's mask; fill or compress it first")
    return np.asarray(x) if active.trace is None else as_array(unlabelled(x))


def _operands(*operands: Any) -> list[Any]:
    # A Python number stays one, so that it takes the other operand's dtype.
    return [x if type(x) in (int, float) else array_of(x) for x in operands]


def _scan(ufunc: np.ufunc, x: ArrayLike, axis: int, exclusive: bool, reverse: bool) -> Any:
    array = array_of(x)
    axis = normalize_axis_index(axis, array.ndim)
    rows = np.moveaxis(array, axis, 0)[:: -1 if reverse else 1]
    rows = ufunc.accumulate(rows)
    if exclusive:
        rows = np.concatenate([np.full_like(rows[:1], ufunc.identity), rows[:-1]])
    return np.moveaxis(rows[:: -1 if reverse else 1], 0, axis)


def cumsum(x: ArrayLike, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    """Return running sums. `exclusive` starts them from 0, and `reverse` from the far end."""
    return _scan(np.add, x, axis, exclusive, reverse)


def cumprod(x: ArrayLike, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    """Return running products. `exclusive` starts them from 1, and `reverse` from the far end."""
    return _scan(np.multiply, x, axis, exclusive, reverse)


def cumlogsumexp(
    x: ArrayLike, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Any:
    """Return `log(cumsum(exp(x)))`, without overflow. `exclusive` starts it from -inf."""
    array = array_of(x)
    if array.dtype.kind == "c":
        raise TypeError("cumlogsumexp needs real numbers")
    array = array if array.dtype.kind == "f" else array.astype(float)
    return _scan(np.logaddexp, array, axis, exclusive, reverse)


@np.errstate(all="ignore")
def _or_zero(is_zero: Any, ufunc: np.ufunc, x: Any, y: Any) -> Any:
    return np.where(is_zero, 0, ufunc(x, y))[()]


def xdivy(x: ArrayLike, y: ArrayLike) -> Any:
    """Return 0 where `x` is 0, and else `x / y`."""
    top, bottom = _operands(x, y)
    # Where the quotient is zero by itself, it keeps its slope in x.
    return _or_zero((top == 0) & ((bottom == 0) | np.isnan(bottom)), np.divide, top, bottom)


def div_no_nan(x: ArrayLike, y: ArrayLike) -> Any:
    """Return 0 where `y` is 0, and else `x / y`."""
    top, bottom = _operands(x, y)
    return _or_zero(bottom == 0, np.divide, top, bottom)


def mul_no_nan(x: ArrayLike, y: ArrayLike) -> Any:
    """Return 0 where `y` is 0, even if `x` is infinite or NaN, and else `x * y`."""
    first, second = _operands(x, y)
    # Where the product is zero by itself, it keeps its slope in y.
    return _or_zero((second == 0) & ~np.isfinite(first), np.multiply, first, second)


def rsqrt(x: ArrayLike) -> Any:
    """Return `1 / sqrt(x)`."""
    return 1 / np.sqrt(array_of(x))


def squared_difference(x: ArrayLike, y: ArrayLike) -> Any:
    """Return `(x - y) ** 2`."""
    return np.square(np.subtract(*_operands(x, y)))


def truncate_div(x: ArrayLike, y: ArrayLike) -> Any:
    """Return `x / y` rounded towards zero. Integers give exact integers."""
    top, bottom = _operands(x, y)
    rest = np.fmod(top, bottom)
    return np.trunc(np.divide(top, bottom)) if rest.dtype.kind == "f" else (top - rest) // bottom


def add_n(arrays: Iterable[ArrayLike]) -> Any:
    """Return the elementwise sum of one or more arrays, which broadcast together."""
    terms = _operands(*arrays)
    if not terms:
        raise ValueError("add_n needs at least one array")
    return functools.reduce(np.add, terms) if len(terms) > 1 else array_of(terms[0]).copy()[()]
