"""Python's operators on traced arrays, and on traced Python numbers, whose rules differ."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.dispatch import call_unlisted, dispatch
from fastad.capture.integers import ANY, bounds, exact_bounds
from fastad.capture.opaque import Opaque
from fastad.capture.syntax import refuse_inside_try
from fastad.capture.table import method
from fastad.capture.templates import text_token
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, INDEX, Value, constant
from fastad.ir.nodes import constant_of
from fastad.library.operands import as_array, value_as
from fastad.library.ufuncs import RULES
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.shape import full, reshape

_ARITHMETIC: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
}
_COMPARISONS: dict[str, np.ufunc] = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
_OVERFLOWS = {"add": ew.add_overflows, "sub": ew.subtract_overflows, "mul": ew.multiply_overflows}
_OPERANDS = (Tracer, int, float, complex, np.generic, np.ndarray, list, tuple, range)


def python_type(x: Any) -> type:
    """Return the type that the plain function would see."""
    return x.python_type if isinstance(x, Tracer) else type(x)


def is_python_number(x: Any) -> bool:
    return python_type(x) in (bool, int, float)


def _fits(condition: Value, may_soar: bool = False) -> None:
    """A loop in which an int soars, as a factorial does, is unrolled so that Python holds it."""
    trace = current()
    if may_soar and (loops := trace.loops_behind(condition)):
        # The branches too, since an int that one of them chooses is traced.
        sites = trace.sites[trace.sites.index(loops[0]) :]
        trace.assume(condition, "a Python int in it needs more than 64 bits", sites)
    else:
        check(condition, OverflowError, "a Python int needs more than 64 bits; use a float")


def _may_soar(x: Value) -> bool:
    """Counters and index arithmetic do not, and a guess would keep their loops from widening."""
    return bounds(x) == ANY and bool(current().loops_behind(x))


def _untied(whole: Any, rounded: Value, other: Value) -> tuple[Value, Value]:
    """Return floats that compare as an int and a float do. Python does not round the int."""
    if type(whole) is int:
        # No float lies between the int and its rounded value.
        excess = constant(float(whole - int(float(whole))))
    else:
        is_past_the_end = ew.greater_equal(rounded, 2.0**63)
        back = ew.cast(ew.where(is_past_the_end, 0, rounded), INDEX)
        excess = ew.where(is_past_the_end, -1, ew.cast(ew.subtract(whole.value, back), FLOAT))
    if constant_of(excess) == 0:
        return rounded, other
    tied = ew.equal(rounded, other)
    return ew.where(tied, excess, rounded), ew.where(tied, 0, other)


def _is_negative(x: Any) -> bool:
    return not (isinstance(x, Tracer) and bounds(value_as(x, INDEX)).low >= 0) and bool(x < 0)


def _changes_in_a_loop(x: Any) -> bool:
    return isinstance(x, Tracer) and bool(current().loops_behind(x.value))


def _shifted(name: str, x: Any, y: Any) -> Tracer:
    a, b = value_as(x, INDEX), value_as(y, INDEX)
    if bounds(b).low < 0:
        check(ew.greater_equal(b, 0), ValueError, "negative shift count")
    b = ew.minimum(b, 63)
    if name == "rshift":
        return Tracer(RULES[np.right_shift](a, b), Kind.PYTHON_SCALAR)
    shifted = RULES[np.left_shift](a, b)
    _fits(ew.equal(RULES[np.right_shift](shifted, b), a), may_soar=True)
    return Tracer(shifted, Kind.PYTHON_SCALAR)


def _python_arithmetic(name: str, ufunc: np.ufunc, x: Any, y: Any) -> Any:
    kinds = {python_type(x), python_type(y)}
    if name in ("lshift", "rshift") and kinds == {int} and any(map(_changes_in_a_loop, (x, y))):
        return _shifted(name, x, y)
    is_float = float in kinds or name == "truediv" or (name == "pow" and _is_negative(y))
    is_bitwise = name in ("and", "or", "xor", "lshift", "rshift")
    is_huge = any(type(z) is int and abs(z) >= 2**63 for z in (x, y)) and not is_float
    if is_huge or name in ("lshift", "rshift", "matmul") or (is_bitwise and is_float):
        real = (z.concrete(name) if isinstance(z, Tracer) else z for z in (x, y))
        return getattr(operator, f"__{name}__")(*real)
    dtype = FLOAT if is_float else np.dtype(bool) if is_bitwise and kinds == {bool} else INDEX
    a, b = value_as(x, dtype), value_as(y, dtype)
    if name in _COMPARISONS and kinds == {int, float}:
        a, b = _untied(x, a, b) if python_type(x) is int else _untied(y, b, a)[::-1]
    if name in ("truediv", "floordiv", "mod", "pow"):
        refuse_inside_try("division" if name != "pow" else "exponentiation")
    if not is_float:
        if name in _OVERFLOWS:
            reach = exact_bounds(ufunc.__name__, bounds(a), bounds(b))
            if not (reach and reach.within(*ANY)):
                may_soar = (any if name == "mul" else all)(map(_may_soar, (a, b)))
                _fits(ew.invert(_OVERFLOWS[name](a, b)), may_soar)
        elif name in ("floordiv", "mod") and bounds(b).low <= 0:
            check(ew.not_equal(b, 0), ZeroDivisionError, "integer division or modulo by zero")
            if name == "floordiv":
                _fits(ew.bitwise_or(ew.not_equal(a, -(2**63)), ew.not_equal(b, -1)))
        elif name == "pow":
            size = ew.absolute(ew.power(ew.cast(a, FLOAT), ew.cast(b, FLOAT)))
            _fits(ew.less(size, 2.0**63), may_soar=_changes_in_a_loop(y) or _may_soar(a))
    return Tracer(RULES[ufunc](a, b), Kind.PYTHON_SCALAR)


def _is_for_the_sequence(name: str, number: Any, other: Any) -> bool:
    """Whether Python would repeat a sequence, or raise, where an array would broadcast."""
    if not isinstance(other, list | tuple | range):
        return False
    repeats = name == "mul" and not isinstance(other, range)
    return number.kind is Kind.PYTHON_SCALAR or (number.kind is Kind.NUMPY_SCALAR and repeats)


def _binary(name: str, ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    def apply(x: Any, y: Any) -> Any:
        if isinstance(x, Opaque) or isinstance(y, Opaque):
            return call_unlisted(getattr(operator, f"__{name}__"), (x, y), {})
        if name in ("eq", "ne") and y is None and x.presence and x.presence.is_none:
            current().give_up([x.presence.site], "a value that may be None is compared with ==")
        if name in ("eq", "ne") and x.kind is Kind.ARRAY and isinstance(y, str | None):
            return Tracer(full(x.extents, name == "ne", bool))
        if not (isinstance(x, _OPERANDS) and isinstance(y, _OPERANDS)):
            return NotImplemented
        if _is_for_the_sequence(name, x, y) or _is_for_the_sequence(name, y, x):
            return NotImplemented
        if is_python_number(x) and is_python_number(y):
            return _python_arithmetic(name, ufunc, x, y)
        result = dispatch(ufunc, (x, y), {})
        is_weak = {python_type(x), python_type(y)} <= {bool, int, float, complex}
        if is_weak and name not in ("add", "sub", "mul", "truediv", "pow", "eq", "ne"):
            return NotImplemented
        return Tracer(result.value, Kind.PYTHON_SCALAR) if is_weak else result

    return apply


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(y, x)


def _in_place(plain: Callable[[Any, Any], Any], ufunc: np.ufunc) -> Callable[[Tracer, Any], Any]:
    def apply(x: Tracer, y: Any) -> Any:
        if x.kind is not Kind.ARRAY:
            return plain(x, y)
        return dispatch(ufunc, (x, as_array(y) if isinstance(y, Opaque) else y), {"out": x})

    return apply


for _name, _ufunc in _ARITHMETIC.items():
    _plain = method(f"__{_name}__")(_binary(_name, _ufunc))
    method(f"__r{_name}__")(_reflected(_plain))
    method(f"__i{_name}__")(_in_place(_plain, _ufunc))
for _name, _ufunc in _COMPARISONS.items():
    method(f"__{_name}__")(_binary(_name, _ufunc))
_power = _binary("pow", np.power)


@method("__pow__")
def power(x: Tracer, y: Any, modulus: Any = None) -> Any:
    if modulus is not None:
        return call_back("pow with a modulus", pow, (x, y, modulus), {}, False, of_scalars=True)
    # NumPy's operator squares an array, which for booleans has another dtype than a power.
    is_square = x.kind is Kind.ARRAY and type(y) is int and y == 2
    return dispatch(np.square, (x,), {}) if is_square and x.dtype == bool else _power(x, y)


method("__divmod__")(lambda x, y: (x // y, x % y))
method("__rdivmod__")(lambda x, y: (y // x, y % x))


@method("__neg__")
def negative(x: Tracer) -> Any:
    return 0 - x if x.python_type in (int, bool) else _keeping_kind(np.negative, x)


@method("__pos__")
def positive(x: Tracer) -> Any:
    return 0 + x if x.python_type in (int, bool) else _keeping_kind(np.positive, x)


@method("__abs__")
def absolute(x: Tracer) -> Any:
    if x.python_type in (int, bool):
        x = 0 + x
        _fits(ew.not_equal(x.value, -(2**63)))
    return _keeping_kind(np.absolute, x)


@method("__invert__")
def invert(x: Tracer) -> Any:
    return -1 - x if x.python_type in (int, bool) else _keeping_kind(np.invert, x)


def _keeping_kind(ufunc: np.ufunc, x: Tracer) -> Any:
    result = dispatch(ufunc, (x,), {})
    return Tracer(result.value, x.kind) if x.kind is Kind.PYTHON_SCALAR else result


def only_element(x: Tracer) -> Value:
    """Return what `float(x)` and `int(x)` convert."""
    if x.ndim:
        # NumPy decides, since its versions differ on arrays with one element.
        float(np.zeros([min(int(n), 2) for n in x.shape]))
    return reshape(x.value, ())


@method("to_int")
def to_int(x: Tracer) -> Tracer:
    """Truncate to a Python int, raising where `int` does."""
    value = only_element(x)
    if x.python_type is complex:
        raise TypeError("a complex number cannot be converted to int")
    if value.is_float and value.dtype not in (np.float32, np.float64):
        value = ew.cast(value, FLOAT)
    if value.is_float:
        refuse_inside_try("conversion to int")
        check(ew.invert(ew.isnan(value)), ValueError, "cannot convert float NaN to integer")
        _fits(ew.less(ew.absolute(value), 2.0**63))
    elif value.dtype == np.uint64:
        _fits(ew.greater_equal(ew.cast(value, INDEX), 0))
    return Tracer(ew.cast(value, INDEX), Kind.PYTHON_SCALAR)


method("__floor__")(lambda x: to_int(np.floor(x)))
method("__ceil__")(lambda x: to_int(np.ceil(x)))
method("__trunc__")(to_int)
method("__contains__")(lambda x, item: bool(np.any(x == item)))
method("__copy__")(lambda x: Tracer(x.value, x.kind))
method("__deepcopy__")(lambda x, memo: Tracer(x.value, x.kind))


def _text(x: Tracer, render: Callable[[Any], str]) -> str:
    # Text made from an integer is often a key, as in f"w{k}", and then the real text is needed.
    if not x.ndim and x.dtype.kind in "biu" and current().is_constant(x.value):
        return render(x.concrete("formatting"))
    return text_token(x, render)


method("__format__")(lambda x, spec: _text(x, lambda real: format(real, spec)))
method("__str__")(lambda x: _text(x, str))
method("__repr__")(lambda x: _text(x, repr))
