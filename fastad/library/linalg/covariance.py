"""Covariance and correlation matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.library.linalg.arguments import in_double, replaces_real
from fastad.library.operands import as_array, as_dtype, held_constant, same_extent
from fastad.primitives.effects import check


def _variables(data: Any, name: str, dtype: np.dtype) -> Any:
    x = Tracer(as_array(data).value, Kind.ARRAY)
    if x.ndim > 2:
        raise ValueError(f"{name} has more than 2 dimensions")
    return np.atleast_2d(x.astype(dtype))


def _weights(given: Any, name: str, x: Tracer) -> Any:
    weights = Tracer(in_double(given))
    if name == "fweights":
        check((weights == np.rint(weights)).value, TypeError, "fweights must be integer")
    if weights.ndim > 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if not same_extent(weights.extents[0], x.extents[1]):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    check((~(weights < 0)).value, ValueError, f"{name} cannot be negative")
    return weights


@replaces(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tracer:
    if ddof is None:
        ddof = 0 if bias else 1
    check(as_array(ddof % 1 == 0).value, ValueError, "ddof must be integer")
    if dtype is None:
        dtype = np.result_type(*(as_array(z).dtype for z in (m, y) if z is not None), np.float64)
    dtype = as_dtype(dtype)
    x = _variables(m, "m", dtype)
    if not rowvar and as_array(m).ndim == 2:
        x = x.T
    if x.extents[0] == 0:
        return Tracer(in_double(np.zeros((0, 0))))
    if y is not None:
        more = _variables(y, "y", dtype)
        x = np.concatenate([x, more if rowvar or more.extents[0] == 1 else more.T])

    counts = None if fweights is None else _weights(fweights, "fweights", x)
    trust = None if aweights is None else _weights(aweights, "aweights", x)
    weights = counts if trust is None else trust if counts is None else counts * trust
    centred = (x - np.average(x, 1, weights, keepdims=True)).astype(dtype)
    total = x.shape[1] if weights is None else np.sum(weights)
    freedom = total - ddof * (1 if trust is None else np.sum(weights * trust) / total)
    products = centred @ (centred if weights is None else centred * weights).T.conj()
    scaled = products * (1 / np.maximum(Tracer(in_double(freedom)), 0))
    return np.squeeze(scaled.astype(products.dtype))


def within_unit(cosines: Any) -> Any:
    """Clip to [-1, 1]. Only rounding takes a cosine outside, so its derivatives are kept."""
    return cosines + held_constant(np.clip(cosines, -1, 1) - cosines)


@replaces_real(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Tracer:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.diag(c))
    return within_unit(c / spread[:, None] / spread)
