"""Identities that make one operation cheaper. Each holds for NaN and the infinities too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.compiler.matching import Make, made_by, spread, uniform
from fastad.compiler.unit_vectors import pick_rows
from fastad.ir import Access, Primitive, Shape, Span, Value
from fastad.ir.nodes import CONSTANT
from fastad.ir.types import index_shape, is_static, selected_shape, static, whole
from fastad.primitives import elementwise as each
from fastad.primitives.elementwise import CAST
from fastad.primitives.indexing import PUT, TAKE
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.reduction import MATMUL, REDUCE
from fastad.primitives.shape import BROADCAST, PERMUTE, RESHAPE
from fastad_kernels.expressions import SHORT

LARGEST_MULTIPLIED_POWER = 12
WRITES_LOOKED_THROUGH = 32


def _full(make: Make, number: Any, like: Value) -> Value:
    return spread(make, make(CONSTANT, value=np.array(number, like.dtype)), like.shape)


def _repeated_scalar(value: Value) -> Value | None:
    op = made_by(value, BROADCAST)
    return op.operands[0] if op and not op.params["axes"] else None


# Views


def _constant(make: Make, value: np.ndarray) -> Value | None:
    if value.ndim and value.size and value.tobytes() == value.flat[0].tobytes() * value.size:
        return spread(make, make(CONSTANT, value=np.array(value.flat[0])), value.shape)
    return None


def _broadcast(make: Make, x: Value, shape: Shape, axes: tuple[int, ...]) -> Value | None:
    if len(shape) == x.ndim:
        return x
    if inner := made_by(x, BROADCAST):
        return spread(make, inner.operands[0], shape, [axes[k] for k in inner.params["axes"]])
    return None


def _reshape(make: Make, x: Value, shape: Shape) -> Value | None:
    if shape == x.shape:
        return x
    if inner := made_by(x, RESHAPE):
        return make(RESHAPE, inner.operands[0], shape=shape)
    return (scalar := _repeated_scalar(x)) and spread(make, scalar, shape)


def _permute(make: Make, x: Value, order: tuple[int, ...]) -> Value | None:
    if list(order) == sorted(order):
        return x
    if inner := made_by(x, PERMUTE):
        combined = tuple(inner.params["order"][axis] for axis in order)
        return make(PERMUTE, inner.operands[0], order=combined)
    return (scalar := _repeated_scalar(x)) and spread(make, scalar, [x.shape[k] for k in order])


def _are_disjoint(a: Access, b: Access) -> bool:
    def reach(entry: Any) -> tuple[int, int] | None:
        start, extent, step = entry if isinstance(entry, Span) else (entry, 1, 1)
        if not isinstance(start, int) or not isinstance(extent, int):
            return None
        return min(start, start + (extent - 1) * step), max(start, start + (extent - 1) * step)

    pairs = zip(map(reach, a), map(reach, b), strict=True)
    return any(x and y and (x[1] < y[0] or y[1] < x[0]) for x, y in pairs)


def _take(make: Make, x: Value, access: Access) -> Value | None:
    """Forward a stored value to its read. Reading an older state instead would force a copy."""
    if access == whole(x.shape):
        return x
    for _ in range(WRITES_LOOKED_THROUGH):
        if scalar := _repeated_scalar(x):
            return spread(make, scalar, selected_shape(access))
        if not (put := made_by(x, PUT)):
            break
        if put.params == {"access": access, "combine": None} and not index_shape(access):
            return put.operands[1]
        if not _are_disjoint(access, put.params["access"]):
            break
        x = put.operands[0]
    return None


def _put(make: Make, base: Value, new: Value, access: Access, combine: str | None) -> Value | None:
    if 0 in new.shape or (combine == "add" and uniform(new) == 0):
        return base
    if access != whole(base.shape):
        return None
    return make(getattr(each, combine), base, new) if combine else new


def _reduce(make: Make, x: Value, axes: tuple[int, ...], combine: str) -> Value | None:
    scalar, counted = _repeated_scalar(x), tuple(x.shape[axis] for axis in axes)
    if scalar and combine == "add" and x.is_float and is_static(counted) and 0 not in counted:
        total = make(each.multiply, scalar, _full(make, math.prod(static(counted)), scalar))
        return spread(make, total, [n for axis, n in enumerate(x.shape) if axis not in axes])
    return None


# Arithmetic


def _before_broadcast(
    make: Make, primitive: Primitive, operands: Sequence[Value], params: dict[str, Any]
) -> Value | None:
    """f(broadcast a, broadcast b) -> broadcast f(a, b), which does the work once."""
    spreads = [made_by(x, BROADCAST) for x in operands]
    if not all(spreads):
        return None
    shape, axes = operands[0].shape, sorted({axis for op in spreads for axis in op.params["axes"]})
    if len(axes) == len(shape):
        return None
    smaller = [
        spread(
            make, op.operands[0], [shape[k] for k in axes], [*map(axes.index, op.params["axes"])]
        )
        for op in spreads
    ]
    return spread(make, make(primitive, *smaller, **params), shape, axes)


def _multiply(make: Make, x: Value, y: Value) -> Value | None:
    for factor, other in ((x, y), (y, x)):
        number = uniform(factor)
        if number == 1:
            return other
        if number is not None and number.dtype.kind in "if" and number == -1:
            return make(each.negative, other)
    return make(each.square, x) if x is y and x.is_float else None


def _scale(make: Make, x: Value, y: Value) -> Value | None:
    """The guard for strong zeros matters only beside a factor that may be zero or not finite."""
    numbers = [number for number in map(uniform, (x, y)) if number is not None]
    if 0 in numbers:
        return _full(make, 0, x)
    if x is y or not x.is_float or any(map(np.isfinite, numbers)):
        return make(each.multiply, x, y)
    return None


def _divide(make: Make, x: Value, y: Value) -> Value | None:
    # A larger divisor may be the length of the data, which must not shape the code.
    number = uniform(y)
    if (
        number is not None
        and 2.0**-64 <= abs(number) <= SHORT
        and abs(math.frexp(number)[0]) == 0.5
    ):
        return make(each.multiply, x, _full(make, 1 / number, x))
    return None


def _negative(make: Make, x: Value) -> Value | None:
    return (inner := made_by(x, each.negative)) and inner.operands[0]


def _where(make: Make, condition: Value, x: Value, y: Value) -> Value | None:
    taken = uniform(condition)
    return x if x is y or taken else None if taken is None else y


def _whole_power(make: Make, x: Value, count: int) -> Value:
    if count < 2:
        return x if count else _full(make, 1, x)
    half = _whole_power(make, x, count // 2)
    even = make(each.multiply, half, half)
    return make(each.multiply, even, x) if count % 2 else even


def _power(make: Make, x: Value, y: Value) -> Value | None:
    number = uniform(y)
    if number is None or not abs(float(number)) <= LARGEST_MULTIPLIED_POWER or float(number) % 0.5:
        return None
    exponent = float(number)
    if exponent < 0 and not x.is_float:
        return None
    if exponent == 0.5:
        return make(each.sqrt, x)  # As NumPy does, so the root of -inf is NaN.
    if exponent % 1 == 0:
        result = _whole_power(make, x, int(abs(exponent)))
    else:
        # Unlike a root, a power of -0.0 or -inf is positive.
        size = make(each.absolute, x)
        is_edge = make(each.equal, x, _full(make, -np.inf, x))
        root = make(
            each.sqrt, make(each.where, is_edge, size, make(each.add, x, _full(make, 0, x)))
        )
        result = make(each.multiply, root, _whole_power(make, size, int(abs(exponent))))
    return make(each.divide, _full(make, 1, x), result) if exponent < 0 else result


_RULES: dict[Primitive, Callable[..., Value | None]] = {
    CONSTANT: _constant,
    BROADCAST: _broadcast,
    RESHAPE: _reshape,
    PERMUTE: _permute,
    TAKE: _take,
    PUT: _put,
    REDUCE: _reduce,
    MATMUL: pick_rows,
    each.multiply: _multiply,
    each.scale: _scale,
    each.divide: _divide,
    each.negative: _negative,
    each.where: _where,
    each.power: _power,
}


def rewrite(
    make: Make, primitive: Primitive, operands: Sequence[Value], params: dict[str, Any]
) -> Value | None:
    """Return a simpler equal of the operation, if a rule gives one."""
    is_pointwise = isinstance(primitive, Elementwise) or primitive is CAST
    if is_pointwise and (smaller := _before_broadcast(make, primitive, operands, params)):
        return smaller
    return _RULES[primitive](make, *operands, **params) if primitive in _RULES else None
