"""Lowers the orthogonal decompositions to LAPACK, which writes each part into its place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastad.compiler.linalg import C_INT, flipped, pitch, pointer, work_array, working_copy
from fastad.compiler.lowering import Lowering, lowers
from fastad.compiler.stages import Stages
from fastad.compiler.tensors import ZERO, Tensor, domain, stored
from fastad.ir import FLOAT, Extent, Op, Shape
from fastad.ir.types import static
from fastad.primitives.linalg_decompose import DECOMPOSE
from fastad_kernels import arithmetic
from fastad_kernels.cuda import routines
from fastad_kernels.expressions import (
    BOOL,
    Affine,
    Array,
    Expr,
    Indices,
    affine,
    cast,
    compute,
    constant,
)
from fastad_kernels.language import Pointer, Routine, Statement, Store, nest

# The width of the panels that a routine is given room to work in.
PANEL = 32

Arguments = list[str | Expr | Pointer]


@dataclass
class _Part:
    """A part of the result, for the matrix at `batch`."""

    packed: Array
    batch: Indices
    start: Affine
    shape: Indices

    @property
    def address(self) -> Pointer:
        return pointer(self.packed, (*self.batch, self.start))

    @property
    def matrix(self) -> tuple[Pointer, Affine]:
        return self.address, pitch(self.shape[0])

    def fill(self, value: Tensor) -> list[Statement]:
        variables, (column, row) = domain(self.shape[::-1])
        place = (*self.batch, self.start + column * self.shape[0] + row)
        return nest(variables, [Store(self.packed, place, value.element((row, column)))])

    def view(self) -> Tensor:
        def element(indices: Indices) -> Expr:
            return self.packed[(*self.batch, self.start + indices[1] * self.shape[0] + indices[0])]

        return Tensor(FLOAT, self.shape, element)


def _identity(shape: Indices) -> Tensor:
    def element(indices: Indices) -> Expr:
        return cast(compute(arithmetic.equal, *indices, dtype=BOOL), FLOAT)

    return Tensor(FLOAT, shape, element)


def _of_matrix(x: Tensor, batch: Indices) -> Tensor:
    return Tensor(x.dtype, x.shape[-2:], lambda indices: x.element((*batch, *indices)))


def _panel(extent: Affine) -> int:
    return min(extent.estimate, PANEL)


def _scratch(stages: Stages, size: Affine, is_float: bool = True) -> tuple[Pointer, Affine]:
    return pointer(work_array(stages, FLOAT if is_float else C_INT, size + 1)), size + 1


def _eigh(
    stages: Stages,
    a: Tensor,
    parts: Sequence[_Part],
    status: Pointer,
    routine: str,
    lower: bool,
    first: int | None,
) -> list[Statement]:
    n, values, has_vectors = a.shape[-1], parts[0], len(parts) > 1
    flags = ["V" if has_vectors else "N", "L" if lower else "U"]
    body: list[Statement] = []
    if has_vectors and routine != "syevr":
        body, given = parts[1].fill(_of_matrix(a, values.batch)), parts[1].matrix
    else:
        given = pointer(working_copy(stages, flipped(a)), values.batch), pitch(n)
    room = n * (26 + _panel(n)) + (n * n * 2 if has_vectors and routine == "syevd" else 0)
    work: Arguments = [*_scratch(stages, room)]
    if routine != "syev":
        work += _scratch(stages, n * 10 + 2, is_float=False)
    if routine != "syevr":
        return [*body, Routine(f"d{routine}", [*flags, n, *given, values.address, *work, status])]
    zero = constant(0, FLOAT)
    found, supports = (_scratch(stages, size, is_float=False)[0] for size in (ZERO, n * 2))
    chosen = affine(first or 0) + 1, parts[-1].shape[-1] + (first or 0)
    wanted: Arguments = [
        flags[0],
        "A" if first is None else "I",
        flags[1],
        n,
        *given,
        zero,
        zero,
        *chosen,
        zero,
    ]
    results: Arguments = [found, values.address, *parts[-1].matrix, supports]
    return [Routine("dsyevr", [*wanted, *results, *work, status])]


def _svd(
    stages: Stages, a: Tensor, parts: Sequence[_Part], status: Pointer, routine: str
) -> list[Statement]:
    (m, n), (k,), values = a.shape[-2:], parts[0].shape, parts[0]
    given = pointer(working_copy(stages, flipped(a)), values.batch), pitch(m)
    room = k * 10 + (m + n) * max(_panel(k), 1)
    vectors: Arguments
    if len(parts) == 1:
        job, vectors = "N", [*values.matrix, *values.matrix]
    else:
        job = "S" if parts[1].shape[1] is parts[2].shape[0] else "A"
        vectors, room = [*parts[1].matrix, *parts[2].matrix], room + k * k * 4
    arguments: Arguments = [m, n, *given, values.address, *vectors, *_scratch(stages, room)]
    # LAPACK leaves the vectors of an empty matrix unset.
    may_be_empty = not all(extent.known for extent in (m, n))
    body = [s for part in parts[1:] if may_be_empty for s in part.fill(_identity(part.shape))]
    if routine == "gesvd":
        return [*body, Routine("dgesvd", [job, job, *arguments, status])]
    integers, _ = _scratch(stages, k * 8, is_float=False)
    return [*body, Routine("dgesdd", [job, *arguments, integers, status])]


def _smaller(x: Affine, y: Affine) -> Affine:
    if x.known is None or y.known is None:
        return affine(compute(arithmetic.minimum, x, y))
    return affine(min(x.known, y.known))


def _qr(stages: Stages, a: Tensor, parts: Sequence[_Part], status: Pointer) -> list[Statement]:
    (m, n), reflectors = a.shape[-2:], parts[0]
    scales, _ = _scratch(stages, n)
    width = parts[-1].shape[1]
    work = _scratch(stages, (n + width) * max(_panel(n), 1))
    body = reflectors.fill(_of_matrix(a, reflectors.batch))
    body.append(Routine("dgeqrf", [m, n, *reflectors.matrix, scales, *work, status]))
    for q in parts[1:]:
        k = _smaller(m, n)
        body += _Part(q.packed, q.batch, q.start, (m, k)).fill(reflectors.view())
        body.append(Routine("dorgqr", [m, width, k, *q.matrix, scales, *work, status]))
    return body


def _on_gpu(
    routine: str, shapes: Sequence[Shape], lower: bool, first: int | None
) -> tuple[str, dict[str, Any]]:
    """A GPU has one method for each decomposition. Return its name, and what selects it."""
    options: dict[str, Any] = {"has_vectors": len(shapes) > 1}
    if routine == "geqrf":
        is_full = shapes[-1][0] == shapes[-1][1]
        return "geqrf", options | {"method": routines.qr, "is_full": is_full}
    if routine.startswith("ge"):
        is_full = len(shapes) > 1 and shapes[1][1] != shapes[2][0]
        return "gesvd", options | {"method": routines.svd, "is_full": is_full}
    if first is not None:
        options["chosen"] = slice(first, first + static(shapes[1][1:])[0])
    return "syevd", options | {"method": routines.eigh, "lower": lower}


@lowers(DECOMPOSE)
def _decompose(
    block: Lowering,
    op: Op,
    a: Tensor,
    size: Extent,
    routine: str,
    shapes: Sequence[Shape],
    lower: bool,
    first: int | None,
) -> Tensor:
    if block.is_for_gpu:
        name, options = _on_gpu(routine, shapes, lower, first)
        return block.call_routine(op, f"cuSOLVER {name}", routines.decompose, a, **options)
    stages, (variables, batch) = block.stages, domain(a.shape[:-2])
    packed = work_array(stages, FLOAT, *block.shape(op.result.shape))
    status, parts, start = work_array(stages, C_INT), [], ZERO
    for shape in map(block.shape, shapes):
        parts.append(_Part(packed, batch, start, shape))
        start += shape[0] * shape[1] if len(shape) == 2 else shape[0]
    if routine == "geqrf":
        body = _qr(stages, a, parts, pointer(status))
    elif routine.startswith("ge"):
        body = _svd(stages, a, parts, pointer(status), routine)
    else:
        body = _eigh(stages, a, parts, pointer(status), routine, lower, first)
    body.append(Store(packed, (*batch, start), cast(status[()], FLOAT)))
    stages.opaque(nest(variables, body))
    return stored(packed)
