"""The `math` module, which computes in float64 and gives Python's own numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.dispatch import is_plain
from fastad.capture.flow import lists
from fastad.capture.syntax import refuse_inside_try
from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, Value, constant
from fastad.library.operands import (
    as_array,
    held_constant,
    packed_form,
    result_type,
    same_extent,
    value_as,
)
from fastad.library.python import as_float, as_int
from fastad.library.ufuncs import RULES
from fastad.primitives import elementwise as ew
from fastad.primitives import special
from fastad.primitives.control import while_loop
from fastad.primitives.effects import check
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast


def _real(x: Any) -> Value:
    if isinstance(x, str | bytes):
        raise TypeError(f"must be real number, not {type(x).__name__}")
    return value_as(as_float(x), FLOAT)


def _twin(name: str, rule: Callable[..., Value], arities: range, may_raise: bool) -> None:
    original = getattr(math, name)

    @replaces(original)
    def call(*args: Any) -> Any:
        if is_plain(args):
            return original(*args)
        if len(args) not in arities:
            raise TypeError(f"math.{name}() cannot take {len(args)} arguments")
        if may_raise:
            refuse_inside_try(f"math.{name}")
        return Tracer(rule(*map(_real, args)), Kind.PYTHON_SCALAR)


def _log(x: Value, base: Value | None = None) -> Value:
    return RULES[np.log](x) if base is None else ew.divide(RULES[np.log](x), ew.log(base))


def _hypot(first: Value, *rest: Value) -> Value:
    return functools.reduce(ew.hypot, rest, first) if rest else ew.absolute(first)


def _lgamma(x: Value) -> Value:
    # Unlike SciPy's, Python's is +inf at -inf.
    return special.gammaln(ew.where(ew.equal(x, -math.inf), math.inf, x))


_ONE, _TWO = range(1, 2), range(2, 3)
# These give a number for any number. The others have a domain, or can overflow.
_TOTAL: dict[str, Callable[..., Value]] = {
    **{"atan": ew.arctan, "asinh": ew.arcsinh, "tanh": ew.tanh, "cbrt": ew.cbrt},
    **{"fabs": ew.absolute, "isnan": ew.isnan, "isinf": ew.isinf, "isfinite": ew.isfinite},
    **{"erf": special.erf, "erfc": special.erfc},
    "degrees": RULES[np.degrees],
    "radians": RULES[np.radians],
}
_PARTIAL: dict[str, Callable[..., Value]] = {
    **{"sqrt": ew.sqrt, "exp": ew.exp, "exp2": ew.exp2, "expm1": ew.expm1},
    **{"log2": ew.log2, "log10": ew.log10, "log1p": lambda x: RULES[np.log1p](x)},
    **{"sin": ew.sin, "cos": ew.cos, "tan": ew.tan, "asin": ew.arcsin, "acos": ew.arccos},
    **{"sinh": ew.sinh, "cosh": ew.cosh, "acosh": ew.arccosh, "atanh": ew.arctanh},
    **{"gamma": special.gamma, "lgamma": _lgamma},
}
for _name, _rule in (_TOTAL | _PARTIAL).items():
    _twin(_name, _rule, _ONE, may_raise=_name in _PARTIAL)
_twin("atan2", ew.arctan2, _TWO, may_raise=False)
_twin("copysign", ew.copysign, _TWO, may_raise=False)
_twin("fmod", ew.fmod, _TWO, may_raise=True)
_twin("pow", ew.power, _TWO, may_raise=True)
_twin("log", _log, range(1, 3), may_raise=True)
_twin("hypot", _hypot, range(2**31), may_raise=False)


def _whole_number(original: Callable[[Any], int], ufunc: np.ufunc) -> None:
    @replaces(original)
    def call(x: Any, /) -> Any:
        if not isinstance(x, Tracer):
            return original(x)
        return as_int(ufunc(x) if x.dtype.kind == "f" else x)


_whole_number(math.floor, np.floor)
_whole_number(math.ceil, np.ceil)
_whole_number(math.trunc, np.trunc)


@replaces(math.modf)
def modf(x: Any, /) -> tuple[Any, Any]:
    if is_plain(x):
        return math.modf(x)
    fraction, whole = np.modf(Tracer(_real(x)))
    return as_float(fraction), as_float(whole)


@replaces(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if is_plain((a, b, rel_tol, abs_tol)):
        return math.isclose(a, b, rel_tol=rel_tol, abs_tol=abs_tol)
    x, y, relative, absolute = (Tracer(_real(z)) for z in (a, b, rel_tol, abs_tol))
    check((~((relative < 0) | (absolute < 0))).value, ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    near = (gap <= relative * np.maximum(abs(x), abs(y))) | (gap <= absolute)
    return Tracer(((x == y) | (near & np.isfinite(x) & np.isfinite(y))).value, Kind.PYTHON_SCALAR)


def _vector(numbers: Any) -> Tracer:
    """Return the items of an iterable as one float64 array."""
    is_array = isinstance(numbers, Tracer) and numbers.ndim == 1
    if not is_array and packed_form(numbers) is None:
        numbers = [Tracer(_real(x)) for x in numbers]
    return Tracer(value_as(as_array(numbers), FLOAT))


@replaces(math.prod)
def prod(factors: Any, /, *, start: Any = 1) -> Any:
    if lists.has_runs(factors) and getattr(lists.run_of(factors).sample, "dtype", None) == FLOAT:
        factors = lists.run_of(factors).as_array()
    if isinstance(factors, Tracer) and factors.ndim == 1 and factors.extents[0] != 0:
        return start * np.prod(factors, dtype=result_type(start, factors))
    return math.prod(factors, start=start)


@replaces(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    if is_plain((p, q)):
        return math.dist(p, q)
    start, end = _vector(p), _vector(q)
    if not same_extent(start.extents[0], end.extents[0]):
        raise ValueError("both points must have the same number of dimensions")
    gaps = (start - end).value
    # Dividing by the largest gap keeps the squares in range. An infinite gap outweighs a NaN.
    sizes = ew.where(ew.isnan(gaps), 0, ew.absolute(held_constant(Tracer(gaps)).value))
    largest = ew.maximum(reduce(sizes, None, "maximum"), 0)
    unit = ew.where(ew.equal(largest, 0), 1, largest)
    total = reduce(ew.square(ew.divide(gaps, broadcast(unit, gaps.shape))))
    length = ew.where(ew.equal(total, 0), 0, ew.multiply(unit, ew.sqrt(total)))
    return Tracer(ew.where(ew.isinf(largest), largest, length), Kind.PYTHON_SCALAR)


@replaces(math.fsum)
def fsum(numbers: Any, /) -> Any:
    if not isinstance(numbers, Tracer | list):
        numbers = list(numbers)
    if is_plain(numbers):
        return math.fsum(numbers)
    refuse_inside_try("math.fsum")
    terms = _vector(numbers)
    rough = Tracer(reduce(terms.value))
    # The rough sum supplies the derivative, and the result when some term is not finite.
    exact = ew.add(_exact_sum(held_constant(terms).value), (rough - held_constant(rough)).value)
    return Tracer(ew.where(ew.isfinite(rough.value), exact, rough.value), Kind.PYTHON_SCALAR)


def _exact_sum(terms: Value) -> Value:
    """Sum to within an ulp or two, however much cancels.

    Adding and subtracting a large power of two splits off each term's leading bits, and those add
    up with no rounding (Rump, Ogita and Oishi). That repeats until the rest cannot matter.
    """
    count = ew.add(reduce(ew.cast(ew.isfinite(terms), FLOAT)), 2)

    def bound(rest: Value) -> Value:
        return ew.multiply(ew.maximum(reduce(ew.absolute(rest), None, "maximum"), 0), count)

    def matters(total: Value, rest: Value) -> Value:
        return ew.greater(bound(rest), ew.absolute(total))

    def extract(total: Value, rest: Value) -> list[Value]:
        pivot = broadcast(ew.exp2(ew.add(ew.ceil(ew.log2(bound(rest))), 1)), rest.shape)
        leading = ew.subtract(ew.add(pivot, rest), pivot)
        return [ew.add(total, reduce(leading)), ew.subtract(rest, leading)]

    finite = ew.where(ew.isfinite(terms), terms, 0)
    # The pivot must not overflow.
    unit = ew.where(ew.greater(bound(finite), 2.0**1000), constant(2.0**64), 1)
    scaled = ew.divide(finite, broadcast(unit, terms.shape))
    total, rest = while_loop([constant(0.0), scaled], matters, extract)
    return ew.multiply(ew.add(total, reduce(rest)), unit)
