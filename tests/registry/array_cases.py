"""The methods, attributes and operators of arrays. Each case is given the member's name."""

import copy
import math
import operator

from registry.cases import add, cases

METHODS = {
    "sum prod mean max min var std argmax argmin": lambda f, x: getattr(x, f)(axis=1),
    "cumsum cumprod argsort sort": lambda f, x: getattr(x, f)(axis=0),
    "any all": lambda f, m: getattr(m, f)(axis=0),
    "copy flatten ravel transpose tolist": lambda f, x: getattr(x, f)(),
    "trace diagonal round": lambda f, x: getattr(x, f)(1),
    "repeat": lambda f, x: getattr(x, f)(2),
    "conj conjugate": lambda f, z: getattr(z, f)(),
    "astype": lambda f, x: getattr(x, f)(complex),
    "view": lambda f, x, z: (getattr(x, f)(), getattr(x, f)(complex), getattr(z, f)(float)),
    "reshape": lambda f, x: getattr(x, f)(2, -1),
    "squeeze": lambda f, x: getattr(x[:1], f)(),
    "swapaxes": lambda f, cube: getattr(cube, f)(0, 2),
    "item": lambda f, x: getattr(x, f)(5),
    "clip": lambda f, x, s: getattr(x, f)(-s, s),
    "dot": lambda f, x, u: getattr(x, f)(u),
    "take": lambda f, x, i: getattr(x, f)(i, axis=1),
    "choose": lambda f, x, i: getattr(i, f)(x),
    "compress": lambda f, x: getattr(x, f)([True, False, True], axis=0),
    "nonzero": lambda f, x, m: x[getattr(m, f)()].sum(),
    "searchsorted": lambda f, q, p: getattr(q.cumsum(), f)(3 * p),
    "fill": lambda f, x, s: getattr(x, f)(s),
    "put": lambda f, x, u: getattr(x, f)([7, 0, 3, 5], u),
}
ATTRIBUTES = {
    "T mT real imag itemsize nbytes ndim shape size": lambda f, z: getattr(z, f),
    "dtype": lambda f, x, n: n.astype(getattr(x, f)),
    "flat": lambda f, x: getattr(x, f)[2:9:3],
}
OPERATORS = {
    "__lt__ __le__ __gt__ __ge__ __eq__ __ne__": lambda f, x, u: getattr(operator, f[2:-2])(x, u),
    "__neg__ __pos__ __abs__": lambda f, x: getattr(operator, f)(x),
    "__invert__": lambda f, n: ~n,
    "__divmod__": lambda f, p, q: divmod(p, q),
    "__rdivmod__": lambda f, p: divmod(2.0, p),
    "__floor__ __ceil__ __trunc__": lambda f, s: getattr(math, f.strip("_"))(5 * float(s)),
    "__round__": lambda f, s: (round(5 * s), round(s, 1)),
    "__contains__": lambda f, i: 0 in i,
    "__copy__ __deepcopy__": lambda f, x: getattr(copy, f.strip("_"))(x),
    "__getitem__": lambda f, x, i, m: (x[1:, ::-2], x[i, 1], x[m].sum()),
    "__setitem__": lambda f, x, m, s: operator.setitem(x, m, s),
    "__str__": lambda f, s: print(str(s)),
    "__repr__": lambda f, s: print(repr(s)),
    "__format__": lambda f, s: print(f"{s:.2f}"),
}
cases(None, METHODS | ATTRIBUTES | OPERATORS)


def _add_binary(names, plain, reflected):
    for name in names.split():
        add(f"__{name}__", plain)
        add(f"__i{name}__", plain)
        add(f"__r{name}__", reflected)


def _forward(reflected_name):
    return getattr(operator, f"__{reflected_name[3:]}")


_add_binary(
    "add sub mul truediv floordiv mod pow",
    lambda f, p, q: getattr(operator, f)(p, q),
    lambda f, p: _forward(f)(2.0, p),
)
_add_binary(
    "and or xor lshift rshift",
    lambda f, n, i: getattr(operator, f)(n, i),
    lambda f, n: _forward(f)(21, n),
)
_add_binary("matmul", lambda f, a, b: getattr(operator, f)(a, b), lambda f, a: [1.0, 2.0, 3.0] @ a)
