"""`np.sinc`, in a form whose derivatives are accurate at and near zero."""

import math
from typing import Any

import numpy as np

from fastad.capture.table import replaces
from fastad.capture.tracer import Tracer
from fastad.library.choices import choose
from fastad.library.operands import as_array, is_numeric

# The Taylor series of sin(t) / t, in t**2. Below t = 1 it holds full precision to fourth order.
_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(12)]


@replaces(np.sinc)
def sinc(x: Any) -> Any:
    if not is_numeric(x):
        return NotImplemented
    t = math.pi * Tracer(as_array(x).value)
    # The quotient's derivative is a difference of nearly equal terms where t is small.
    square, series = t * t, _SERIES[-1]
    for coefficient in reversed(_SERIES[:-1]):
        series = series * square + coefficient
    return choose(abs(square) < 1, series, np.sin(t) / t, t.dtype)
