"""Values and derivatives that owe nothing to fastad.

The program runs in NumPy on object arrays of hyper-dual numbers, so views, writes and branches are
NumPy's and Python's own. Their parts are floats, or mpmath's numbers at any precision.
"""

import ast
import contextlib
import functools
import math
import operator
import types

import mpmath
import numpy as np

from random_programs.program import Module

# Each function with its first and second derivatives, given `math` or `mpmath`.
FUNCTIONS = {
    "sin": lambda m, x: (m.sin(x), m.cos(x), -m.sin(x)),
    "cos": lambda m, x: (m.cos(x), -m.sin(x), -m.cos(x)),
    "tanh": lambda m, x: ((y := m.tanh(x)), 1 - y * y, -2 * y * (1 - y * y)),
    "arctan": lambda m, x: (m.atan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
    "exp": lambda m, x: (m.exp(x),) * 3,
    "log": lambda m, x: (m.log(x), 1 / x, -1 / (x * x)) if x > 0 else (m.nan,) * 3,
    "log1p": lambda m, x: (m.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2),
    "sqrt": lambda m, x: ((y := m.sqrt(x)), 0.5 / y, -0.25 / (x * y)) if x > 0 else (m.nan,) * 3,
    "reciprocal": lambda m, x: (1 / x, -1 / (x * x), 2 / (x * x * x)),
    "abs": lambda m, x: (abs(x), (x > 0) - (x < 0), 0),
    "sign": lambda m, x: (0 * x + (x > 0) - (x < 0), 0, 0),
    "floor": lambda m, x: (0 * x + m.floor(x), 0, 0),
}


def _binary(method):
    @functools.wraps(method)
    def lifted(self, other):
        if type(other) is not Number:
            if isinstance(other, np.ndarray):
                return NotImplemented
            other = lift(other)
        return method(self, other)

    return lifted


def _comparison(test):
    return _binary(lambda a, b: test(a.value, b.value))


class Number:
    """A value, its derivatives along the directions u and v, and its second one along both."""

    __slots__ = ("u", "uv", "v", "value")
    library, convert = math, float

    def __init__(self, value, u=0, v=0, uv=0):
        self.value, self.u, self.v, self.uv = value, u, v, uv

    def apply(self, name):
        value, first, second = FUNCTIONS[name](self.library, self.value)
        u, v = self.u, self.v
        return Number(value, first * u, first * v, first * self.uv + second * u * v)

    @_binary
    def __add__(a, b):
        return Number(a.value + b.value, a.u + b.u, a.v + b.v, a.uv + b.uv)

    @_binary
    def __sub__(a, b):
        return Number(a.value - b.value, a.u - b.u, a.v - b.v, a.uv - b.uv)

    @_binary
    def __mul__(a, b):
        x, y = a.value, b.value
        mixed = a.uv * y + a.u * b.v + a.v * b.u + x * b.uv
        return Number(x * y, a.u * y + x * b.u, a.v * y + x * b.v, mixed)

    def __pow__(self, power):
        if type(power) is int:
            return math.prod([self] * power)
        if isinstance(power, np.ndarray):
            return NotImplemented
        return (self.apply("log") * power).apply("exp")

    __radd__, __rmul__ = __add__, __mul__
    __rsub__ = _binary(lambda a, b: b - a)
    __truediv__ = _binary(lambda a, b: a * b.apply("reciprocal"))
    __rtruediv__ = _binary(lambda a, b: b / a)
    __mod__ = _binary(lambda a, b: a - b * (a / b).apply("floor"))
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(
        _comparison, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    )

    def __neg__(self):
        return Number(-self.value, -self.u, -self.v, -self.uv)

    def __abs__(self):
        return self.apply("abs")

    def __int__(self):
        return int(self.value)

    def conjugate(self):
        return self

    real = property(conjugate)


def lift(x):
    if isinstance(x, np.ndarray):
        return lift(x[()])
    return x if type(x) is Number else Number(Number.convert(float(x)))


class _Float:
    """Stands for a float type. As a dtype, NumPy takes any class to mean `object`."""

    def __new__(cls, x):
        return lift(x)


_lift_each = np.frompyfunc(lift, 1, 1)


def _lifted(result):
    """NumPy fills in plain numbers, as in padding and empty sums. They become hyper-dual too."""
    if type(result) in (int, float, np.float64):
        return lift(result)
    is_array = isinstance(result, np.ndarray) and result.dtype.kind in "fO"
    if is_array and (result.dtype.kind == "f" or set(map(type, result.flat)) - {Number}):
        return _lift_each(result)
    return result


def _unboxed(x):
    """An object array would keep an array with no axes as an element."""
    return x[()] if isinstance(x, np.ndarray) and not x.ndim else x


def _bincount(bins, weights, minlength):
    totals = np.zeros(minlength, object)
    np.add.at(totals, bins, weights)
    return totals


def _numpy():
    names = {name: np.frompyfunc(lambda x, f=name: lift(x).apply(f), 1, 1) for name in FUNCTIONS}
    exp, log, sqrt = names["exp"], names["log"], names["sqrt"]

    def logaddexp(x, y):
        larger = np.maximum(x, y)
        return larger + log(exp(x - larger) + exp(y - larger))

    names |= {
        "logaddexp": logaddexp,
        "hypot": lambda x, y: sqrt(x * x + y * y),
        "bincount": _bincount,
        "float32": _Float,
        "float64": _Float,
    }
    return types.SimpleNamespace(**vars(np) | names)


class _Lifter(ast.NodeTransformer):
    def wrap(self, node):
        return ast.Call(ast.Name("lifted", ast.Load()), [self.generic_visit(node)], [])

    def visit_Constant(self, node):
        return self.wrap(node) if isinstance(node.value, float) else node

    def visit_Call(self, node):
        return self.wrap(node) if isinstance(node.func, ast.Attribute) else self.generic_visit(node)

    def visit_Assign(self, node):
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Subscript):
            node.value = ast.Call(ast.Name("unboxed", ast.Load()), [node.value], [])
        return node

    def visit_BinOp(self, node):
        is_float = isinstance(node.op, ast.MatMult | ast.Div)
        return self.wrap(node) if is_float else self.generic_visit(node)


