"""`root`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize

from fastad.optimize import traced
from fastad.optimize.filling import (
    Function,
    compiled,
    exact_or_plain,
    has_step,
    is_scheme,
    is_wanted,
    with_jacobian,
)
from fastad.optimize.progress import Progress, norm

# Powell's hybrid method wants a Jacobian at few of its points. In a larger system than this,
# making one at each would cost more than the values that it saves.
LARGEST_FUSED = 32


def root(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: dict[str, Any] | None = None,
    *,
    progress: bool = False,
) -> scipy.optimize.OptimizeResult:
    """`scipy.optimize.root`, with the exact Jacobian for the methods that take one.

    `progress=True` follows the norm of the residuals on standard error.
    """
    name = method.lower()
    takes_jacobian = name in ("hybr", "lm")

    def solve(fun: Function, jac: Any, options: Any) -> Any:
        is_pair = bool(jac) and not callable(jac)
        with Progress(progress, "root", "residual norm") as shown:
            watched = shown.watch(fun, lambda y, *_: norm(y[0] if is_pair else y))
            result = scipy.optimize.root(watched, x0, args, method, jac, tol, callback, options)
            shown.finish(lambda: norm(result.fun), result.success)
        return result

    def exact() -> Any:
        if not takes_jacobian or has_step(options, "eps"):
            return solve(compiled(traced.array, fun), None, options)
        value, jacobian = with_jacobian(fun)
        if name == "hybr" and np.size(x0) > LARGEST_FUSED:
            start, both, alone = np.ravel(x0), value, compiled(traced.array, fun)
            value = lambda x, *args: (both if np.array_equal(x, start) else alone)(x, *args)
        # That option describes the layout of a Jacobian from the user.
        return solve(value, jacobian, (options or {}) | {"col_deriv": False})

    if not is_wanted(jac):
        return solve(fun, jac, options)
    may_be_plain = not takes_jacobian or is_scheme(jac)
    return exact_or_plain(exact, lambda: solve(fun, None, options), may_be_plain, "root")
