"""The `@` operator, which the other products are built on."""

from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.library.operands import (
    as_array,
    as_dtype,
    broadcast_shapes,
    deliver,
    expand,
    same_extent,
    shape_text,
)
from fastad.primitives import reduction
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import reshape


@replaces(np.matmul)
def matmul(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Tracer:
    left, right = as_array(x1), as_array(x2)
    if not left.ndim or not right.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    common = np.result_type(left.dtype, right.dtype) if dtype is None else as_dtype(dtype)
    a, b = cast(left.value, common), cast(right.value, common)
    a = reshape(a, (1, *a.shape)) if left.ndim == 1 else a
    b = reshape(b, (*b.shape, 1)) if right.ndim == 1 else b
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if not same_extent(inner, b.shape[-2]):
        raise ValueError(
            f"matmul: shapes {shape_text(left.extents)} and {shape_text(right.extents)} have a "
            "mismatch in their core dimension"
        )
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    product = reduction.matmul(
        expand(a, (*batch, rows, inner)), expand(b, (*batch, inner, columns))
    )
    shape = (*batch, *[rows][: left.ndim - 1], *[columns][: right.ndim - 1])
    return deliver(Tracer(reshape(product, shape)), out)
