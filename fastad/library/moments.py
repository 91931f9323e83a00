"""Means, variances and weighted averages, and their forms that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import method, replaces
from fastad.capture.tracer import Kind, Tracer, length
from fastad.ir import FLOAT, Value
from fastad.library import reductions
from fastad.library.operands import as_array, as_axes, as_dtype, deliver, expand, same_shape
from fastad.library.ufunc_reduce import NOT_GIVEN, as_mask, count_along, reduced_axes
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.shape import permute, reshape


class _Sample:
    """The elements that a statistic is taken over, and the dtype that they are summed in."""

    def __init__(self, a: Any, axis: Any, dtype: Any, where: Any, skips_nan: bool) -> None:
        self.x = Tracer(as_array(a).value)
        # Unlike `sum` and `nanmean`, `mean` gives a scalar no axis to be reduced along.
        self.axes = (reduced_axes if self.x.ndim or skips_nan else as_axes)(axis, self.x.ndim)
        self.dtype = None if dtype is None else as_dtype(dtype)
        if dtype is None and self.x.dtype.kind not in "fc":
            self.dtype = FLOAT
        self.skips_nan = skips_nan and self.x.dtype.kind in "fc"
        mask = as_mask(where, self.x.extents)
        if self.skips_nan:
            _require_float("dtype", self.dtype)
            valid = ew.invert(ew.isnan(self.x.value))
            mask = valid if mask is None else ew.bitwise_and(valid, mask)
        self.where = True if mask is None else Tracer(mask)

    def count(self, keepdims: Any) -> Any:
        if self.where is True:
            return length(count_along(self.x.extents, self.axes))
        return reductions.sum(self.where, self.axes, keepdims=keepdims)

    def mean_of(self, terms: Tracer, divisor: Any, out: Any, keepdims: Any) -> Tracer:
        if self.skips_nan:
            _require_float("out", getattr(out, "dtype", None))
        total = reductions.sum(terms, self.axes, self.dtype, out, keepdims, where=self.where)
        working = total.dtype if total.dtype.kind in "fc" else FLOAT
        below = expand(ew.cast(as_array(divisor).value, working), total.extents)
        quotient = ew.divide(ew.cast(total.value, working), below)
        return deliver(Tracer(ew.cast(quotient, total.dtype)), out)

    def mean(self, out: Any, keepdims: Any) -> Tracer:
        return self.mean_of(self.x, self.count(keepdims), out, keepdims)

    def variance(self, centre: Any, ddof: Any, out: Any, keepdims: Any) -> Tracer:
        if centre is None or centre is NOT_GIVEN:
            centre = self.mean(None, keepdims=True)
        deviation = self.x - centre
        if self.skips_nan:
            deviation = Tracer(ew.cast(deviation.value, self.x.dtype))
        freedom = as_array(self.count(keepdims) - ddof).value
        # With no degrees of freedom left, `var` divides by zero and `nanvar` gives NaN.
        floor = np.nan if self.skips_nan else 0
        freedom = ew.where(ew.less_equal(freedom, 0), floor, ew.cast(freedom, FLOAT))
        return self.mean_of(np.square(deviation), Tracer(freedom), out, keepdims)


def _require_float(option: str, dtype: np.dtype | None) -> None:
    if dtype is not None and dtype.kind not in "fc":
        raise TypeError(f"If a is inexact, then {option} must be inexact")


def _mean(skips_nan: bool) -> Callable[..., Tracer]:
    def mean(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        *,
        where: Any = True,
    ) -> Tracer:
        return _Sample(a, axis, dtype, where, skips_nan).mean(out, keepdims)

    return mean


def _dispersion(skips_nan: bool, takes_root: bool) -> Callable[..., Tracer]:
    def dispersion(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = NOT_GIVEN,
    ) -> Any:
        if correction is not NOT_GIVEN:
            if ddof != 0:
                raise ValueError("ddof and correction can't be provided simultaneously.")
            ddof = correction
        sample = _Sample(a, axis, dtype, where, skips_nan)
        variance: Any = sample.variance(mean, ddof, out, keepdims)
        if not takes_root:
            return variance
        if variance.kind is Kind.ARRAY:
            return np.sqrt(variance, out=variance)
        working = variance.dtype if variance.dtype.kind == "f" else FLOAT
        return Tracer(ew.cast(ew.sqrt(ew.cast(variance.value, working)), variance.dtype))

    return dispersion


mean = replaces(np.mean)(method("mean")(_mean(skips_nan=False)))
var = replaces(np.var)(method("var")(_dispersion(skips_nan=False, takes_root=False)))
std = replaces(np.std)(method("std")(_dispersion(skips_nan=False, takes_root=True)))
nanmean = replaces(np.nanmean)(_mean(skips_nan=True))
nanvar = replaces(np.nanvar)(_dispersion(skips_nan=True, takes_root=False))
nanstd = replaces(np.nanstd)(_dispersion(skips_nan=True, takes_root=True))


def _aligned_weights(weights: Tracer, x: Tracer, axis: Any) -> Value:
    """Return weights that broadcast against `x`. They match its shape, or that of its axes."""
    if same_shape(weights.extents, x.extents):
        return reshape(weights.value, x.extents)
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = as_axes(axis, x.ndim)
    shape = tuple(x.extents[k] for k in axes)
    if not same_shape(weights.extents, shape):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis."
        )
    ordered = permute(reshape(weights.value, shape), np.argsort(axes).tolist())
    return reshape(ordered, tuple(n if k in axes else 1 for k, n in enumerate(x.extents)))


@replaces(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    x = as_array(a)
    axis = None if axis is None else as_axes(axis, x.ndim)
    if weights is None:
        result = mean(x, axis, keepdims=keepdims)
        total = as_array(length(count_along(x.extents, as_axes(axis, x.ndim))))
    else:
        aligned = _aligned_weights(as_array(weights), x, axis)
        dtype = np.result_type(x.dtype, aligned.dtype, *([] if x.value.is_float else [FLOAT]))
        weights = Tracer(ew.cast(aligned, dtype))
        total = reductions.sum(weights, axis, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        check(ew.not_equal(total.value, 0), ZeroDivisionError, message)
        result = reductions.sum(x * weights, axis, keepdims=keepdims) / total
    if returned:
        return result, Tracer(expand(ew.cast(total.value, result.dtype), result.extents))
    return result
