"""Matrices as SciPy takes them. Its `overwrite_*` options only permit a write, so none is made."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer
from fastad.ir import Value
from fastad.library.operands import as_array
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check


def checked(x: Any, check_finite: Any) -> Tracer:
    array = as_array(x)
    if check_finite and array.dtype.kind in "fc":
        check(ew.isfinite(array.value), ValueError, "array must not contain infs or NaNs")
    return array


def result_dtype(*operands: Any) -> np.dtype:
    """Unlike NumPy, SciPy takes short integers to float32."""
    return np.result_type(np.float32, *(as_array(x).dtype for x in operands))


def result(x: Value, dtype: np.dtype) -> Tracer:
    """SciPy returns some matrices by rows and some by columns, so their layout is left unknown."""
    array = Tracer(ew.cast(x, dtype))
    if array.ndim > 1:
        array.steps = None
    return array
