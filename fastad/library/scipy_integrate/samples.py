"""Integrals of samples, Gauss's rule, and double integrals."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.integrate
import scipy.special

from fastad.library.on_demand import differentiates, floats, reals, require, scalar_if_0d, traced


def _samples(y: Any, x: Any, dx: Any, axis: Any) -> tuple[Any, Any]:
    """Return the samples and the steps between them, each along its last axis."""
    y = np.moveaxis(floats(y), axis, -1)
    if x is None:
        require(not reals(dx).ndim)
        return y, reals(dx) * traced(np.ones, y.shape[-1] - 1)
    x = reals(x)
    require(x.ndim in (1, y.ndim))
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    require(x.shape[-1] == y.shape[-1])
    return y, np.diff(x)


def _trapezia(y: Any, steps: Any) -> Any:
    return steps * (y[..., 1:] + y[..., :-1]) / 2


@differentiates(scipy.integrate.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    return np.trapezoid(floats(y), None if x is None else floats(x), dx, axis)


@differentiates(scipy.integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1, initial: Any = None
) -> Any:
    require(initial is None or initial == 0)
    y, steps = _samples(y, x, dx, axis)
    totals = np.cumsum(_trapezia(y, steps), axis=-1)
    if initial is not None:
        totals = np.concatenate([np.zeros_like(y[..., :1], totals.dtype), totals], axis=-1)
    return np.moveaxis(totals, -1, axis)


def _quotient(a: Any, b: Any) -> Any:
    return np.where(b != 0, a / b, 0)


@differentiates(scipy.integrate.simpson)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: Any = -1) -> Any:
    y, steps = _samples(y, x, dx, axis)
    count = operator.index(y.shape[-1])
    if count < 3:
        return np.sum(_trapezia(y, steps), axis=-1)
    end = count - 1 - (count + 1) % 2
    a, b = steps[..., 0:end:2], steps[..., 1:end:2]
    ratio = _quotient(a, b)
    middle = y[..., 1:end:2] * (a + b) * _quotient(a + b, a * b)
    sides = y[..., 0:end:2] * (2 - _quotient(1, ratio)) + y[..., 2 : end + 1 : 2] * (2 - ratio)
    total = np.sum((a + b) / 6 * (middle + sides), axis=-1)
    if count % 2:
        return total
    # The step that is left over lies under the parabola through the last three samples.
    a, b = steps[..., -2], steps[..., -1]
    total = total + _quotient(2 * b * b + 3 * a * b, 6 * (a + b)) * y[..., -1]
    total = total + _quotient(b * b + 3 * a * b, 6 * a) * y[..., -2]
    return scalar_if_0d(total - _quotient(b**3, 6 * a * (a + b)) * y[..., -3])


@differentiates(scipy.integrate.fixed_quad, objects=True)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: Any = 5) -> Any:
    nodes, weights = map(floats, scipy.special.roots_legendre(operator.index(n)))
    require(np.isfinite(reals(b) - a))
    values = func((b - a) * (nodes + 1) / 2 + a, *args)
    return (b - a) / 2 * np.sum(weights * values, axis=-1), None


@differentiates(scipy.integrate.dblquad, objects=True)
def dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
) -> Any:
    """The error estimate is that of the outer integral alone."""
    quad, tolerances = scipy.integrate.quad, {"epsabs": epsabs, "epsrel": epsrel}

    def inner(x: Any) -> Any:
        limits = (limit(x) if callable(limit) else limit for limit in (gfun, hfun))
        return traced(quad, func, *limits, args=(x, *args), **tolerances)[0]

    return traced(quad, inner, a, b, **tolerances)
