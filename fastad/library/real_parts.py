"""The real and imaginary parts of real arrays, for code that also takes complex ones."""

from typing import Any

import numpy as np

from fastad.capture.storage import ReadOnly
from fastad.capture.table import attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.library.operands import as_array, is_numeric
from fastad.primitives.shape import zeros_like


@attribute("real")
@method("conj", "conjugate")
def itself(x: Tracer) -> Tracer:
    return 0 + x if x.python_type is bool else x


@attribute("imag")
def zeros(x: Tracer) -> Tracer:
    result = Tracer(zeros_like(itself(x).value), x.kind)
    if x.kind is not Kind.ARRAY:
        return result
    return result.view(ReadOnly(lambda base: base), result.extents, result.steps)


@replaces(np.real)
def real(val: Any) -> Any:
    return itself(as_array(val)) if is_numeric(val) else NotImplemented


@replaces(np.imag)
def imag(val: Any) -> Any:
    return zeros(as_array(val)) if is_numeric(val) else NotImplemented
