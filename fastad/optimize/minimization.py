"""`minimize`, and which derivatives each of its methods uses."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.optimize

import fastad
from fastad.optimize import traced
from fastad.optimize.constraints import filled
from fastad.optimize.filling import (
    Function,
    compiled,
    exact_or_plain,
    has_step,
    is_wanted,
)
from fastad.optimize.memory import Remembered
from fastad.optimize.progress import Progress

_CUSTOM = "<custom>"
_NO_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
_TAKES_STEP = {"cg", "bfgs", "l-bfgs-b", "tnc", "slsqp", "trust-constr"}
_HESSIAN = {"dogleg", "trust-exact"}
_HESSIAN_PRODUCT = {"newton-cg", "trust-ncg", "trust-krylov", "trust-constr", _CUSTOM}
# The highest derivative of the constraints that a method uses.
_CONSTRAINT_ORDERS = {"cobyla": 0, "cobyqa": 0, "slsqp": 1, _CUSTOM: 1, "trust-constr": 2}


def _hessian_product(gradient: Function) -> Function:
    product = compiled(traced.directional, gradient, vectors=2)

    def hessp(x: Any, direction: Any, *args: Any) -> np.ndarray:
        # LinearOperator finds its dtype by passing zeros, as integers.
        if not np.any(direction):
            return np.zeros(np.shape(x))
        return product(x, np.ravel(direction), *args)

    return hessp


def _objective(given: dict[str, Any], method: str, options: Any, by_steps: bool) -> dict[str, Any]:
    """Return `fun`, `jac`, `hess` and `hessp`, with whatever the method lacks filled in."""
    fun, jac = given["fun"], given["jac"]
    is_ours = is_wanted(jac)
    if is_ours and (method in _NO_GRADIENT or by_steps):
        return given | {"fun": compiled(traced.scalar, fun)}

    new = dict(given)
    lacks_hessian = is_wanted(given["hess"])
    if is_ours:
        scalar = traced.Form(traced.scalar, fun)
        if method in _HESSIAN and lacks_hessian:
            every = compiled(traced.value_gradient_and_hessian, scalar)
            return new | {"fun": every, "jac": every.derivative, "hess": every.second_derivative}
        new["fun"] = both = Remembered(fastad.value_and_grad(scalar))
        new["jac"], gradient = both.derivative, fastad.grad(scalar)
    elif jac is True or callable(jac):
        # The curvature must be that of the gradient which the solver sees.
        gradient = traced.Form(traced.second, fun) if jac is True else jac
    else:
        return given

    if lacks_hessian and method in _HESSIAN_PRODUCT and not has_step(options, "eps"):
        new["hess"] = None
        if given["hessp"] is None:
            new["hessp"] = _hessian_product(gradient)
    if lacks_hessian and method in (*_HESSIAN, _CUSTOM):
        new["hess"] = compiled(traced.value_and_jacobian, gradient).derivative
    return new


def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | Function | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
    *,
    progress: bool = False,
) -> scipy.optimize.OptimizeResult:
    """`scipy.optimize.minimize`, with the exact derivatives that the method uses.

    Those of the constraints are filled in too, and any that you pass are kept.
    `progress=True` follows the objective on standard error.
    """
    is_several = isinstance(constraints, Iterable) and not isinstance(constraints, dict)
    constraints = list(constraints) if is_several else constraints
    if method is None:
        method = "SLSQP" if constraints else "BFGS" if bounds is None else "L-BFGS-B"
    name = _CUSTOM if callable(method) else method.lower()
    given = {"fun": fun, "jac": jac, "hess": hess, "hessp": hessp}

    def solve(functions: dict[str, Any], constraints: Any) -> Any:
        with Progress(progress, "minimize", "objective") as shown:
            watched = shown.watch(functions["fun"], lambda y, *_: y[0] if jac is True else y)
            result = scipy.optimize.minimize(
                **functions | {"fun": watched},
                x0=x0,
                args=args,
                method=method,
                bounds=bounds,
                constraints=constraints,
                tol=tol,
                callback=callback,
                options=options,
            )
            # A custom method may return anything.
            if hasattr(result, "fun"):
                shown.finish(lambda: result.fun, getattr(result, "success", True))
        return result

    def exact() -> Any:
        by_steps = name in _TAKES_STEP and has_step(options, "eps", "finite_diff_rel_step")
        conditions = constraints
        if name in _CONSTRAINT_ORDERS:
            order = 0 if by_steps else _CONSTRAINT_ORDERS[name]
            is_sparse = order == 2 and bool((options or {}).get("sparse_jacobian"))
            fill = functools.partial(filled, order=order, is_sparse=is_sparse)
            conditions = list(map(fill, constraints)) if is_several else fill(constraints)
        return solve(_objective(given, name, options, by_steps), conditions)

    may_be_plain = name in _NO_GRADIENT or name == _CUSTOM or jac is not None
    return exact_or_plain(exact, lambda: solve(given, constraints), may_be_plain, "minimize")
