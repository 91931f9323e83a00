"""Constraints with their derivatives filled in. The user's own objects are left as they were."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import BFGS, NonlinearConstraint
from scipy.sparse.linalg import LinearOperator

from fastad.optimize import traced
from fastad.optimize.filling import (
    Function,
    compiled,
    is_wanted,
    with_jacobian,
    with_sparse_jacobian,
)

_UPPER_BOUNDS = {"eq": 0.0, "ineq": np.inf}


def filled(constraint: Any, order: int, is_sparse: bool) -> Any:
    """Return a constraint that has its derivatives up to an order."""
    if isinstance(constraint, NonlinearConstraint):
        return _filled_object(constraint, order, is_sparse)
    is_valid = isinstance(constraint, dict) and callable(constraint.get("fun"))
    if not is_valid or not is_wanted(constraint.get("jac")):
        return constraint
    upper = _UPPER_BOUNDS.get(str(constraint.get("type")).lower())
    if order == 2 and upper is not None:
        # A dict has no place for a Hessian.
        converted = NonlinearConstraint(constraint["fun"], 0.0, upper)
        return _filled_object(converted, order, is_sparse, tuple(constraint.get("args", ())))
    if order == 0:
        return constraint | {"fun": compiled(traced.array, constraint["fun"])}
    fun, jac = with_jacobian(constraint["fun"])
    return constraint | {"fun": fun, "jac": jac}


def _filled_object(old: Any, order: int, is_sparse: bool, args: tuple = ()) -> Any:
    if not is_wanted(old.jac):
        return old
    new = copy.copy(old)
    if order == 0 or old.finite_diff_rel_step is not None:
        new.fun = compiled(traced.array, old.fun)
        return new
    is_sparse |= order == 2 and old.finite_diff_jac_sparsity is not None
    fun, jac = (with_sparse_jacobian if is_sparse else with_jacobian)(old.fun)
    new.fun, new.jac = (lambda x: fun(x, *args)), (lambda x: jac(x, *args))
    if order == 2 and (is_wanted(old.hess) or _is_default(old.hess)):
        new.hess = _weighted_hessian(old.fun, args)
    return new


def _is_default(hess: Any) -> bool:
    default, settings = BFGS(), ("exception_strategy", "min_curvature", "init_scale")
    return type(hess) is BFGS and all(
        np.array_equal(getattr(hess, name), getattr(default, name)) for name in settings
    )


def _weighted_hessian(fun: Function, args: tuple) -> Callable[[Any, Any], LinearOperator]:
    """Return this constraint's term of the Lagrangian's Hessian, which is never formed."""
    product = compiled(traced.weighted_hessian_product, fun, vectors=3)

    def hessian(x: np.ndarray, weights: np.ndarray) -> LinearOperator:
        x, weights = x.copy(), weights.copy()
        times = lambda direction: product(x, weights, np.ravel(direction), *args)
        return LinearOperator((x.size, x.size), times, rmatvec=times, dtype=x.dtype)

    return hessian
