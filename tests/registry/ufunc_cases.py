"""Elementwise ufuncs and their methods, whose calls follow from their signatures."""

import numpy as np
import scipy.special

from fastad.capture.table import FUNCTIONS, ON_DEMAND
from registry.cases import add

ON_FLOATS = {1: lambda f, p: f(p), 2: lambda f, p, q: f(p, q), 3: lambda f, q, r, p: f(q, r, p)}
ON_INTEGERS = {1: lambda f, n: f(n), 2: lambda f, n, i: f(n, i)}
# Along the last axis, NumPy's own vector loops fold `power` and `arctan2` wrongly.
FLOAT_METHODS = {
    "reduce": lambda f, p: f(p, axis=0),
    "accumulate": lambda f, p: f(p, axis=1),
    "reduceat": lambda f, p: f(p, [0, 2, 1], axis=0),
    "outer": lambda f, q, r: f(q, r),
    "at": lambda f, q, i, r: f(q, i, r),
}
INTEGER_METHODS = {
    "reduce": lambda f, n: f(n, axis=1),
    "accumulate": lambda f, n: f(n, axis=1),
    "reduceat": lambda f, n: f(n, [0, 2, 1], axis=1),
    "outer": lambda f, n, i: f(n, i),
    "at": lambda f, n, i: f(n, (i, 1), i),
}
# A fold feeds each result back in, so a ufunc that gives truth values must be given them.
TRUTH_METHODS = FLOAT_METHODS | {
    "reduce": lambda f, m: f(m, axis=1),
    "accumulate": lambda f, m: f(m, axis=1),
    "reduceat": lambda f, m: f(m, [0, 2, 1], axis=1),
}
# Those whose domain leaves out the numbers between 0 and 1.
SPECIAL = {
    np.arccosh: lambda f, p: f(1 + p),
    np.arccosh.at: lambda f, q: f(np.add(q, 1, out=q), [0, 2]),
    scipy.special._ufuncs._zeta: lambda f, p: f(2.5, p),
}


def _takes_floats(ufunc):
    return any(types.startswith("d" * ufunc.nin) for types in ufunc.types)


def _call_of_method(ufunc, name):
    if ufunc.nin == 1:
        return (lambda f, q: f(q, [0, 2])) if _takes_floats(ufunc) else lambda f, i, j: f(i, j)
    if "dd->?" in ufunc.types:
        return TRUTH_METHODS[name]
    return (FLOAT_METHODS if _takes_floats(ufunc) else INTEGER_METHODS)[name]


def _call_of(function):
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return _call_of_method(owner, function.__name__)
    if isinstance(function, np.ufunc) and function.signature is None:
        return (ON_FLOATS if _takes_floats(function) else ON_INTEGERS)[function.nin]
    return None


def derive():
    for function in FUNCTIONS.keys() - ON_DEMAND:
        if call := SPECIAL.get(function) or _call_of(function):
            add(function, call)
