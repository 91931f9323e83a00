"""Complex numbers: their parts and their ufuncs."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.storage import ReadOnly
from fastad.capture.table import FUNCTIONS, attribute, method, replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import Value
from fastad.library.operands import as_array, is_numeric, value_as
from fastad.library.python import as_float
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
    result = z.through(view, z.extents, z.steps and tuple(2 * step for step in z.steps))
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
    return result.through(ReadOnly(lambda base: base), result.extents, result.steps)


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
_TESTS = (np.equal, np.not_equal, np.isnan, np.isinf, np.isfinite)
_LOGICAL = (np.logical_not, np.logical_and, np.logical_or, np.logical_xor)
COMPLEX_RULES.update({ufunc: RULES[ufunc] for ufunc in _HOLOMORPHIC + _TESTS + _LOGICAL})
COMPLEX_RULES.update(
    {np.absolute: _size, np.sign: _sign, np.conjugate: parts.conjugate, np.arcsinh: _arcsinh}
)
COMPLEX_RULES[np.rint] = lambda z: from_parts(ew.rint(parts.real(z)), ew.rint(parts.imag(z)))


def _scalar_function(original: Any, function: Callable[[Tracer], Any]) -> None:
    @replaces(original)
    def call(z: Any, /) -> Any:
        if not isinstance(z, Tracer):
            return original(z)
        return Tracer(function(as_complex(z)).value, Kind.PYTHON_SCALAR)


for _name in ("exp", "log10", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _scalar_function(getattr(cmath, _name), getattr(np, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _scalar_function(getattr(cmath, f"a{_name}"), getattr(np, f"arc{_name}"))
for _name in ("isnan", "isinf", "isfinite"):
    _scalar_function(getattr(cmath, _name), getattr(np, _name))
_scalar_function(cmath.phase, angle)


@replaces(cmath.log)
def _log(*numbers: Any) -> Any:
    if len(numbers) > 2 or not any(isinstance(x, Tracer) for x in numbers):
        return cmath.log(*numbers)
    z, *base = (np.log(as_array(as_complex(x))) for x in numbers)
    return as_complex(z / base[0] if base else z)


@replaces(cmath.polar)
def _polar(z: Any, /) -> Any:
    if not isinstance(z, Tracer):
        return cmath.polar(z)
    return abs(as_complex(z)), FUNCTIONS[cmath.phase](z)


@replaces(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Any:
    if not isinstance(r, Tracer) and not isinstance(phi, Tracer):
        return cmath.rect(r, phi)
    size, turn = (as_array(as_float(x)) for x in (r, phi))
    return as_complex(size * np.cos(turn), size * np.sin(turn))
