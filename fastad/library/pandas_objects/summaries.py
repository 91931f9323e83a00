"""Sums, moments and quantiles as pandas has them: NaN is skipped, and `std` divides by n - 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.series import Series
from fastad.capture.tracer import Tracer, unlabelled
from fastad.library.held_calls import held
from fastad.library.operands import held_constant
from fastad.library.pandas_objects.calls import invoke, moved
from fastad.library.pandas_objects.frames import is_table, label
from fastad.library.pandas_objects.results import shaped_like

MOMENTS = ("sum", "prod", "mean", "var", "std", "sem")
SHAPES = ("skew", "kurt", "kurtosis")
# These options only turn results into NaN, or pick columns, and pandas has seen to both.
HARMLESS = {"skipna", "min_count", "numeric_only", "ddof"}


def summary(name: str, x: Any, fold: Callable[..., Any], spread: Any, ddof: Any = 1) -> Any:
    """`fold(ufunc, x)` combines the members of each set. `spread` hands a result to each member."""
    is_absent = np.isnan(x)
    if name == "prod":
        return fold(np.multiply, np.where(is_absent, 1, x))
    total = fold(np.add, np.where(is_absent, 0, x))
    if name == "sum":
        return total
    count = fold(np.add, np.where(is_absent, 0.0, 1.0))
    if name == "mean":
        return total / count
    variance = fold(np.add, np.where(is_absent, 0, x - spread(total / count)) ** 2) / (count - ddof)
    return variance if name == "var" else np.sqrt(variance if name == "std" else variance / count)


def along(name: str, x: Any, axis: int, ddof: Any = 1) -> Any:
    if name in ("max", "min"):
        return getattr(np, f"nan{name}")(x, axis=axis, initial=np.nan)
    if name in SHAPES:
        n, gaps = np.sum(~np.isnan(x), axis), x - np.expand_dims(along("mean", x, axis), axis)
        spread = along("var", x, axis)
        if name == "skew":
            ratio = n / ((n - 1) * (n - 2)) * along("sum", gaps**3, axis) / spread**1.5
        else:
            fourth = n * (n + 1) / (n - 1) * along("sum", gaps**4, axis) / spread**2
            ratio = (fourth - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
        return np.where(spread > 0, ratio, 0)
    fold = lambda ufunc, y: ufunc.reduce(y, axis=axis)
    return summary(name, x, fold, lambda y: np.expand_dims(y, axis), ddof)


def finite(x: Any) -> Any:
    return np.where(np.isinf(x), np.nan, x)


def running(name: str, x: Any, axis: int) -> Any:
    """Trace `cumsum` or `cumprod`, but for the NaNs that they leave in place."""
    return getattr(np, f"nan{name}")(x, axis=axis)


def _matrix(owner: Any, numeric_only: bool) -> Any:
    is_narrowed = numeric_only and owner.ndim == 2
    return (owner.select_dtypes(["number", "bool"]) if is_narrowed else owner).to_numpy(float)


def numbers_of(owner: Any, numeric_only: bool = False) -> Any:
    if isinstance(owner, Series):
        return owner.fastad_values.astype(float)
    return moved(label(owner, "to_numpy"), _matrix, owner, numeric_only)


def reduction(owner: Any, name: str, axis: Any = 0, **options: Any) -> Any:
    if options.keys() - HARMLESS:
        return NotImplemented
    real = held(label(owner, name), invoke, name, owner, axis=axis, **options)
    x, position = numbers_of(owner, options.get("numeric_only", False)), int(axis in (1, "columns"))
    if name.startswith("cum"):
        return shaped_like(real, running(name, x, position))
    x = x.ravel() if isinstance(real, Tracer) else x
    found = along(name, x, position, options.get("ddof", 1))
    if name in SHAPES:
        # pandas gives 0 for numbers that are equal to rounding. A true 0 keeps its derivative.
        found = np.where((unlabelled(real) == 0) & (abs(found) > 1e-9), 0, found)
    return shaped_like(real, found)


def quantile(owner: Any, name: str, *args: Any, **options: Any) -> Any:
    """Trace a median or a quantile, as a mixture of the two elements on either side of it."""
    if len(args) > (name == "quantile") or options.keys() - {"q", "axis", "numeric_only"}:
        return NotImplemented
    title = f"pandas' {name}"
    real = held(title, invoke, name, owner, *args, **options)
    args = (0.5,) if name == "median" else args
    low, high = (
        moved(title, invoke, "quantile", owner, *args, ranked=True, interpolation=side, **options)
        for side in ("lower", "higher")
    )
    if is_table(real):
        middle, ends = held(title, _columns, real), low.fastad_parts.keys() & high.fastad_parts
        if ends != low.fastad_parts.keys() | high.fastad_parts:
            return NotImplemented
        mixed = {
            key: _between(own, low.fastad_parts[key], high.fastad_parts[key])
            for key, own in zip(real.fastad_example.columns, middle, strict=True)
            if key in ends
        }
        return shaped_like(real, mixed) if mixed else NotImplemented
    arrays = [x.fastad_values if isinstance(x, Series) else x for x in (real, low, high)]
    if not all(isinstance(x, Tracer) for x in arrays):
        return NotImplemented
    return shaped_like(real, _between(*arrays))


def _columns(table: Any) -> list[Any]:
    return [column.to_numpy() for _, column in table.items()]


def _between(middle: Any, low: Any, high: Any) -> Any:
    share: Any = np.where(high > low, (middle - low) / (high - low), 0.5)
    return np.where(high > low, low + held_constant(share) * (high - low), 0.5 * low + 0.5 * high)


def _pair(name: str, x: Any, y: Any, axis: int, ddof: Any) -> Any:
    """Return the covariance or correlation along an axis, over the places where both are known."""
    is_absent = np.isnan(x) | np.isnan(y)
    x, y = (np.where(is_absent, np.nan, z) for z in (x, y))
    a, b = (z - np.expand_dims(along("mean", z, axis), axis) for z in (x, y))
    total = along("sum", a * b, axis)
    if name == "cov":
        return total / (np.sum(~is_absent, axis) - ddof)
    return total / np.sqrt(along("sum", a * a, axis)) / np.sqrt(along("sum", b * b, axis))


def association(owner: Any, name: str, *others: Any, **options: Any) -> Any:
    """Trace `cov` and Pearson's `corr`."""
    if options.get("method", "pearson") != "pearson" or len(others) != (not is_table(owner)):
        return NotImplemented
    real = held(label(owner, name), invoke, name, owner, *others, **options)
    ddof = options.get("ddof", 1)
    if is_table(owner):
        x = numbers_of(owner, options.get("numeric_only", False))
        # With anything missing, pandas ignores `ddof`. It skips infinities, or else gives NaN.
        ddof, x = np.where(np.isnan(x).any(), 1, ddof), finite(x)
        return shaped_like(real, _pair(name, x[:, :, None], x[:, None, :], 0, ddof))
    left, right = moved(label(owner, name), invoke, "align", owner, *others, join="inner")
    return shaped_like(real, _pair(name, numbers_of(left), numbers_of(right), 0, ddof))
