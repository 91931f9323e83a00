"""The functions of `scipy.special` that are primitives, or nearly so."""

import math
import operator
from typing import Any

import numpy as np
import scipy.special

from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT
from fastad.library.operands import as_array, broadcast_values, is_numeric, value_as
from fastad.library.ufuncs import apply, implements
from fastad.primitives import elementwise as ew
from fastad.primitives import (  # noqa: F401  (each module fills the table)
    special,
    special_bessel,
    special_incomplete,
    special_integrals,
)
from fastad.primitives.effects import check
from fastad.primitives.special_rules import SPECIAL

for _name, _primitive in SPECIAL.items():
    if isinstance(_ufunc := getattr(scipy.special, _name, None), np.ufunc):
        implements(_ufunc)(_primitive)

implements(scipy.special.fresnel)(
    lambda x: (special_integrals.fresnel_sine(x), special_integrals.fresnel_cosine(x))
)
implements(scipy.special.expit)(special.sigmoid)
implements(scipy.special.log_expit)(lambda x: ew.negative(special.softplus(ew.negative(x))))

# The ufunc behind `zeta(x, q)`, which knows its types and options.
_HURWITZ_ZETA = scipy.special._ufuncs._zeta
implements(_HURWITZ_ZETA)(special.zeta)


@replaces(scipy.special.zeta)
def zeta(x: Any, q: Any = None, out: Any = None) -> Any:
    if q is None or not is_numeric(x, q):
        return NotImplemented
    return apply(_HURWITZ_ZETA, (x, q), out if isinstance(out, tuple) else (out,))


@replaces(scipy.special.polygamma)
def polygamma(n: Any, x: Any) -> Any:
    if not is_numeric(n, x):
        return NotImplemented
    order, point = as_array(n), as_array(x)
    dtype = np.result_type(order.dtype, point.dtype, np.float32)
    if order.dtype.kind != "f":
        dtype = FLOAT
    values = broadcast_values(value_as(order, dtype), value_as(point, dtype))
    return Tracer(special.polygamma(*values), Kind.ARRAY)


@replaces(scipy.special.multigammaln)
def multigammaln(a: Any, d: Any) -> Any:
    if not is_numeric(a, d):
        return NotImplemented
    if np.ndim(d) or math.floor(d) != d:
        raise ValueError("d should be a positive integer (dimension)")
    count, a = operator.index(math.floor(d)), Tracer(as_array(a).value)
    least = 0.5 * (count - 1)
    check((~(a <= least)).value, ValueError, f"condition a > 0.5 * (d-1) ({least}) not met")
    offsets = as_array(np.arange(count) / 2).astype((a - 0.5).dtype)
    terms = apply(scipy.special.gammaln, (a[..., None] - offsets,))
    return np.float64(count * (count - 1) / 4 * math.log(math.pi)) + np.sum(terms, axis=-1)
