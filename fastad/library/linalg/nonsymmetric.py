"""Eigenvalues of a general matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.trace import current
from fastad.library.linalg.arguments import RESULT_TYPES
from fastad.library.on_demand import (
    NEWTON_STEPS,
    constant_call,
    differentiates,
    floats,
    require,
    valued_as,
)


def _start(eig: Any, a: np.ndarray, needs_simple: bool) -> Any:
    """Return the eigenvectors, and the pairs of values that differ. None means no derivative."""
    values, vectors = eig(a)
    gaps = abs(values[..., None, :] - values[..., None])
    differ = gaps > 1e-9 * abs(a).max(axis=(-2, -1), keepdims=True)
    is_simple = (differ | np.eye(a.shape[-1], dtype=bool)).all()
    if np.linalg.cond(vectors).max() > 1e7 or (needs_simple and not is_simple):
        return None
    return values, vectors, differ


def eigenpairs(eig: Any, a: Any, needs_vectors: bool) -> tuple[Any, Any]:
    """Newton steps from LAPACK's eigenvectors give them their derivatives."""
    a = floats(a)
    # The steps leave out how equal values push one another apart, which is of second order.
    start = constant_call(_start, eig, a, needs_vectors or len(current().scope.modes) > 1)
    require(start is not None)
    first_values, first_vectors, differ = start
    vectors = first_vectors
    for _ in range(NEWTON_STEPS):
        similar = np.linalg.solve(vectors, a @ vectors)
        values = np.linalg.diagonal(similar)
        gaps = np.where(differ, values[..., None, :] - values[..., None], 1)
        vectors = vectors + vectors @ np.where(differ, similar / gaps, 0)
    values = np.linalg.diagonal(np.linalg.solve(vectors, a @ vectors))
    # LAPACK gives unit vectors, whose largest element is real.
    largest = np.argmax(abs(first_vectors), axis=-2, keepdims=True)
    turn = np.take_along_axis(first_vectors, largest, -2) / np.take_along_axis(vectors, largest, -2)
    vectors = vectors * turn
    vectors = vectors / np.linalg.norm(vectors, axis=-2, keepdims=True)
    # The values are LAPACK's to the bit, so that a real one stays real and pairs stay conjugate.
    return valued_as(first_values, values), valued_as(first_vectors, vectors)


def _numpys(a: np.ndarray) -> Any:
    return np.linalg.eig(a)


differentiates(np.linalg.eig)(lambda a: RESULT_TYPES.EigResult(*eigenpairs(_numpys, a, True)))
differentiates(np.linalg.eigvals)(lambda a: eigenpairs(_numpys, a, False)[0])
