"""The table of elementwise primitives."""

import math
from typing import Any

import numpy as np

from fastad.ir import ArrayType, Primitive, Value, bind
from fastad.primitives.complex_parts import conjugate
from fastad.primitives.pointwise import Elementwise, Term
from fastad.primitives.rules import Accumulator, NotLinear
from fastad_kernels import arithmetic, mathlib

POSITIVE, UNIT = (0.2, 5), (-0.9, 0.9)


# Operations that can be linear in a tangent, and so have a transpose.


def _transpose_add(cotangent: Value, x: Any, y: Any) -> None:
    for operand in (x, y):
        if isinstance(operand, Accumulator):
            operand.add(cotangent)


def _transpose_subtract(cotangent: Value, x: Any, y: Any) -> None:
    _transpose_add(cotangent, x, None)
    if isinstance(y, Accumulator):
        y.add(negative(cotangent))


def _transpose_product(cotangent: Value, x: Any, y: Any) -> None:
    linear, factor = (x, y) if isinstance(x, Accumulator) else (y, x)
    if isinstance(factor, Accumulator):
        raise NotLinear
    linear.add(scale(cotangent, conjugate(factor)))


def _transpose_divide(cotangent: Value, x: Any, y: Any) -> None:
    if isinstance(y, Accumulator):
        raise NotLinear
    x.add(scale(cotangent, conjugate(divide(1, y))))


def _transpose_where(cotangent: Value, condition: Value, x: Any, y: Any) -> None:
    if isinstance(x, Accumulator):
        x.add(where(condition, cotangent, 0))
    if isinstance(y, Accumulator):
        y.add(where(condition, 0, cotangent))


