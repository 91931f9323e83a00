"""The `@` operator, and the other products that broadcast over their leading axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.contraction import Factor, contract
from fastad.library.layout import fresh
from fastad.library.operands import (
    as_array,
    as_axis,
    as_dtype,
    broadcast_shapes,
    deliver,
    expand,
    same_extent,
    shape_text,
)
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import move_axis, reshape


def _operands(ufunc: np.ufunc, x1: Any, x2: Any, dtype: Any, casting: Any) -> tuple[Value, Value]:
    left, right = as_array(x1), as_array(x2)
    if not left.ndim or not right.ndim:
        raise ValueError(f"{ufunc.__name__}: an operand does not have enough dimensions")
    signature = (None, None, None if dtype is None else as_dtype(dtype))
    loop = ufunc.resolve_dtypes(
        (left.dtype, right.dtype, None), signature=signature, casting=casting
    )
    return cast(left.value, loop[0]), cast(right.value, loop[1])


def _stacked(name: str, a: Value, a_core: str, b: Value, b_core: str, out: Any) -> Value:
    """Sum over the core label "k". The axes before the cores broadcast, as do those of `out`."""
    if a.ndim < len(a_core) or b.ndim < len(b_core):
        raise ValueError(f"{name}: an operand does not have enough dimensions")
    if not same_extent(a.shape[-1], b.shape[-len(b_core)]):
        raise ValueError(
            f"{name}: shapes {shape_text(a.shape)} and {shape_text(b.shape)} have a "
            "mismatch in their core dimension"
        )
    a_stack, b_stack = a.shape[: -len(a_core)], b.shape[: -len(b_core)]
    depth, core = len(broadcast_shapes(a_stack, b_stack)), (a_core + b_core).replace("k", "")
    factors = [
        Factor(a, [*range(-len(a_stack), 0), *a_core]),
        Factor(b, [*range(-len(b_stack), 0), *b_core]),
    ]
    product = contract(factors, [*range(-depth, 0), *core])
    (out,) = out if isinstance(out, tuple) else (out,)
    if isinstance(out, Tracer) and out.ndim >= product.ndim:
        return expand(product, out.extents[: out.ndim - len(core)] + product.shape[depth:])
    return product


@replaces(np.matmul, np.linalg.matmul)
def matmul(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    a, b = _operands(np.matmul, x1, x2, dtype, casting)
    if out is x1 and b.ndim == 1:
        # `a @= v` would otherwise broadcast the product over `a`.
        raise ValueError("inplace matrix multiplication requires a matrix as the second operand")
    product = _stacked("matmul", a, "ik"[-a.ndim :], b, "kj"[: b.ndim], out)
    # The product of two matrices is in C order, whatever theirs.
    return deliver(fresh(product) if a.ndim == b.ndim == 2 else Tracer(product), out, casting)


@replaces(np.vecdot, np.linalg.vecdot)
def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    a, b = (
        move_axis(x, as_axis(axis, x.ndim), x.ndim - 1)
        for x in _operands(np.vecdot, x1, x2, dtype, casting)
    )
    product = _stacked("vecdot", a, "k", b, "k", None if keepdims else out)
    if keepdims:
        place = as_axis(axis, product.ndim + 1)
        product = reshape(product, (*product.shape[:place], 1, *product.shape[place:]))
    return deliver(Tracer(product), out, casting)


def _with_vector(ufunc: np.ufunc, a_core: str, b_core: str) -> Callable[..., Tracer]:
    def product(
        x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
    ) -> Tracer:
        a, b = _operands(ufunc, x1, x2, dtype, casting)
        return deliver(Tracer(_stacked(ufunc.__name__, a, a_core, b, b_core, out)), out, casting)

    return product


replaces(np.matvec)(_with_vector(np.matvec, "ik", "k"))
replaces(np.vecmat)(_with_vector(np.vecmat, "k", "kj"))
