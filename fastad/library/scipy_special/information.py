"""Logits, entropies and products with logarithms, in which 0 log 0 is zero."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.operands import as_array, is_numeric
from fastad.library.ufuncs import implements
from fastad.primitives import special
from fastad.primitives.elementwise import scale, where
from fastad.primitives.pointwise import Term


def _formula(ufunc: np.ufunc) -> Callable[[Callable[..., Term]], Callable[..., Term]]:
    def register(formula: Callable[..., Term]) -> Callable[..., Term]:
        def rule(*operands: Value) -> Value:
            return formula(*map(Term, operands)).value

        implements(ufunc)(rule)
        return formula

    return register


def _times_logarithm(x: Term, y: Term, logarithm: Term) -> Term:
    """The product, which is zero at x = 0 unless y is NaN, and keeps its slope in x there."""
    # Only where x is zero may the strong zero hide a NaN.
    return where((x == 0) & (y == y), scale(x, logarithm), x * logarithm)


@_formula(scipy.special.xlogy)
def xlogy(x: Term, y: Term) -> Term:
    return _times_logarithm(x, y, np.log(y))


@_formula(scipy.special.xlog1py)
def xlog1py(x: Term, y: Term) -> Term:
    return _times_logarithm(x, y, np.log1p(y))


@_formula(scipy.special.entr)
def entr(x: Term) -> Term:
    return where(x < 0, -math.inf, 0 - xlogy(x, x))


@_formula(scipy.special.rel_entr)
def rel_entr(x: Term, y: Term) -> Term:
    outside = (x < 0) | (y < 0)
    value = where(outside, math.inf, _times_logarithm(x, y, special.log_ratio(x, y)))
    return where(np.isnan(x) | np.isnan(y), math.nan, value)


@_formula(scipy.special.logit)
def logit(p: Term) -> Term:
    # Near a half the two logarithms cancel.
    return where(abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p) - np.log1p(-p))


@replaces(scipy.special.softplus)
def softplus(x: Any, **options: Any) -> Any:
    if not is_numeric(x):
        return NotImplemented
    array = as_array(x)
    if options or array.dtype.kind != "f":
        return np.logaddexp(0, array, **options)
    return Tracer(special.softplus(array.value))
