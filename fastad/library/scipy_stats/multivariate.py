"""The densities of the multivariate normal, Dirichlet and multinomial distributions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS, read_attribute
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.library.creation import zeros
from fastad.library.on_demand import differentiates_method, expect, reals
from fastad.library.operands import same_extent, same_shape
from fastad.library.scipy_stats.continuous import LOG_ROOT_TAU
from fastad.library.scipy_stats.families import as_real
from fastad.library.scipy_stats.mirrors import Distribution, mirror, outside, trace_methods
from fastad.primitives.effects import check
from fastad.primitives.extents import product
from fastad.primitives.linalg import Form, solve
from fastad.primitives.shape import permute, reshape

LogDensity = Callable[[Any], Any]

_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
_FROZEN = {_NORMAL: type(stats.multivariate_normal()), _DIRICHLET: type(stats.dirichlet([1, 1]))}
# SciPy calls a covariance singular if its eigenvalues differ by this factor.
_SINGULAR = 1e6 * np.finfo(float).eps


def _normal_density(mean: Any, whiten: Callable[[Any], Any], log_root: Any) -> LogDensity:
    """`whiten` standardises rows, and `log_root` is the log of the root of the determinant."""

    def log_density(point: Any) -> Any:
        x, centre = as_real(point), as_real(mean)
        if x.ndim == 1 and same_extent(centre.extents[0], 1):
            x = x[:, None]
        deviations = x - centre
        if not same_extent(deviations.extents[-1], centre.extents[0]):
            raise ValueError("the last axis of 'x' must have the length of 'mean'")
        distances = np.sum(np.square(whiten(deviations)), axis=-1)
        return -0.5 * distances - (log_root + len(centre) * LOG_ROOT_TAU)

    return log_density


def _require_regular(pivots: Any, variances: Any, allow_singular: bool) -> None:
    message = "the covariance must be symmetric positive definite"
    if allow_singular:
        message += " to be differentiated, even with allow_singular. Add to its diagonal."
    check((pivots > _SINGULAR * np.max(variances)).value, np.linalg.LinAlgError, message)


def _normal(mean: Any = None, cov: Any = 1, allow_singular: Any = False) -> LogDensity | None:
    if isinstance(cov, Opaque) and isinstance(cov.fastad_example, stats.Covariance):
        return None
    # A singular density has no derivative in the covariance, but SciPy can give its value.
    if allow_singular and not current().scope.modes:
        return None
    matrix = as_real(1 if cov is None else cov)
    if mean is None:
        mean = zeros(matrix.shape[:1] if matrix.ndim > 1 else 1)
    centre = as_real(mean)
    # SciPy keeps a float64 array itself, and so sees a later write to it.
    centre = mean if isinstance(mean, Tracer) and mean.dtype == centre.dtype else centre
    if centre.ndim != 1 and centre.size == 1:
        centre = np.reshape(centre, 1)
    if centre.ndim != 1:
        raise ValueError("Array 'mean' must be a vector.")
    if matrix.ndim > 2 or not same_shape(matrix.extents, centre.extents * matrix.ndim):
        raise ValueError("Dimension mismatch: 'cov' must be a scalar, or fit the length of 'mean'.")

    if matrix.ndim < 2:
        _require_regular(matrix, matrix, allow_singular)
        roots = np.broadcast_to(np.sqrt(matrix), centre.shape)
        return _normal_density(centre, lambda rows: rows / roots, np.sum(np.log(roots)))
    factor: Any = np.linalg.cholesky(matrix)
    _require_regular(np.square(np.diagonal(factor)), np.diagonal(matrix), allow_singular)

    def whiten(rows: Any) -> Any:
        shape = product(rows.extents[:-1]), factor.extents[0]
        solved = solve(factor.value, permute(reshape(rows.value, shape), (1, 0)), Form.LOWER)
        return Tracer(reshape(permute(solved, (1, 0)), rows.extents))

    return _normal_density(centre, whiten, np.sum(np.log(np.diagonal(factor))))


def _require(condition: Any, message: str) -> None:
    check(condition.value, ValueError, message)


def _dirichlet(alpha: Any) -> LogDensity:
    if as_real(alpha).ndim != 1:
        raise ValueError("Parameter vector 'a' must be one dimensional.")

    def log_density(point: Any) -> Any:
        x, weights = as_real(point), as_real(alpha)
        _require(~(weights <= 0), "All parameters must be greater than 0")
        if x.ndim not in (1, 2) or len(weights) - len(x) not in (0, 1):
            raise ValueError(
                "'x' must be a vector, or a matrix of columns, with as many entries as 'a' or "
                "one fewer."
            )
        if len(x) < len(weights):
            x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
        powers = weights[:, None] - 1 if x.ndim > 1 else weights - 1
        _require(~((x < 0) | (x > 1)), "Each entry in 'x' must be between zero and one.")
        message = "Each entry in 'x' must be greater than zero if its alpha is less than one."
        _require(~((x == 0) & (powers < 0)), message)
        is_off = abs(np.sum(x, axis=0) - 1) > 1e-9
        _require(~is_off, "The input vector 'x' must lie within the normal simplex.")
        log_volume = np.sum(special.gammaln(weights)) - special.gammaln(np.sum(weights))
        return np.sum(special.xlogy(powers, x), axis=0) - log_volume

    return log_density


def _evaluate(log_density: LogDensity | None, method: str, /, x: Any) -> Any:
    if log_density is None:
        return NotImplemented
    result = Tracer(np.squeeze(log_density(x)).value)
    return result if method == "logpdf" else np.exp(result)


def _unfrozen(value: Any, path: Path) -> Distribution:
    kind, source = type(value), outside(value, path)
    prepare: Callable[..., LogDensity | None] = _normal if kind is _NORMAL else _dirichlet

    def frozen(*args: Any, **kwargs: Any) -> Distribution:
        # The others, such as `seed`, matter only to methods that are called back.
        names = ("mean", "cov", "allow_singular") if kind is _NORMAL else ("alpha",)
        inspect.signature(value).bind(*args, **kwargs)
        density = prepare(*args[: len(names)], **{k: kwargs[k] for k in kwargs if k in names})
        maker = functools.partial(source, *args, **kwargs)
        return mirror(_FROZEN[kind], functools.partial(_evaluate, density), maker)

    def density(method: str, /, x: Any, *args: Any, **kwargs: Any) -> Any:
        return _evaluate(prepare(*args, **kwargs), method, x)

    def evaluate(method: str, /, *args: Any, **kwargs: Any) -> Any:
        return frozen(*args, **kwargs) if method == "__call__" else density(method, *args, **kwargs)

    return mirror(kind, evaluate, source)


def _is_factored(frozen: Any) -> bool:
    return hasattr(frozen.cov_object, "_LP") and frozen.cov_object.rank == frozen.dim


def _frozen_normal(value: Any, path: Path) -> LogDensity | None:
    """Use SciPy's own factor, since it ignores any later change to the covariance's array."""
    guards, is_factored = current().guards, _is_factored(value)
    guards.require(f"{guards.constant(_is_factored)}({path}) == {is_factored}")
    if not is_factored:
        return None
    inner = guards.attribute(path, "cov_object")
    factor, log_det = (
        read_attribute(value.cov_object, inner, name) for name in ("_LP", "log_pdet")
    )
    mean = read_attribute(value, path, "mean")
    return _normal_density(mean, lambda rows: rows @ factor, 0.5 * log_det)


def _lift(value: Any, path: Path) -> Any:
    if type(value) in _FROZEN:
        return _unfrozen(value, path)
    if type(value) is _FROZEN[_NORMAL]:
        density = _frozen_normal(value, path)
    elif type(value) is _FROZEN[_DIRICHLET]:
        density = _dirichlet(read_attribute(value, path, "alpha"))
    else:
        return NotImplemented
    return mirror(type(value), functools.partial(_evaluate, density), outside(value, path))


LIFTERS.append(_lift)
for _kind, _frozen_kind in _FROZEN.items():
    trace_methods(_kind, ["pdf", "logpdf", "__call__"])
    trace_methods(_frozen_kind, ["pdf", "logpdf"])


@differentiates_method(type(stats.multinomial), "logpmf", "pmf")
def _multinomial(method: str, dist: Any, x: Any, n: Any, p: Any) -> Any:
    counts, n, p = reals(x), reals(n), reals(p)
    # Versions of SciPy differ in what they make of other chances.
    is_simplex = (abs(np.sum(p, axis=-1) - 1) < 1e-12) & np.all(p >= 0, axis=-1)
    expect(is_simplex, "multinomial's chances must sum to 1")
    terms = special.xlogy(counts, p) - special.gammaln(counts + 1)
    is_possible = np.all((counts >= 0) & (counts == np.floor(counts)), -1) & (counts.sum(-1) == n)
    total: Any = np.where(is_possible, special.gammaln(n + 1) + np.sum(terms, axis=-1), -np.inf)
    return Tracer(total.value) if method == "logpmf" else np.exp(total)
