"""A pandas Series of numbers: traced values, with labels that stay in pandas.

What is computed here follows pandas, and has a derivative. Anything else, such as aligning two
different indexes, is left to pandas in a callback, so it is right but cannot be differentiated.
"""

from __future__ import annotations

import dataclasses
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.dispatch import call_unlisted, dispatch
from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS, read_attribute
from fastad.capture.mirrors import StandIn
from fastad.capture.opaque import Opaque
from fastad.capture.table import method, name_of, replacement_for
from fastad.capture.templates import text_token
from fastad.capture.trace import active, current
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.errors import unsupported
from fastad.ir import BOOL, FLOAT, INDEX
from fastad.library.operands import as_array, is_numeric, same_extent, value_as
from fastad.library.series_labels import Labels, rebuild, shared

_ARITHMETIC = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power},
}
_LOGICAL = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_COMPARISONS = {
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
}
_OPERATORS: dict[str, np.ufunc] = {**_ARITHMETIC, **_LOGICAL, **_COMPARISONS}
# pandas skips NaN in these. NumPy's functions of the same names call them.
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{"sum": np.nansum, "prod": np.nanprod, "mean": np.nanmean, "var": np.nanvar},
    **{"std": np.nanstd, "min": np.nanmin, "max": np.nanmax},
}
_MAPS: dict[str, Callable[[Any], Any]] = {
    **{"abs": np.abs, "copy": np.copy, "isna": np.isnan},
    "notna": lambda x: ~np.isnan(x),
}
# NumPy's functions that begin by converting a Series to an array.
SEE_ONLY_VALUES = frozenset(
    getattr(np, name)
    for name in """allclose append array array_equal asarray ascontiguousarray atleast_1d atleast_2d
    average broadcast_to column_stack concatenate copy count_nonzero diag diff dot einsum
    expand_dims full_like hstack inner isclose meshgrid nan_to_num nanmax nanmean nanmin nanstd
    nansum nanvar ndim ones_like outer polyval ptp ravel select shape sinc size stack tensordot tile
    vdot vstack where zeros_like""".split()  # noqa: SIM905
)