def _scale(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The product with a strong zero: zero times anything, infinite or NaN, is zero."""
    return np.where((x == 0) | (y == 0), 0, x * y)


add = Elementwise(
    np.add, emit=arithmetic.add, partials=lambda x, y, out: [1, 1], transpose=_transpose_add
)
subtract = Elementwise(
    np.subtract,
    emit=arithmetic.subtract,
    partials=lambda x, y, out: [1, -1],
    transpose=_transpose_subtract,
)
negative: Elementwise = Elementwise(
    np.negative,
    emit=arithmetic.negative,
    partials=lambda x, out: [-1],
    transpose=lambda cotangent, x: x.add(negative(cotangent)),
)
multiply = Elementwise(
    np.multiply,
    emit=arithmetic.multiply,
    partials=lambda x, y, out: [y, x],
    transpose=_transpose_product,
)
scale = Elementwise(
    _scale, emit=arithmetic.scale, partials=lambda x, y, out: [y, x], transpose=_transpose_product
)
# Both partials share one reciprocal, which leaves the loop when the divisor is a scalar.
divide = Elementwise(
    np.divide,
    emit=arithmetic.divide,
    partials=lambda x, y, out: [1 / y, -out * (1 / y)],
    transpose=_transpose_divide,
    domain=POSITIVE,
    cost=8,
)
where = Elementwise(
    np.where,
    emit=arithmetic.where,
    partials=lambda condition, x, y, out: [None, condition, ~condition],
    transpose=_transpose_where,
)

CAST = Primitive(
    "cast",
    infer=lambda x, dtype: ArrayType(dtype, x.shape),
    evaluate=lambda x, dtype: (x if dtype.kind in "bc" else x.real).astype(dtype),
    jvp=lambda primals, tangents, out, dtype: cast(tangents[0], dtype),
    transpose=lambda cotangent, x, dtype: x.add(cast(cotangent, x.type.dtype)),
    batch=lambda size, x, dtype: cast(x.value, dtype),
)


def cast(x: Value, dtype: np.dtype) -> Value:
    return x if x.dtype == dtype else bind(CAST, x, dtype=dtype)


# Piecewise arithmetic. A tie goes to the first operand.


def _split(first: Term) -> list[Term]:
    return [first, ~first]


maximum = Elementwise(
    np.maximum, emit=arithmetic.maximum, partials=lambda x, y, out: _split((x >= y) | np.isnan(x))
)
minimum = Elementwise(
    np.minimum, emit=arithmetic.minimum, partials=lambda x, y, out: _split((x <= y) | np.isnan(x))
)
fmax = Elementwise(np.fmax, emit=arithmetic.fmax, partials=lambda x, y, out: _split(out == x))
fmin = Elementwise(np.fmin, emit=arithmetic.fmin, partials=lambda x, y, out: _split(out == x))
absolute = Elementwise(np.absolute, emit=arithmetic.absolute, partials=lambda x, out: [np.sign(x)])
copysign = Elementwise(
    np.copysign,
    emit=arithmetic.copysign,
    partials=lambda x, y, out: [np.sign(x) * np.sign(out), None],
)
remainder = Elementwise(
    np.remainder, emit=arithmetic.remainder, partials=lambda x, y, out: [1, -(x // y)], cost=20
)
fmod = Elementwise(
    np.fmod, emit=arithmetic.fmod, partials=lambda x, y, out: [1, np.rint((out - x) / y)], cost=20
)


# Powers, exponentials and logarithms.


def _emit_square(x: Any) -> Any:
    return arithmetic.multiply(x, x)


def _emit_power(x: Any, y: Any) -> Any:
    return mathlib.power(x, y) if x.dtype.kind == "f" else arithmetic.integer_power(x, y)


def _logaddexp_partials(x: Term, y: Term, out: Term) -> list[Term]:
    gap = where(np.isinf(x) & (x == y), 0, y - x)
    return [1 / (1 + np.exp(gap)), 1 / (1 + np.exp(-gap))]


square = Elementwise(np.square, emit=_emit_square, partials=lambda x, out: [2 * x])
sqrt = Elementwise(
    np.sqrt, emit=arithmetic.sqrt, partials=lambda x, out: [0.5 / out], domain=POSITIVE, cost=12
)
cbrt = Elementwise(
    np.cbrt, emit=mathlib.cbrt, partials=lambda x, out: [(1 / 3) / (out * out)], cost=40
)
hypot = Elementwise(
    np.hypot,
    emit=mathlib.hypot,
    partials=lambda x, y, out: [where(out == 0, 0, x / out), where(out == 0, 0, y / out)],
    cost=25,
)
power = Elementwise(
    np.power,
    emit=_emit_power,
    partials=lambda x, y, out: [scale(y, x ** (y - 1)), scale(out, np.log(x))],
    domain=POSITIVE,
    cost=80,
)
exp = Elementwise(np.exp, emit=mathlib.exp, partials=lambda x, out: [out], cost=25)
exp2 = Elementwise(np.exp2, emit=mathlib.exp2, partials=lambda x, out: [out * math.log(2)], cost=25)
expm1 = Elementwise(np.expm1, emit=mathlib.expm1, partials=lambda x, out: [np.exp(x)], cost=30)
log = Elementwise(
    np.log, emit=mathlib.log, partials=lambda x, out: [1 / x], domain=POSITIVE, cost=35
)
log2 = Elementwise(
    np.log2,
    emit=mathlib.log2,
    partials=lambda x, out: [math.log2(math.e) / x],
    domain=POSITIVE,
    cost=35,
)
log10 = Elementwise(
    np.log10,
    emit=mathlib.log10,
    partials=lambda x, out: [math.log10(math.e) / x],
    domain=POSITIVE,
    cost=35,
)
log1p = Elementwise(
    np.log1p, emit=mathlib.log1p, partials=lambda x, out: [1 / (1 + x)], domain=(-0.9, 5), cost=40
)
logaddexp = Elementwise(np.logaddexp, emit=mathlib.logaddexp, partials=_logaddexp_partials, cost=70)


# Circular and hyperbolic functions.


def _arctan2_partials(y: Term, x: Term, out: Term) -> list[Term]:
    # x*x + y*y would overflow long before the derivative does.
    radius = hypot(x, y)
    return [x / radius / radius, -y / radius / radius]


def _sech_squared(x: np.ndarray) -> np.ndarray:
    decay = np.exp(-2 * np.where(x.real < 0, -x, x))
    return 4 * decay / (1 + decay) ** 2


sin = Elementwise(np.sin, emit=mathlib.sin, partials=lambda x, out: [np.cos(x)], cost=30)
cos = Elementwise(np.cos, emit=mathlib.cos, partials=lambda x, out: [-np.sin(x)], cost=30)
tan = Elementwise(
    np.tan, emit=mathlib.tan, partials=lambda x, out: [1 + out * out], domain=UNIT, cost=40
)
arcsin = Elementwise(
    np.arcsin,
    emit=mathlib.arcsin,
    partials=lambda x, out: [1 / np.sqrt((1 - x) * (1 + x))],
    domain=UNIT,
    cost=45,
)
arccos = Elementwise(
    np.arccos,
    emit=mathlib.arccos,
    partials=lambda x, out: [-1 / np.sqrt((1 - x) * (1 + x))],
    domain=UNIT,
    cost=45,
)
arctan = Elementwise(
    np.arctan, emit=mathlib.arctan, partials=lambda x, out: [1 / (1 + x * x)], cost=45
)
arctan2 = Elementwise(np.arctan2, emit=mathlib.arctan2, partials=_arctan2_partials, cost=55)
sinh = Elementwise(np.sinh, emit=mathlib.sinh, partials=lambda x, out: [np.cosh(x)], cost=40)
cosh = Elementwise(np.cosh, emit=mathlib.cosh, partials=lambda x, out: [np.sinh(x)], cost=40)
# 1 - tanh(x)**2 is zero from x = 19, so the slope is a primitive of its own.
sech_squared = Elementwise(
    _sech_squared,
    emit=mathlib.sech_squared,
    partials=lambda x, out: [-2 * out * np.tanh(x)],
    cost=40,
)
tanh = Elementwise(np.tanh, emit=mathlib.tanh, partials=lambda x, out: [sech_squared(x)], cost=40)
arcsinh = Elementwise(
    np.arcsinh, emit=mathlib.arcsinh, partials=lambda x, out: [1 / np.hypot(x, 1)], cost=60
)
arccosh = Elementwise(
    np.arccosh,
    emit=mathlib.arccosh,
    partials=lambda x, out: [1 / (np.sqrt(x - 1) * np.sqrt(x + 1))],
    domain=(1.2, 5),
    cost=60,
)
arctanh = Elementwise(
    np.arctanh,
    emit=mathlib.arctanh,
    partials=lambda x, out: [1 / ((1 - x) * (1 + x))],
    domain=UNIT,
    cost=50,
)


# Functions whose derivative is zero wherever it exists.

sign = Elementwise(np.sign, emit=arithmetic.sign)
floor = Elementwise(np.floor, emit=arithmetic.floor)
ceil = Elementwise(np.ceil, emit=arithmetic.ceil)
trunc = Elementwise(np.trunc, emit=arithmetic.trunc)
rint = Elementwise(np.rint, emit=arithmetic.rint)
floor_divide = Elementwise(np.floor_divide, emit=arithmetic.floor_divide, cost=20)
bitwise_and = Elementwise(np.bitwise_and, emit=arithmetic.bitwise_and)
bitwise_or = Elementwise(np.bitwise_or, emit=arithmetic.bitwise_or)
bitwise_xor = Elementwise(np.bitwise_xor, emit=arithmetic.bitwise_xor)
invert = Elementwise(np.invert, emit=arithmetic.invert)
left_shift = Elementwise(np.left_shift, emit=arithmetic.left_shift)
right_shift = Elementwise(np.right_shift, emit=arithmetic.right_shift)
equal = Elementwise(np.equal, emit=arithmetic.equal, predicate=True)
not_equal = Elementwise(np.not_equal, emit=arithmetic.not_equal, predicate=True)
less = Elementwise(np.less, emit=arithmetic.less, predicate=True)
less_equal = Elementwise(np.less_equal, emit=arithmetic.less_equal, predicate=True)
greater = Elementwise(np.greater, emit=arithmetic.greater, predicate=True)
greater_equal = Elementwise(np.greater_equal, emit=arithmetic.greater_equal, predicate=True)
isnan = Elementwise(np.isnan, emit=arithmetic.isnan, predicate=True)
isinf = Elementwise(np.isinf, emit=arithmetic.isinf, predicate=True)
isfinite = Elementwise(np.isfinite, emit=arithmetic.isfinite, predicate=True)
signbit = Elementwise(np.signbit, emit=arithmetic.signbit, predicate=True)


# Python's integers do not wrap, so their arithmetic is checked.


def _add_overflows(x: np.ndarray, y: np.ndarray) -> Any:
    return x.astype(object) + y.astype(object) != np.asarray(x + y).astype(object)


def _subtract_overflows(x: np.ndarray, y: np.ndarray) -> Any:
    return x.astype(object) - y.astype(object) != np.asarray(x - y).astype(object)


def _multiply_overflows(x: np.ndarray, y: np.ndarray) -> Any:
    return x.astype(object) * y.astype(object) != np.asarray(x * y).astype(object)


add_overflows = Elementwise(_add_overflows, emit=arithmetic.add_overflows, predicate=True)
subtract_overflows = Elementwise(
    _subtract_overflows, emit=arithmetic.subtract_overflows, predicate=True
)
multiply_overflows = Elementwise(
    _multiply_overflows, emit=arithmetic.multiply_overflows, predicate=True
)
