"""The primitive that runs one of LAPACK's orthogonal decompositions.

Its result holds the parts end to end, each stored by columns, and then LAPACK's status. The shapes
asked for say which parts to compute, and how many columns:

| Routine | Parts |
|---|---|
| syev, syevd, syevr | eigenvalues, [eigenvectors] |
| gesdd, gesvd | singular values, [U, V transposed] |
| geqrf | R above the reflectors, [Q] |

With `first`, syevr finds only some eigenvectors, from that one on.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.ir import FLOAT, ArrayType, Extent, Shape, Span, Value, bind
from fastad.primitives import extents
from fastad.primitives.indexing import along, take
from fastad.primitives.linalg import lapack, stackable
from fastad.primitives.linalg_matrices import flipped
from fastad.primitives.shape import reshape


def _infer(a: Value, size: Extent, **params: Any) -> ArrayType:
    assert a.dtype == FLOAT
    return ArrayType(FLOAT, (*a.shape[:-2], size))


def _householder(a: np.ndarray, shapes: tuple) -> tuple[list[np.ndarray], int]:
    reflectors, scales, _, status = lapack().dgeqrf(a, lwork=32 * a.shape[1])
    if len(shapes) == 1:
        return [reflectors], status
    q = np.zeros(shapes[1])
    q[:, : len(scales)] = reflectors[:, : len(scales)]
    return [reflectors, lapack().dorgqr(q, scales, lwork=32 * q.shape[1])[0]], status


def _evaluate(
    a: np.ndarray, size: int, routine: str, shapes: tuple, lower: bool, first: int | None
) -> np.ndarray:
    run, has_vectors = getattr(lapack(), f"d{routine}"), len(shapes) > 1
    if not a.size:
        parts, status = [np.eye(*shape) if len(shape) == 2 else np.zeros(0) for shape in shapes], 0
    elif routine == "geqrf":
        parts, status = _householder(a, shapes)
    elif routine.startswith("ge"):
        is_full = has_vectors and shapes[1][1] != shapes[2][0]
        u, s, vt, status = run(a, compute_uv=has_vectors, full_matrices=is_full)
        parts = [s, u, vt]
    elif first is not None:
        last = first + shapes[1][1]
        w, v, *_, status = run(a, range="I", lower=lower, il=first + 1, iu=last)
        parts = [w, v]
    else:
        *parts, status = run(a, compute_v=has_vectors, lower=lower)
    return np.concatenate([*(part.ravel("F") for part in parts[: len(shapes)]), [status]])


DECOMPOSE = stackable("decompose", _infer, _evaluate)


def decompose(
    a: Value, routine: str, shapes: list[Shape], lower: bool = True, first: int | None = None
) -> list[Value]:
    """Return the parts, and then the status, none of which has a derivative."""
    sizes = [extents.product(shape) for shape in shapes]
    size = extents.total([*sizes, 1])
    packed = bind(
        DECOMPOSE, a, size=size, routine=routine, shapes=tuple(shapes), lower=lower, first=first
    )
    parts: list[Value] = []
    start: Extent = 0
    for shape, count in zip(shapes, sizes, strict=True):
        flat = take(packed, along(packed.shape, a.ndim - 2, Span(start, count)))
        part = reshape(flat, (*a.shape[:-2], *shape[::-1]))
        parts.append(flipped(part) if len(shape) == 2 else part)
        start = extents.plus(start, count)
    return [*parts, take(packed, along(packed.shape, a.ndim - 2, start))]
