"""The builtins and the standard library."""

import itertools

import numpy as np

from registry.cases import cases


def suppressing(suppress, u):
    with suppress(KeyError):
        u = np.sin(u)
        u = {}["missing"]
    return u


BUILTINS = {
    "sum max min": lambda f, u: f(u),
    "any all": lambda f, u: f(u > 0),
    "float int bool": lambda f, s: f(5 * s),
    "complex": lambda f, s, t: f(s, t),
    "len callable": lambda f, u: f(u),
    "type": lambda f, u: f(u) is np.ndarray,
    "id": lambda f, u, v: (f(u) == f(u), f(u) == f(v)),
    "isinstance": lambda f, u, s: (f(u, np.ndarray), f(s, float), f(s, int)),
    "issubclass": lambda f, s: f(type(s), np.floating),
    "hasattr getattr": lambda f, x: f(x, "T"),
    "globals": lambda f, u: f()["np"].sin(u),
    "print": lambda f, u: f(u),
    "range": lambda f, u: [u[k] * k for k in f(1, 4)],
    "zip": lambda f, u, v: [e * g for e, g in f(u, v)],
    "enumerate": lambda f, u: [k * e for k, e in f(u, 1)],
    "reversed": lambda f, u: list(f(u)),
}
MATH = {
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p fabs degrees radians": lambda f, s: f(s),
    "sin cos tan asin acos atan sinh cosh tanh asinh atanh": lambda f, s: f(s),
    "erf erfc gamma lgamma isnan isinf isfinite": lambda f, s: f(s),
    "acosh floor ceil trunc modf": lambda f, s: f(1 + 5 * s),
    "atan2 copysign fmod pow log hypot isclose": lambda f, s, t: f(s, t),
    "prod fsum": lambda f, u: f(u),
    "dist": lambda f, u, v: f(u, v),
}
CMATH = {
    "rect": lambda f, s, t: f(s, t),
    "log": lambda f, c, s: (f(c), f(c, s)),
    "polar isnan isinf isfinite": lambda f, c: f(c),
    "exp log10 sqrt phase sin cos tan sinh cosh tanh": lambda f, c: f(c),
    "asin acos atan asinh acosh atanh": lambda f, c: f(c),
}
ITERTOOLS = {
    "product": lambda f, u, v: [e * g for e, g in f(u[:2], v[:2])],
    "pairwise": lambda f, u: [e * g for e, g in f(u)],
    "count": lambda f, u: [k * u for k in itertools.islice(f(1), 2)],
}

cases("builtins", BUILTINS)
cases("math", MATH)
cases("cmath", CMATH)
cases("itertools", ITERTOOLS)
cases("contextlib", {"suppress": lambda f, u: suppressing(f, u)})
cases("numba", {"prange": lambda f, u: [u[k] * k for k in f(4)]})