@dataclasses.dataclass(eq=False, repr=False, init=False)
class Series:
    """Being a dataclass makes this a tree with one leaf, which every transform accepts.

    A transform may give that leaf other axes, as a Jacobian has. It is then just an array.
    """

    values: Tracer
    __array_priority__ = 30_000

    def __init__(self, values: Tracer, labels: Labels, is_outside: bool = False) -> None:
        vars(self).update(values=values, labels=labels, is_outside=is_outside)

    @property
    def packed(self) -> Tracer:
        return as_array(self.values)

    def _fastad_export(self) -> tuple:
        return rebuild, self.values, *self.labels

    def _with(self, values: Any) -> Series:
        return Series(values, self.labels)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not _has_labels(self) or name in ("shape", "size", "ndim", "dtype"):
            return getattr(self.values, name)
        if name in ("iloc", "iat", "loc", "at"):
            return _Indexer(self, name)
        if not callable(getattr(sys.modules["pandas"].Series, name, None)):
            return _in_pandas(f"Series.{name}", getattr, self, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            if name in ("update", "pop") or kwargs.get("inplace"):
                _refuse_write()
            result = _traced_method(self, name, args, kwargs)
            if result is NotImplemented:
                return _in_pandas(f"Series.{name}", _call_method, self, name, args, kwargs)
            return result

        return call

    def __getitem__(self, key: Any) -> Any:
        key = _adopted(key)
        mask = key.values if isinstance(key, Series) and _common_labels([self, key]) else key
        is_mask = isinstance(mask, Tracer) and mask.dtype == BOOL and mask.ndim == 1
        if is_mask or (isinstance(key, slice) and _is_positional(key)):
            kept = Tracer(mask.value) if is_mask else key
            labels = Labels(self.labels.sources, (*self.labels.selections, kept))
            return Series(self.values[kept].copy(), labels)
        return _in_pandas("indexing a Series by label", operator.getitem, self, key)

    def __iter__(self) -> Iterator[Tracer]:
        return map(_as_python_number, self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self) -> bool:
        if _has_labels(self):
            raise ValueError("The truth value of a Series is ambiguous. Use a.any() or a.all().")
        return bool(self.values)

    def __contains__(self, label: Any) -> bool:
        return _in_pandas("looking up a label", operator.contains, self, label)

    def __format__(self, spec: str) -> str:
        return text_token(self._with(self.values.copy()), lambda real: format(real, spec))

    def __str__(self) -> str:
        return format(self)

    __repr__ = __str__

    def __array_ufunc__(self, ufunc: np.ufunc, name: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if name == "__call__" else getattr(ufunc, name)
        return dispatch_with_series(function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch_with_series(function, args, kwargs)


def _refuse_write(*args: Any) -> None:
    raise unsupported(
        "a Series cannot be changed in place while tracing",
        "Make a new one, as in `s = s + 1`, or write to `s.to_numpy().copy()`.",
    )


def _is_positional(key: slice) -> bool:
    return all(type(end) is int or end is None for end in (key.start, key.stop, key.step))


class _Indexer:
    def __init__(self, series: Series, name: str) -> None:
        self.series, self.name = series, name

    def __getitem__(self, key: Any) -> Any:
        series, by_position = self.series, self.name in ("iloc", "iat")
        kind = key.python_type if isinstance(key, Tracer) else type(key)
        if by_position and issubclass(kind, int | np.integer) and kind is not bool:
            return series.values[key]
        if self.name == "iloc" and kind is slice and _is_positional(key):
            return series[key]
        if self.name == "loc" and kind is Series and key.dtype == BOOL:
            return series[key]
        return _in_pandas(f"Series.{self.name}", _index, series, self.name, key)

    __setitem__ = _refuse_write


def _index(series: Any, name: str, key: Any) -> Any:
    return getattr(series, name)[key]


def _call_method(series: Any, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    return getattr(series, name)(*args, **kwargs)


def _is_numeric_series(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or type(value) is not pandas.Series:
        return False
    return isinstance(value.dtype, np.dtype) and is_supported(value.dtype)


def _in_pandas(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _adopted(call_back(name, function, args, kwargs, remembers=False))


def _adopted(x: Any) -> Any:
    """Return a Series that a callback made as a traced one."""
    if not (isinstance(x, Opaque) and _is_numeric_series(x.fastad_example)):
        return x
    return Series(call_back("Series.values", _to_numpy, (x,), {}, False), Labels((x,)))


def _to_numpy(series: Any) -> np.ndarray:
    return series.to_numpy()


def _has_labels(x: Any) -> bool:
    return isinstance(x, Series) and isinstance(x.values, Tracer) and x.values.ndim == 1


def _values(x: Any) -> Any:
    return _values(x.values) if isinstance(x, Series) else x


def _as_python_number(x: Any) -> Tracer:
    dtype = {"f": FLOAT, "b": BOOL}.get(as_array(x).dtype.kind, INDEX)
    return Tracer(value_as(x, dtype), Kind.PYTHON_SCALAR)


def _common_labels(operands: list[Any]) -> Labels | None:
    return shared(*(x.labels for x in operands if isinstance(x, Series)))


def _differs_from_numpy(ufunc: Any, arrays: list[Any]) -> bool:
    """Whether pandas has rules of its own for these operands of an operator."""
    kinds = {as_array(x).dtype.kind for x in arrays}
    if ufunc in _LOGICAL.values():
        return kinds != {"b"}
    # pandas gives inf or NaN for an integer divided by zero, and so may change the dtype.
    whole_division = ufunc in (np.floor_divide, np.remainder, np.divmod) and "f" not in kinds
    return whole_division or (ufunc in _ARITHMETIC.values() and kinds == {"b"})


def _elementwise(ufunc: Any, operands: list[Any], original: Any) -> Any:
    """Apply a ufunc. `original` is what pandas runs if it cannot be traced."""
    operands = list(map(_adopted, operands))
    arrays = list(map(_values, operands))
    if not any(map(_has_labels, operands)):
        return dispatch(ufunc, arrays, {})
    operands = [x if _has_labels(x) else _values(x) for x in operands]
    size = next(x for x in operands if _has_labels(x)).values.extents[0]
    name = f"{ufunc.__name__} of a Series"
    if (labels := _common_labels(operands)) is None:
        name = "aligning Series with different indexes"
    elif is_numeric(*arrays) and not _differs_from_numpy(ufunc, arrays):
        shapes = [as_array(x).extents for x in arrays]
        if all(not shape or (len(shape) == 1 and same_extent(shape[0], size)) for shape in shapes):
            if ufunc in _OPERATORS.values():
                # In pandas' operators, a NumPy scalar gives way as a Python one does.
                arrays = [
                    x if s else _as_python_number(x) for x, s in zip(arrays, shapes, strict=True)
                ]
            result = dispatch(ufunc, arrays, {})
            if isinstance(result, Tracer):
                return Series(result, labels)
    return _in_pandas(name, original, *operands)


def _matmul(a: Any, b: Any) -> Any:
    operands = [_adopted(a), _adopted(b)]
    arrays = list(map(_values, operands))
    if is_numeric(*arrays) and _common_labels(operands):
        return dispatch(np.matmul, arrays, {})
    return _in_pandas("aligning Series with different indexes", operator.matmul, *operands)


def _traced_method(series: Series, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    x = series.values
    if name == "to_numpy" and len(args) < 2 and kwargs.keys() <= {"dtype", "copy"}:
        convert = np.array if kwargs.get("copy") else np.asarray
        return dispatch(convert, (x, args[0] if args else kwargs.get("dtype")), {})
    if name == "astype" and len(args) == 1 and not kwargs and args[0] in (float, np.float32, FLOAT):
        return series._with(x.astype(args[0]))
    if name == "dot" and len(args) == 1 and not kwargs:
        return _matmul(series, args[0])
    if name == "pow" and len(args) == 1 and not kwargs:
        return operator.pow(series, args[0])
    if name == "clip" and len(args) + len(kwargs) <= 2 and kwargs.keys() <= {"lower", "upper"}:
        bounds = dict(zip(("lower", "upper"), args, strict=False)) | kwargs
        return _clip(series, bounds.get("lower"), bounds.get("upper"))
    if args:
        return NotImplemented
    defaults = {"ddof": 1} if name in ("var", "std") else {}
    if name in _REDUCTIONS and kwargs.keys() <= defaults.keys():
        return _REDUCTIONS[name](x, **defaults | kwargs)
    if not kwargs and name in ("any", "all") and x.dtype == BOOL:
        return getattr(np, name)(x)
    if not kwargs and name in _MAPS:
        return series._with(_MAPS[name](x))
    return NotImplemented


def _clip(series: Series, lower: Any, upper: Any) -> Any:
    # pandas treats a NaN bound as none, swaps crossed bounds and may widen the dtype.
    bounds = [bound for bound in (lower, upper) if bound is not None]
    are_plain = all(type(bound) in (int, float) and bound == bound for bound in bounds)
    if not are_plain or bounds != sorted(bounds) or series.dtype != FLOAT:
        return NotImplemented
    return series._with(np.clip(series.values, lower, upper))


@method("dispatch")
def dispatch_with_series(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Route a library call. NumPy hands some calls to a Series, and converts it for others."""
    given = (*args, *kwargs.values())
    if active.trace is None or not any(isinstance(x, Series) for x in given):
        return dispatch(function, args, kwargs)
    module = getattr(function, "__module__", "")
    if module == "builtins" and any(map(_has_labels, given)):
        return dispatch(function, args, kwargs)
    name, is_first = getattr(function, "__name__", ""), bool(args) and _has_labels(args[0])
    is_index = not is_first and (
        function in (np.take, np.take_along_axis, np.repeat)
        or (name == "at" and isinstance(getattr(function, "__self__", None), np.ufunc))
    )
    converts = function in SEE_ONLY_VALUES or module == "math" or is_index
    if converts or not any(map(_has_labels, given)):
        return dispatch(
            function, tuple(map(_values, args)), {k: _values(v) for k, v in kwargs.items()}
        )
    if function is np.matmul and len(args) == 2 and not kwargs:
        return _matmul(*args)
    if isinstance(function, np.ufunc) and len(args) == function.nin and not kwargs:
        return _elementwise(function, list(args), StandIn(function, vars))

    if replacement_for(function) is None:
        return _adopted(call_unlisted(function, args, kwargs))
    if is_first and name in (*_REDUCTIONS, "any", "all", "clip") and function is getattr(np, name):
        options = {"ddof": 0} | kwargs if name in ("var", "std") else kwargs
        result = _traced_method(args[0], name, tuple(args[1:]), options)
        if result is not NotImplemented:
            return result
    return _in_pandas(f"{name_of(function)} of a Series", StandIn(function, vars), *args, **kwargs)


def _install(name: str, apply: Callable[[Any, Any], Any]) -> None:
    def in_place(series: Series, other: Any) -> Series:
        result = apply(series, other)
        keeps_labels = isinstance(result, Series) and _common_labels([series, result])
        if series.is_outside or not keeps_labels:
            _refuse_write()
        vars(series)["values"] = result.values
        return series

    setattr(Series, f"__{name}__", lambda series, other: apply(series, other))
    if name not in _COMPARISONS:
        setattr(Series, f"__r{name}__", lambda series, other: apply(other, series))
        setattr(Series, f"__i{name}__", in_place)


def _operator(name: str, ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: _elementwise(ufunc, list(operands), getattr(operator, f"__{name}__"))


for _name, _ufunc in _OPERATORS.items():
    _install(_name, _operator(_name, _ufunc))
_install("matmul", _matmul)
for _name, _ufunc in {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.abs,
    "invert": np.invert,
}.items():
    setattr(Series, f"__{_name}__", _operator(_name, _ufunc))
for _name in ("__setitem__", "__delitem__", "__setattr__"):
    setattr(Series, _name, _refuse_write)


def _lift_series(value: Any, path: Path) -> Any:
    if not _is_numeric_series(value):
        return NotImplemented
    trace = current()
    trace.guards.require(f"{path}.dtype == {trace.guards.constant(value.dtype)}")
    source = Opaque(trace.new_slot(value, path), path=path)
    return Series(read_attribute(value, path, "values"), Labels((source,)), is_outside=True)


LIFTERS.append(_lift_series)
