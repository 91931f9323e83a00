"""Complex numbers: their parts, their ufuncs, and the functions that must conjugate."""

from __future__ import annotations

import cmath
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.storage import ReadOnly
from fastad.capture.table import FUNCTIONS, attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Value
from fastad.library.linalg.systems import repeated_product
from fastad.library.operands import as_array, is_numeric, same_extent, value_as
from fastad.library.ufuncs import COMPLEX_RULES, RULES
from fastad.primitives import complex_parts as parts
from fastad.primitives import elementwise as ew
from fastad.primitives.complex_parts import from_parts
from fastad.primitives.shape import zeros_like

DOUBLE = np.dtype(np.complex128)


@dataclass(frozen=True)
class _Part:
    """The view that `.real` or `.imag` is."""

    is_real: bool

    def read(self, base: Value) -> Value:
        return parts.real(base) if self.is_real else parts.imag(base)

    def write(self, base: Value, new: Value) -> Value:
        return (
            from_parts(new, parts.imag(base)) if self.is_real else from_parts(parts.real(base), new)
        )


def _part(z: Tracer, is_real: bool) -> Tracer:
    view: Any = _Part(is_real)
    if z.kind is not Kind.ARRAY:
        return Tracer(view.read(z.value), z.kind)
    result = z.view(view, z.extents, z.steps and tuple(2 * step for step in z.steps))
    result.dtype = parts.real_type(z.dtype)
    return result


@attribute("real")
def real_part(x: Tracer) -> Tracer:
    if x.dtype.kind == "c":
        return _part(x, is_real=True)
    return 0 + x if x.python_type is bool else x


@attribute("imag")
def imaginary_part(x: Tracer) -> Tracer:
    if x.dtype.kind == "c":
        return _part(x, is_real=False)
    result = Tracer(zeros_like(real_part(x).value), x.kind)
    if x.kind is not Kind.ARRAY:
        return result
    return result.view(ReadOnly(lambda base: base), result.extents, result.steps)


@method("conj", "conjugate")
def conjugate(x: Tracer) -> Tracer:
    if x.dtype.kind != "c":
        return real_part(x)
    return Tracer(parts.conjugate(x.value), x.kind if x.kind is Kind.PYTHON_SCALAR else None)


@replaces(np.real)
def real(val: Any) -> Any:
    return real_part(as_array(val)) if is_numeric(val) else NotImplemented


@replaces(np.imag)
def imag(val: Any) -> Any:
    return imaginary_part(as_array(val)) if is_numeric(val) else NotImplemented


