"""Distances between the rows of matrices. The differences fuse, and so are never stored."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from fastad.capture.tracer import Tracer
from fastad.ir import INDEX, constant
from fastad.ir.types import whole
from fastad.library.linalg.arguments import in_double, replaces_real
from fastad.library.linalg.covariance import cov, within_unit
from fastad.library.linalg.systems import inv
from fastad.library.on_demand import differentiates, reals, require
from fastad.library.operands import as_array, deliver, same_extent, same_shape
from fastad.primitives.effects import check
from fastad.primitives.indexing import take

# Each metric takes rows that broadcast against each other, and reduces their last axis.
Metric = Callable[..., Any]
_TOO_FEW = "The number of observations is too small; the covariance matrix is singular."


def _total(terms: Any, w: Any) -> Any:
    return np.sum(terms if w is None else terms * w, axis=-1)


def _sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _total(np.square(u - v), w)


def _euclidean(u: Any, v: Any, w: Any = None) -> Any:
    return np.sqrt(_sqeuclidean(u, v, w))


def _cityblock(u: Any, v: Any, w: Any = None) -> Any:
    return _total(abs(u - v), w)


def _chebyshev(u: Any, v: Any, w: Any = None) -> Any:
    gaps = abs(u - v)
    return np.max(gaps if w is None else np.where(w > 0, gaps, 0), axis=-1, initial=0)


def _minkowski(u: Any, v: Any, w: Any = None, p: Any = 2.0) -> Any:
    check(as_array(p > 0).value, ValueError, "p must be greater than 0")
    if not isinstance(p, Tracer) and p in _BY_POWER:
        return _BY_POWER[p](u, v, w)
    finite = _total(abs(u - v) ** p, w) ** (1 / p)
    return np.where(p == np.inf, _chebyshev(u, v, w), finite) if isinstance(p, Tracer) else finite


def _cosine(u: Any, v: Any, w: Any = None) -> Any:
    lengths = np.sqrt(_total(u * u, w)) * np.sqrt(_total(v * v, w))
    return 1 - within_unit(_total(u * v, w) / lengths)


def _correlation(u: Any, v: Any, w: Any = None) -> Any:
    u, v = (x - np.average(x, -1, w, keepdims=True) for x in (u, v))
    return _cosine(u, v, w)


def _canberra(u: Any, v: Any, w: Any = None) -> Any:
    sizes = abs(u) + abs(v)
    return _total(np.where(sizes == 0, 0, abs(u - v) / sizes), w)


def _braycurtis(u: Any, v: Any, w: Any = None) -> Any:
    return _cityblock(u, v, w) / _total(abs(u + v), w)


def _seuclidean(u: Any, v: Any, V: Any) -> Any:
    return _euclidean(u, v, 1 / V)


def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    return np.sqrt(_total((u - v) * (u @ VI - v @ VI), None))


_BY_POWER: dict[float, Metric] = {1: _cityblock, 2: _euclidean, np.inf: _chebyshev}
_ALIASES: dict[Metric, str] = {
    _braycurtis: "braycurtis",
    _canberra: "canberra",
    _chebyshev: "chebyshev chebychev cheby cheb ch",
    _cityblock: "cityblock cblock cb c",
    _correlation: "correlation co",
    _cosine: "cosine cos",
    _euclidean: "euclidean euclid eu e",
    _mahalanobis: "mahalanobis mahal mah",
    _minkowski: "minkowski pnorm mi m",
    _seuclidean: "seuclidean se s",
    _sqeuclidean: "sqeuclidean sqeuclid sqe",
}
_METRICS = {name: metric for metric, names in _ALIASES.items() for name in names.split()}


def _metric(name: Any, options: dict[str, Any]) -> Metric | None:
    metric = _METRICS.get(name.lower()) if isinstance(name, str) else None
    known = list(inspect.signature(metric).parameters)[2:] if metric else []
    return metric if set(options) <= set(known) else None


def _points(x: Any, name: str) -> Tracer:
    points = Tracer(in_double(x))
    if points.ndim != 2:
        raise ValueError(f"{name} must be a 2-dimensional array.")
    return points


def _settled(metric: Metric, options: dict[str, Any], *samples: Tracer) -> dict[str, Any]:
    """Check a metric's options, and estimate those that were left out from the samples."""
    options = {name: given for name, given in options.items() if given is not None}
    width = samples[0].extents[1]
    if metric is _seuclidean and "V" not in options:
        options["V"] = np.var(np.concatenate(samples), axis=0, ddof=1)
    if metric is _mahalanobis and "VI" not in options:
        points: Any = np.concatenate(samples)
        check(as_array(points.shape[0] > points.shape[1]).value, ValueError, _TOO_FEW)
        options["VI"] = inv(np.atleast_2d(cov(points.T)))
    for name in options.keys() - {"p"}:
        options[name] = given = Tracer(in_double(options[name]))
        if not same_shape(given.extents, (width, width) if name == "VI" else (width,)):
            raise ValueError(f"{name} must match the number of columns of the input")
        if name == "w":
            check((~(given < 0)).value, ValueError, "Input weights should be all non-negative")
    return options


def _delivered(distances: Tracer, out: Any) -> Tracer:
    if out is not None and out.dtype != np.float64:
        raise ValueError("Output array must be double type.")
    return deliver(distances, out)


@replaces_real(distance.cdist)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    if (measure := _metric(metric, options)) is None:
        return NotImplemented
    a, b = _points(XA, "XA"), _points(XB, "XB")
    if not same_extent(a.extents[1], b.extents[1]):
        raise ValueError("XA and XB must have the same number of columns")
    return _delivered(measure(a[:, None], b, **_settled(measure, options, a, b)), out)


@replaces_real(distance.pdist)
def pdist(X: Any, metric: Any = "euclidean", *, out: Any = None, **options: Any) -> Any:
    if (measure := _metric(metric, options)) is None:
        return NotImplemented
    points = _points(X, "X")
    u, v = (_rows(points, index) for index in np.triu_indices(len(points), 1))
    return _delivered(measure(u, v, **_settled(measure, options, points)), out)


def _rows(x: Any, index: np.ndarray) -> Tracer:
    return Tracer(take(x.value, (constant(index, INDEX), *whole(x.extents[1:]))))


@replaces_real(distance.squareform)
def squareform(X: Any, force: str = "no", checks: Any = True) -> Tracer:
    x = as_array(X)
    # SciPy judges the shape and the options, and says where each element goes.
    shape = tuple(map(int, x.shape))
    places = distance.squareform(np.arange(1, math.prod(shape) + 1).reshape(shape), force, False)
    if checks and x.ndim == 2:
        check((x == x.T).value, ValueError, "Distance matrix 'X' must be symmetric.")
        check((np.diag(x) == 0).value, ValueError, "Distance matrix 'X' diagonal must be zero.")
    return _rows(np.concatenate([np.zeros(1, x.dtype), x.ravel()]), places)


def _between(metric: str, u: Any, v: Any, **options: Any) -> Any:
    require(reals(u).ndim == reals(v).ndim == 1)
    require(_metric(metric, options))
    return cdist(reals(u)[None], reals(v)[None], metric, **options)[0, 0]


for _name in "braycurtis canberra chebyshev cityblock correlation cosine euclidean".split():  # noqa: SIM905
    differentiates(getattr(distance, _name))(functools.partial(_between, _name))
differentiates(distance.minkowski)(lambda u, v, p=2: _between("minkowski", u, v, p=p))
differentiates(distance.mahalanobis)(lambda u, v, VI: _between("mahalanobis", u, v, VI=VI))
