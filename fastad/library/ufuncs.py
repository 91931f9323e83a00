"""Calling a ufunc: type resolution, broadcasting, and the `out`, `where` and `dtype` options."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastad.capture.dispatch import as_traced, is_plain
from fastad.capture.mirrors import original_of
from fastad.capture.table import replaces
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.errors import unsupported
from fastad.ir import BOOL, FLOAT, INDEX, Value, bind
from fastad.ir.types import is_half
from fastad.library.layout import as_order, fresh, of_unknown_layout
from fastad.library.operands import (
    as_array,
    as_dtype,
    broadcast_shapes,
    deliver,
    expand,
    promotion_type,
    value_as,
)
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import check
from fastad.primitives.pointwise import TABLE

Rule = TypeVar("Rule", bound=Callable[..., Any])

# Each ufunc as a function of values that are already broadcast, and cast to its loop's dtypes.
RULES: dict[np.ufunc, Callable[..., Any]] = {}
COMPLEX_RULES: dict[np.ufunc, Callable[..., Any]] = {}
SINGLE = np.dtype(np.float32)


def implements(*ufuncs: np.ufunc) -> Callable[[Rule], Rule]:
    """Declare a ufunc by its rule, and get all of its options for free."""

    def register(rule: Rule) -> Rule:
        for ufunc in ufuncs:
            RULES[ufunc] = rule
            replaces(ufunc)(_replacement(ufunc))
        return rule

    return register


def _replacement(ufunc: np.ufunc) -> Callable[..., Any]:
    def call(
        *args: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: Any = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Any:
        if not ufunc.nin <= len(args) <= ufunc.nargs:
            raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} inputs, but got {len(args)}")
        out = args[ufunc.nin :] or out
        outs = out if isinstance(out, tuple) else (out,) * ufunc.nout
        inputs, layout = args[: ufunc.nin], as_order(order, "K")
        if out is ...:
            raise unsupported("out=... cannot be traced", "Wrap the result in np.asarray instead.")
        if len(outs) != ufunc.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        result = apply(ufunc, inputs, outs, where, original_of(dtype), casting)
        if layout != "K" and out is None and isinstance(result, Tracer) and result.ndim > 1:
            # A view, since the layout that a fresh result would inherit does not apply.
            is_known = layout in "CF"
            return (fresh(result.value, layout) if is_known else of_unknown_layout(result.value))[
                ...
            ]
        return result

    return call


def apply(
    ufunc: np.ufunc,
    inputs: tuple,
    outs: tuple = (None,),
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if where is True and all(out is None for out in outs) and is_plain(inputs):
        with np.errstate(all="ignore"):
            return as_traced(ufunc(*inputs, dtype=dtype, casting=casting))
    if any(isinstance(x, str | type(None)) for x in inputs):
        return NotImplemented
    inputs = tuple(x if type(x) in (int, float) else as_array(x) for x in inputs)
    given = (*map(promotion_type, inputs), *(getattr(out, "dtype", None) for out in outs))
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (as_dtype(dtype),) * ufunc.nout
    dtypes = list(ufunc.resolve_dtypes(given, **options))
    if getattr(TABLE.get(ufunc.__name__), "predicate", False) and int in given[: ufunc.nin]:
        # A Python int need not fit the other operand's dtype to be compared with it.
        dtypes = [INDEX if d.kind in "Oiu" and d != np.uint64 else d for d in dtypes]
        if dtypes[0].kind in "iu" and not all(_surely_fits(x, dtypes[0]) for x in inputs):
            return NotImplemented
    if not all(map(is_supported, dtypes)) or len(set(dtypes[: ufunc.nin])) > 1:
        return NotImplemented

    rule = (COMPLEX_RULES if dtypes[0].kind == "c" else RULES).get(ufunc)
    if rule is None or (ufunc is np.nextafter and is_half(dtypes[0])):
        return NotImplemented

    values = [value_as(x, d) for x, d in zip(inputs, dtypes, strict=False)]
    values = [ew.cast(x, SINGLE) if is_half(x.dtype) else x for x in values]
    mask = None if where is True else as_array(where).value
    if mask is not None and not (isinstance(where, Tracer) and where.kind is Kind.ARRAY):
        mask = ew.cast(mask, BOOL)
    shapes = [x.shape for x in values] + [out.extents for out in outs if isinstance(out, Tracer)]
    shape = broadcast_shapes(*shapes, () if mask is None else mask.shape)
    results = rule(*(expand(value, shape) for value in values))
    delivered = []
    results = results if ufunc.nout > 1 else [results]
    for result, out, dtype in zip(results, outs, dtypes[ufunc.nin :], strict=True):
        result = ew.cast(result, dtype) if is_half(dtype) else result
        if mask is not None:
            result = _masked(expand(mask, shape), result, out)
        delivered.append(deliver(Tracer(result), out, "unsafe"))
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def _surely_fits(x: Any, dtype: np.dtype) -> bool:
    if type(x) is int:
        return np.iinfo(dtype).min <= x <= np.iinfo(dtype).max
    return dtype == INDEX or promotion_type(x) is not int


def _masked(mask: Value, result: Value, out: Any) -> Value:
    if mask.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {mask.dtype!r} to dtype('bool')")
    if not isinstance(out, Tracer):
        # NumPy leaves the other elements undefined. Here they are zero, as those of np.empty are.
        return ew.where(mask, result, 0)
    return ew.where(mask, ew.cast(result, out.dtype), expand(out.value, mask.shape))


for _primitive in TABLE.values():
    if isinstance(_primitive.evaluate, np.ufunc):
        implements(_primitive.evaluate)(_primitive)


@implements(np.power, np.float_power)
def _power(base: Value, exponent: Value) -> Value:
    if exponent.dtype.kind == "i":
        message = "Integers to negative integer powers are not allowed."
        check(ew.greater_equal(exponent, 0), ValueError, message)
    return ew.power(base, exponent)


def _unless_whole(primitive: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: primitive(x) if x.is_float else x


for _ufunc in (np.floor, np.ceil, np.trunc):
    implements(_ufunc)(_unless_whole(TABLE[_ufunc.__name__]))

implements(np.positive, np.conjugate)(lambda x: x)
implements(np.fabs)(ew.absolute)
implements(np.logical_not)(lambda x: ew.invert(ew.cast(x, BOOL)))
implements(np.logical_and)(lambda x, y: ew.bitwise_and(ew.cast(x, BOOL), ew.cast(y, BOOL)))
implements(np.logical_or)(lambda x, y: ew.bitwise_or(ew.cast(x, BOOL), ew.cast(y, BOOL)))
implements(np.logical_xor)(lambda x, y: ew.bitwise_xor(ew.cast(x, BOOL), ew.cast(y, BOOL)))
implements(np.divmod)(lambda x, y: (ew.floor_divide(x, y), ew.remainder(x, y)))
implements(np.deg2rad, np.radians)(lambda x: ew.multiply(x, math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: ew.multiply(x, 180 / math.pi))


@implements(np.reciprocal)
def _reciprocal(x: Value) -> Value:
    # NumPy takes an integer through a float and truncates the result.
    return ew.divide(1, x) if x.is_float else ew.cast(ew.divide(1, ew.cast(x, FLOAT)), x.dtype)


@implements(np.heaviside)
def _heaviside(x: Value, at_zero: Value) -> Value:
    return ew.where(ew.equal(x, 0), at_zero, ew.maximum(ew.sign(x), 0))


@implements(np.modf)
def _modf(x: Value) -> tuple[Value, Value]:
    whole = ew.trunc(x)
    fraction = ew.where(ew.isinf(x), 0, ew.subtract(x, whole))
    # The product only sets the sign of a zero. Unlike copysign, it keeps the slope there.
    sign = ew.copysign(1, x)
    return ew.multiply(ew.add(ew.multiply(fraction, sign), 0), sign), whole


@implements(np.logaddexp2)
def _logaddexp2(x: Value, y: Value) -> Value:
    larger = bind(STOP_GRADIENT, ew.maximum(x, y))
    shift = ew.where(ew.isfinite(larger), larger, 0)
    natural = (ew.multiply(ew.subtract(z, shift), math.log(2)) for z in (x, y))
    return ew.add(shift, ew.multiply(ew.logaddexp(*natural), math.log2(math.e)))
