"""Solvers that are traced in terms of the others."""

from __future__ import annotations

import types
from typing import Any

import numpy as np
import scipy.optimize

from fastad.library.held_calls import held
from fastad.library.on_demand import (
    constant_call,
    differentiates,
    reals,
    require,
    scalar_if_0d,
    sparse_product,
    traced,
    valued_as,
)
from fastad.library.operands import held_constant


def _root_scalar(*args: Any, **options: Any) -> dict[str, Any]:
    return dict(scipy.optimize.root_scalar(*args, **options))


def _as_root(residual: Any, found: Any, converged: Any = True) -> Any:
    """Give a solution its derivative, by solving again from it."""
    start = held_constant(reals(found))
    flat = lambda x: reals(residual(scalar_if_0d(x.reshape(start.shape)))).ravel()
    again = traced(scipy.optimize.root, flat, start.ravel()).x
    # The second solve may succeed where the first did not, and its derivative is then not wanted.
    change = sparse_product(again - held_constant(again), np.where(converged, 1.0, np.nan))
    return scalar_if_0d(found + change.reshape(start.shape))


@differentiates(scipy.optimize.root_scalar, objects=True)
def root_scalar(f: Any, args: Any = (), method: Any = None, *more: Any, **options: Any) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    require(len(more) < 2 and options.get("fprime") is not True)
    found = held("scipy.optimize.root_scalar", _root_scalar, f, args, method, *more, **options)
    require(found["root"].dtype.kind == "f")
    root = _as_root(lambda x: f(x, *args), found["root"], found["converged"])
    return types.SimpleNamespace(**found | {"root": root})


@differentiates(scipy.optimize.fixed_point, objects=True)
def fixed_point(func: Any, x0: Any, args: Any = (), *more: Any, **options: Any) -> Any:
    solve = scipy.optimize.fixed_point
    found = held("scipy.optimize.fixed_point", solve, func, x0, args, *more, **options)
    return _as_root(lambda x: func(x, *args) - x, found)


@differentiates(scipy.optimize.nnls)
def nnls(A: Any, b: Any, *, maxiter: Any = None) -> Any:
    """The derivative is that of least squares in the unknowns that are not zero."""
    a, b = reals(A), reals(b)
    require(b.ndim == 1)
    found = constant_call(scipy.optimize.nnls, a, b, maxiter=maxiter)[0]
    x = valued_as(found, np.where(found > 0, np.linalg.lstsq(a * (found > 0), b)[0], 0))
    return x, np.linalg.norm(a @ x - b)