_NAMES = dict.fromkeys(["np", "math"], _numpy()) | {"lifted": _lifted, "float": lift}
_NAMES["unboxed"] = _unboxed


@contextlib.contextmanager
def _arithmetic(bits):
    Number.library, Number.convert = (mpmath, mpmath.mpf) if bits else (math, float)
    with mpmath.workprec(bits or 53), np.errstate(all="ignore"):
        yield


def _part(x, name):
    return np.array([float(getattr(lift(each), name)) for each in np.ravel(x)]).reshape(np.shape(x))


def evaluate(program, point, bits=None):
    """Every quantity that the checks look at, by name. With `bits`, mpmath does the arithmetic."""

    def convert(name, x):
        is_active = name in program.differentiated
        directions = [program.direction(name, which) if is_active else 0 for which in "uv"]
        make = lambda *parts: Number(*(Number.convert(float(part)) for part in parts))
        return np.frompyfunc(make, 3, 1)(x, *directions)

    tree = ast.fix_missing_locations(_Lifter().visit(ast.parse(program.source)))
    with _arithmetic(bits):
        module = Module(program, tree=tree, names=_NAMES)
        inputs = module.prepare(point, convert)
        results = module.f(**{name: inputs[name] for name in program.parameters})
        found, loss = {f"input {name}": _part(x, "value") for name, x in inputs.items()}, lift(0)
        for k, y in enumerate(results):
            found[f"result {k}"] = _part(y, "value")
            found |= {f"tangent {k} along {which}": _part(y, which) for which in "uv"}
            loss += np.sum(_lift_each(y) * program.weights(k, np.shape(y)))
    found |= {f"gradient along {which}": _part(loss, which) for which in "uv"}
    return found | {"Hessian between u and v": _part(loss, "uv")}