@replaces(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    z = as_array(z)
    radians = np.arctan2(imaginary_part(z) if z.dtype.kind == "c" else 0, real_part(z))
    return radians * (180 / np.pi) if deg else radians


replaces(np.iscomplexobj)(
    lambda x: as_array(x).dtype.kind == "c" if is_numeric(x) else NotImplemented
)
replaces(np.isrealobj)(lambda x: as_array(x).dtype.kind != "c" if is_numeric(x) else NotImplemented)


@replaces(complex)
def as_complex(real: Any = 0, imag: Any = None) -> Any:
    if not isinstance(real, Tracer) and not isinstance(imag, Tracer):
        return complex(real) if imag is None else complex(real, imag)
    first, second = (value_as(0 if x is None else x, DOUBLE) for x in (real, imag))
    if first.shape or second.shape:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    x, y = parts.real(first), parts.real(second)
    x = (
        ew.subtract(x, parts.imag(second))
        if np.iscomplexobj(as_array(0 if imag is None else imag))
        else x
    )
    y = ew.add(y, parts.imag(first)) if np.iscomplexobj(as_array(real)) else y
    return Tracer(from_parts(x, y), Kind.PYTHON_SCALAR)


# Ufuncs. A holomorphic one has the same rule as for real numbers.


def _size(z: Value) -> Value:
    return ew.hypot(parts.real(z), parts.imag(z))


def _sign(z: Value) -> Value:
    size = _size(z)
    return from_parts(
        *(
            ew.divide(x, ew.where(ew.equal(size, 0), 1, size))
            for x in (parts.real(z), parts.imag(z))
        )
    )


def _arcsinh(z: Value) -> Value:
    turned = ew.arcsin(from_parts(parts.imag(z), ew.negative(parts.real(z))))
    return from_parts(ew.negative(parts.imag(turned)), parts.real(turned))


_HOLOMORPHIC = (
    *(np.add, np.subtract, np.negative, np.positive, np.multiply, np.divide, np.reciprocal),
    *(np.square, np.sqrt, np.power, np.float_power, np.exp, np.exp2, np.expm1, np.log, np.log2),
    *(np.log10, np.log1p, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arcsin, np.arccos),
    *(np.arctan, np.arccosh, np.arctanh),
)
_TESTS = (np.equal, np.not_equal, np.isnan, np.isinf, np.isfinite, np.logical_not)
COMPLEX_RULES.update({ufunc: RULES[ufunc] for ufunc in _HOLOMORPHIC + _TESTS})
COMPLEX_RULES.update(
    {np.absolute: _size, np.sign: _sign, np.conjugate: parts.conjugate, np.arcsinh: _arcsinh}
)


def _scalar_function(original: Any, function: Callable[[Tracer], Any]) -> None:
    @replaces(original)
    def call(z: Any, /) -> Any:
        if not isinstance(z, Tracer):
            return original(z)
        return Tracer(function(as_complex(z)).value, Kind.PYTHON_SCALAR)


for _name in ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _scalar_function(getattr(cmath, _name), getattr(np, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _scalar_function(getattr(cmath, f"a{_name}"), getattr(np, f"arc{_name}"))
_scalar_function(cmath.phase, angle)


# Functions whose complex form is made from the real one.

COMPLEX_FORMS: dict[Any, Callable[..., Any]] = {
    np.vdot: lambda a, b: FUNCTIONS[np.vdot](conjugate(as_array(a)), b),
    np.vecdot: lambda a, b, **options: FUNCTIONS[np.vecdot](conjugate(as_array(a)), b, **options),
}


def _variance(a: Any, axis: Any = None, **options: Any) -> Any:
    if options.keys() - {"ddof", "keepdims"}:
        return NotImplemented
    return sum(np.var(part(as_array(a)), axis, **options) for part in (real_part, imaginary_part))


def _deviation(*args: Any, **options: Any) -> Any:
    variance = _variance(*args, **options)
    return variance if variance is NotImplemented else np.sqrt(variance)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_matrix = np.ndim(x) == 2 if axis is None else np.size(axis) == 2
    if is_matrix and ord in (2, -2, "nuc"):
        return NotImplemented
    return np.linalg.norm(np.abs(as_array(x)), ord, axis, keepdims)


def _solve(a: Any, b: Any) -> Any:
    """A complex system is a real one of twice the size."""
    a, b = as_array(a), as_array(b)
    if a.ndim < 2 or not b.ndim:
        return NotImplemented
    dtype, n = np.result_type(a.dtype, b.dtype, np.complex64), a.shape[-1]
    a, right = a.astype(dtype), (b[:, None] if b.ndim == 1 else b).astype(dtype)
    rows = [np.concatenate(pair, axis=-1) for pair in ((a.real, -a.imag), (a.imag, a.real))]
    stacked = np.concatenate([right.real, right.imag], -2)
    both: Any = np.linalg.solve(np.concatenate(rows, -2), stacked)
    x = Tracer(from_parts(both[..., :n, :].value, both[..., n:, :].value))
    return x[..., 0].copy() if b.ndim == 1 else x


def _inverse(a: Tracer) -> Any:
    a = as_array(a)
    return (
        _solve(a, FUNCTIONS[np.eye](a.shape[-1], dtype=a.dtype)) if a.ndim > 1 else NotImplemented
    )


def _matrix_power(a: Any, n: Any) -> Any:
    a, count = as_array(a), operator.index(n)
    if a.ndim < 2 or not same_extent(*a.extents[-2:]):
        return NotImplemented
    if count == 0:
        return np.zeros_like(a) + FUNCTIONS[np.eye](a.shape[-1], dtype=a.dtype)
    return repeated_product(_inverse(a) if count < 0 else a, abs(count))


COMPLEX_FORMS[np.linalg.matrix_power] = _matrix_power
COMPLEX_FORMS.update({np.var: _variance, "var": _variance, np.std: _deviation, "std": _deviation})
COMPLEX_FORMS.update({np.linalg.norm: _norm, np.linalg.solve: _solve, np.linalg.inv: _inverse})
