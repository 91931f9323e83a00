"""`least_squares` and `curve_fit`."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize

from fastad.optimize import traced
from fastad.optimize.filling import (
    Function,
    compiled,
    exact_or_plain,
    has_step,
    is_scheme,
    with_jacobian,
    with_sparse_jacobian,
)
from fastad.optimize.progress import Progress, norm


class _Default(str):
    """Equal to SciPy's default, but told apart from the same text passed on purpose."""


_TWO_POINT = _Default("2-point")


def least_squares(
    fun: Function,
    x0: Any,
    jac: Any = _TWO_POINT,
    bounds: Any = (-np.inf, np.inf),
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: Any = None,
    loss: str | Function = "linear",
    f_scale: float = 1.0,
    diff_step: Any = None,
    tr_solver: str | None = None,
    tr_options: dict[str, Any] | None = None,
    jac_sparsity: Any = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    callback: Function | None = None,
    workers: Any = None,
    *,
    progress: bool = False,
) -> scipy.optimize.OptimizeResult:
    """`scipy.optimize.least_squares`, with the exact Jacobian unless `jac` is a function.

    `progress=True` follows the norm of the residuals on standard error.
    """
    # Earlier versions of SciPy lack some of these, or have another default than None.
    optional = {"x_scale": x_scale, "tr_options": tr_options, "kwargs": kwargs}
    optional |= {"callback": callback, "workers": workers}

    def solve(fun: Function, jac: Any) -> Any:
        with Progress(progress, "least_squares", "residual norm") as shown:
            result = scipy.optimize.least_squares(
                shown.watch(fun, lambda residuals, *_: norm(residuals)),
                x0,
                jac,
                bounds,
                method,
                ftol,
                xtol,
                gtol,
                loss=loss,
                f_scale=f_scale,
                diff_step=diff_step,
                tr_solver=tr_solver,
                jac_sparsity=jac_sparsity,
                max_nfev=max_nfev,
                verbose=verbose,
                args=args,
                **{name: value for name, value in optional.items() if value is not None},
            )
            shown.finish(lambda: norm(result.fun), result.success)
        return result

    def exact() -> Any:
        if diff_step is not None:
            return solve(compiled(traced.array, fun), jac)
        if jac_sparsity is None:
            return solve(*with_jacobian(fun))
        value, sparse = with_sparse_jacobian(fun)

        def checked(x: np.ndarray, /, *args: Any, **kwargs: Any) -> Any:
            matrix = sparse(x, *args, **kwargs)
            if (1, 1, *np.shape(jac_sparsity))[-2:] != matrix.shape:
                raise ValueError("`jac_sparsity` has wrong shape.")
            return matrix

        return solve(value, checked)

    if not is_scheme(jac):
        return solve(fun, jac)
    return exact_or_plain(exact, lambda: solve(fun, jac), jac is not _TWO_POINT, "least_squares")


def _kept_rows(xdata: Any, ydata: Any, nan_policy: str | None) -> np.ndarray:
    """Return which observations SciPy fits."""
    if nan_policy != "omit":
        return np.ones(np.size(ydata), bool)
    is_missing = np.isnan(np.asarray(ydata, float))
    return ~(is_missing | np.isnan(np.asarray(xdata, float)).reshape(-1, is_missing.size).any(0))


def _traceable(xdata: Any) -> Any:
    """Return a range or a pandas Index, which SciPy passes on as they are, as an array."""
    pandas = sys.modules.get("pandas")
    is_index = isinstance(xdata, range) or (pandas and isinstance(xdata, pandas.Index))
    return np.asarray(xdata) if is_index else xdata


def _residual_norm(values: Any, ydata: Any, sigma: Any, kept: np.ndarray) -> float:
    residuals = np.ravel(values) - np.ravel(ydata)[kept]
    sigma = np.asarray(1.0 if sigma is None else sigma)
    if sigma.ndim == 2 and sigma.size > 1:
        factor = np.linalg.cholesky(sigma[np.ix_(kept, kept)])
        return norm(
            scipy.linalg.solve_triangular(factor, residuals, lower=True, check_finite=False)
        )
    return norm(residuals / (sigma if sigma.size == 1 else sigma[kept]))


def curve_fit(
    f: Function,
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    progress: bool = False,
    **kwargs: Any,
) -> tuple:
    """`scipy.optimize.curve_fit`, with the exact Jacobian unless `jac` is a function.

    `progress=True` follows the norm of the weighted residuals on standard error.
    """

    def kept(x: Any) -> np.ndarray:
        """`x` is what SciPy passes for `xdata`, which has another shape only if rows were cut."""
        is_cut = nan_policy == "omit" and np.shape(x) != np.shape(xdata)
        return _kept_rows(xdata, ydata, nan_policy if is_cut else None)

    def solve(model: Function, jac: Any, options: dict[str, Any]) -> tuple:
        with Progress(progress, "curve_fit", "residual norm") as shown:
            watched = shown.watch(model, lambda y, x, *_: _residual_norm(y, ydata, sigma, kept(x)))
            if p0 is None and watched is not f:
                # SciPy counts the parameters in it.
                watched.__signature__ = inspect.signature(f)
            result = scipy.optimize.curve_fit(
                watched,
                xdata,
                ydata,
                p0,
                sigma,
                absolute_sigma,
                check_finite,
                bounds,
                method,
                jac,
                full_output=True,
                nan_policy=nan_policy,
                **options,
            )
            shown.finish(lambda: norm(result[2]["fvec"]), True)
        return result if full_output else result[:2]

    def exact() -> tuple:
        if not callable(f):
            raise TypeError(f"expected a function, but got {type(f).__name__}")
        packed, whole = traced.Form(traced.unpacked, f), _traceable(xdata)
        data = lambda x: whole if x is xdata else x
        if has_step(kwargs, "epsfcn", "diff_step"):
            alone = compiled(traced.array, packed)
            return solve(lambda x, *p: alone(p, data(x)), jac, kwargs)
        value, jacobian = with_jacobian(packed)

        def rows(x: Any, *parameters: Any) -> np.ndarray:
            matrix = jacobian(parameters, data(x))
            # A model that gives one number has it broadcast against the observations.
            return np.repeat(matrix, kept(x).sum(), axis=0) if len(matrix) == 1 else matrix

        # That option describes the layout of a Jacobian from the user.
        options = {name: x for name, x in kwargs.items() if name != "col_deriv"}
        return solve(lambda x, *p: value(p, data(x)), rows, options)

    if jac is not None and not is_scheme(jac):
        return solve(f, jac, kwargs)
    return exact_or_plain(exact, lambda: solve(f, jac, kwargs), jac is not None, "curve_fit")
