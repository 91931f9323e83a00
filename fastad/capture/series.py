"""pandas Series of numbers, as a traced array with labels.

Arithmetic, selection and the common reductions are traced, with pandas' meaning: labels must
match, sums skip NaN, and `std` divides by n - 1. All else goes to `library/pandas_objects`.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.mirrors import StandIn, outside_write
from fastad.capture.opaque import Opaque
from fastad.capture.table import METHODS, load_deferred, method
from fastad.capture.templates import has_token, text_token
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, is_supported, unlabelled
from fastad.errors import unsupported
from fastad.primitives.effects import check


def _pandas(name: str) -> Any:
    return getattr(sys.modules.get("pandas"), name, None)


@dataclass(eq=False)
class _Labels:
    """An index, and the masks and slices that have since selected from it."""

    index: Opaque
    keys: tuple[Any, ...] = ()

    def _fastad_export(self) -> tuple:
        return _selected, self.index, self.keys

    def matches(self, other: _Labels) -> bool:
        if len(self.keys) != len(other.keys) or not all(map(_same_key, self.keys, other.keys)):
            return _call("equals", self, other)
        if self.index is other.index:
            return True
        paths = self.index.fastad_path, other.index.fastad_path
        if None in paths:
            return _call("equals", self, other)
        equal = self.index.fastad_example.equals(other.index.fastad_example)
        current().guards.require(f"{paths[0]}.equals({paths[1]}) == {equal}")
        return equal

    def position(self, label: Any) -> Any:
        """Return where a label is, or None unless it is there exactly once."""
        is_moving = isinstance(label, Tracer) and current().loops_behind(label.value)
        if is_moving and not self.keys and (place := self._counted(label)) is not None:
            return place
        if self.keys or (path := self.index.fastad_path) is None or isinstance(label, Tracer):
            return call_back(
                "finding a label", _position, (self, label), {}, False, pure=True, of_scalars=True
            )
        found, guards = _position(self.index.fastad_example, label), current().guards
        guards.require(f"{guards.constant(_position)}({path}, {label!r}) == {found}")
        return found

    def _counted(self, label: Tracer) -> Tracer | None:
        """Return where a traced label is, if the labels count up by one."""
        path, guards = self.index.fastad_path, current().guards
        if path is None or (labels := _as_range(self.index.fastad_example)) is None:
            return None
        guards.require(f"{guards.constant(_as_range)}({path}) == {guards.constant(labels)}")
        is_there = (label >= labels.start) & (label < labels.stop)
        check(is_there.value, KeyError, "{}", label.value)
        return label - labels.start


def _as_range(index: Any) -> range | None:
    if index.dtype != np.int64 or not len(index):
        return None
    labels = range(index[0], index[0] + len(index))
    return labels if index.equals(_pandas("RangeIndex")(labels)) else None


def _same_key(a: Any, b: Any) -> bool:
    if isinstance(a, Tracer) or isinstance(b, Tracer):
        return type(a) is type(b) and a.value is b.value
    return a == b


def _selected(index: Any, keys: tuple) -> Any:
    for key in keys:
        index = index[key]
    return index


def _position(index: Any, label: Any) -> int | None:
    found = index.get_loc(label) if index.nlevels == 1 and label in index else None
    return int(found) if isinstance(found, int | np.integer) else None


def _is_label(key: Any) -> bool:
    if isinstance(key, Tracer):
        return key.kind is not Kind.ARRAY and key.dtype.kind in "iu"
    return type(key) is int or (type(key) is str and not has_token(key))


def _call_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _call(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    return call_back(f"pandas.Series.{name}", _call_method, (name, owner, *args), kwargs, False)


def refuse_write() -> NoReturn:
    raise unsupported(
        "this change to a pandas Series or DataFrame cannot be made in place while tracing",
        "Make a new one, with where, assign or the method's own result, or work on an array.",
    )


def copies_on_write() -> bool:
    """Before pandas 3, a write to one object may reach the others that were cut from it."""
    return int(_pandas("__version__").partition(".")[0]) >= 3


def before_change(series: Series, by_operator: bool = False) -> None:
    trace = current()
    if id(series) in trace.origins or series.scope is None:
        raise outside_write("a pandas Series that it did not make")
    if not (by_operator or copies_on_write()):
        refuse_write()
    if series.scope is not trace.scope and trace.sites:
        trace.give_up(trace.sites, "it changes a pandas Series")


def made_here(result: Any) -> Any:
    """Mark the Series in a callback's result as fresh, and so free to change."""
    if isinstance(result, Series):
        result.scope = current().scope
    elif isinstance(result, tuple | list):
        for item in result:
            made_here(item)
    return result


def labels_of(table: Opaque) -> _Labels:
    return _Labels(table.index)


def _real_series(values: np.ndarray, index: Any, name: Any) -> Any:
    return _pandas("Series")(values, index, name=name)


class Series:
    __slots__ = ("fastad_values", "labels", "name", "scope")
    __array_priority__ = 20_000

    def __init__(self, values: Tracer, labels: _Labels, name: Any) -> None:
        self.fastad_values, self.labels, self.name = values, labels, name
        # Where it was made, or None if it may belong to an outside object.
        self.scope: Any = current().scope

    def become(self, other: Series) -> None:
        self.fastad_values, self.labels, self.name = other.fastad_values, other.labels, other.name

    @property
    def index(self) -> Any:
        if not self.labels.keys:
            return self.labels.index
        return call_back(
            "pandas.Series.index", _selected, self.labels._fastad_export()[1:], {}, False
        )

    @index.setter
    def index(self, labels: Any) -> None:
        METHODS["pandas_change"](self, "index", setattr, "index", labels)

    def with_values(self, values: Tracer) -> Series:
        return Series(values, self.labels, self.name)

    def standing_in(self, values: Tracer) -> Series:
        """Return what a transform passes for this argument. A change could not reach the caller."""
        series = self.with_values(values)
        series.scope = None
        return series

    def map_traced(self, function: Callable[[Any], Any]) -> Series:
        """Return a Series with `function` applied to its values and to what gives its labels."""
        values, index, keys = function((self.fastad_values, self.labels.index, self.labels.keys))
        return Series(values, _Labels(index, keys), self.name)

    def _fastad_export(self) -> tuple:
        return _real_series, self.fastad_values, self.labels, self.name

    # This makes `isinstance(s, pd.Series)` hold.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _pandas("Series")

    def __getattr__(self, name: str) -> Any:
        values = self.fastad_values
        if name in ("values", "packed"):
            return values
        if name in ("shape", "size", "ndim", "dtype"):
            return getattr(values, name)
        if name in ("iloc", "iat"):
            return _ByPosition(self, name)
        if name in ("loc", "at"):
            return _ByLabel(self, name)
        if name == "T":
            return self
        if name.startswith(("_", "fastad_")):
            raise AttributeError(f"'Series' object has no attribute {name!r}")
        member = getattr(_pandas("Series"), name, None)
        if member is None and (position := self.labels.position(name)) is not None:
            return values[position]
        if not callable(member) or isinstance(member, type):
            return call_back(f"pandas.Series.{name}", getattr, (self, name), {}, False)

        def call(*args: Any, **kwargs: Any) -> Any:
            result = _method(self, name, args, kwargs)
            if result is NotImplemented:
                return METHODS["pandas_method"](self, name, args, kwargs)
            return result

        return call

    def __getitem__(self, key: Any) -> Any:
        part = self.iloc[key] if _is_whole_slice(key) else self.loc.select(key)
        return METHODS["pandas_select"](self, None, key) if part is None else part

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["pandas_assign"](self, None, key, value)

    def __delitem__(self, key: Any) -> None:
        METHODS["pandas_change"](self, "__delitem__", operator.delitem, key)

    def __len__(self) -> int:
        return len(self.fastad_values)

    def __iter__(self) -> Iterator[Tracer]:
        return (Tracer(x.value, Kind.PYTHON_SCALAR) for x in self.fastad_values)

    def __bool__(self) -> bool:
        return _call("__bool__", self)

    def __contains__(self, label: Any) -> bool:
        return _call("__contains__", self, label)

    def __format__(self, spec: str) -> str:
        return text_token(self, lambda real: format(real, spec))

    def __str__(self) -> str:
        return text_token(self, str)

    def __repr__(self) -> str:
        return text_token(self, repr)

    def __array_ufunc__(self, ufunc: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if name == "__call__" else getattr(ufunc, name)
        return METHODS["dispatch"](function, args, kwargs)

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)


class _Indexer:
    def __init__(self, series: Series, name: str) -> None:
        self.series, self.name = series, name

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["pandas_assign"](self.series, self.name, key, value)


class _ByPosition(_Indexer):
    def __getitem__(self, key: Any) -> Any:
        series, key = self.series, unlabelled(key)
        if isinstance(key, Opaque):
            return METHODS["pandas_select"](series, self.name, key)
        part = series.fastad_values[key]
        if not part.ndim:
            return part
        key = Tracer(key.value) if isinstance(key, Tracer) else key
        return Series(part, _Labels(series.labels.index, (*series.labels.keys, key)), series.name)


class _ByLabel(_Indexer):
    def select(self, key: Any) -> Any:
        """Return what a mask or a single label selects, or None if pandas must decide."""
        series = self.series
        if isinstance(key, Series) and _is_mask(key) and series.labels.matches(key.labels):
            key = key.fastad_values
        if isinstance(key, Tracer) and _is_mask(key):
            return series.iloc[key]
        if _is_label(key) and (position := series.labels.position(key)) is not None:
            return series.fastad_values[position]
        return None

    def __getitem__(self, key: Any) -> Any:
        if (part := self.select(key)) is not None:
            return part
        return METHODS["pandas_select"](self.series, self.name, key)


def _is_mask(x: Any) -> bool:
    return x.ndim == 1 and x.dtype == np.bool_


def _is_whole_slice(key: Any) -> bool:
    bounds = (key.start, key.stop, key.step) if isinstance(key, slice) else ("",)
    return all(x is None or type(x) is int for x in bounds)


def _elementwise(function: Callable[..., Any], operands: Any) -> Any:
    """Apply a function to the values, or decline if pandas would first align them."""
    first, *others = (x for x in operands if isinstance(x, Series))
    if any(isinstance(x, Opaque) or getattr(x, "ndim", 0) > 1 for x in operands):
        return NotImplemented
    if not all(first.labels.matches(other.labels) for other in others):
        return NotImplemented
    if any(isinstance(x, Tracer) and x.ndim and x.size == 1 != len(first) for x in operands):
        return NotImplemented
    name = first.name if all(other.name == first.name for other in others) else None
    result = function(*unlabelled(tuple(operands)))
    if isinstance(result, tuple):
        return tuple(Series(part, first.labels, name) for part in result)
    return Series(result, first.labels, name) if isinstance(result, Tracer) else NotImplemented


def _product(a: Any, b: Any) -> Any:
    both = isinstance(a, Series) and isinstance(b, Series)
    if isinstance(a, Opaque) or isinstance(b, Opaque) or (both and not a.labels.matches(b.labels)):
        return METHODS["pandas_product"](a, b)
    return unlabelled(a) @ unlabelled(b)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = divmod if name == "divmod" else getattr(operator, f"__{name}__")

    def apply(self: Series, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        # pandas has rules of its own for dividing integers by zero, and for negating a mask.
        differs = name in ("floordiv", "mod", "divmod", "neg") and self.dtype.kind != "f"
        # In pandas' operators, a NumPy scalar gives way as a Python one does.
        weak = [_as_python_float(x) for x in operands]
        result = NotImplemented if differs else _elementwise(function, weak)
        if result is NotImplemented:
            return METHODS["pandas_arithmetic"](function, operands)
        return result

    return apply


def _as_python_float(x: Any) -> Any:
    kind = x.python_type if isinstance(x, Tracer) else type(x)
    return METHODS["dispatch"](float, (x,), {}) if issubclass(kind, np.floating) else x


def _in_place(plain: Callable[..., Any]) -> Callable[..., Any]:
    def apply(self: Series, other: Any) -> Series:
        before_change(self, by_operator=True)
        result = plain(self, other)
        if not isinstance(result, Series):
            refuse_write()
        if not self.labels.matches(result.labels):
            result = result.reindex_like(self)
        self.fastad_values = result.fastad_values
        return self

    return apply


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Series, f"__{_name}__", _operator(_name))
    setattr(Series, f"__r{_name}__", _operator(_name, reflected=True))
    setattr(Series, f"__i{_name}__", _in_place(_operator(_name)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    setattr(Series, f"__{_name}__", _operator(_name))
for _name in ("divmod", "rdivmod"):
    setattr(Series, f"__{_name}__", _operator("divmod", reflected=_name == "rdivmod"))


def _method(series: Series, name: str, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Trace a method, or decline."""
    x: Any = series.fastad_values
    options = {k: v for k, v in kwargs.items() if not (k == "axis" and v in (0, None))}
    if name in ("sum", "mean", "max", "min", "std", "var") and not args:
        skips = options.pop("skipna", True) and x.dtype.kind == "f"
        spread = {"ddof": options.pop("ddof", 1)} if name in ("std", "var") else {}
        if skips and name in ("max", "min") and not options:
            # An empty selection gives NaN, where NumPy raises.
            return getattr(np, f"nan{name}")(x, initial=np.nan)
        if not options:
            return getattr(np, f"nan{name}" if skips else name)(x, **spread)
    elif name == "to_numpy" and options.keys() <= {"dtype", "copy"} and len(args) < 2:
        convert = np.array if options.pop("copy", False) else np.asarray
        return METHODS["dispatch"](convert, (x, *args), options)
    elif name == "clip" and options.keys() <= {"lower", "upper"} and x.dtype == np.float64:
        return _clip(series, *args, **options)
    elif options:
        pass
    elif name in _NAMED_OPERATORS and len(args) == 1:
        return getattr(series, f"__{_NAMED_OPERATORS[name]}__")(*args)
    elif name in ("shift", "diff") and x.dtype.kind == "f" and all(type(k) is int for k in args):
        return series.with_values(_shifted(x, *args) if name == "shift" else x - _shifted(x, *args))
    elif name == "dropna" and not args:
        return series[~np.isnan(x)]
    elif name == "fillna" and len(args) == 1 and type(args[0]) is float and x.dtype.kind == "f":
        filled: Any = np.where(np.isnan(x), args[0], x)
        return series.with_values(filled)
    elif name == "dot" and len(args) == 1:
        return _product(series, *args)
    elif name == "astype" and len(args) == 1 and isinstance(args[0], StandIn | np.dtype):
        return series.with_values(x.astype(*args))
    elif name in ("abs", "copy") and not args:
        return series.with_values(abs(x) if name == "abs" else x.copy())
    elif name == "prod" and not args:
        return np.prod(np.where(np.isnan(x), 1, x))
    elif name == "cumsum" and not args:
        totals: Any = np.where(np.isnan(x), x, np.cumsum(np.where(np.isnan(x), 0, x)))
        return series.with_values(totals)
    return NotImplemented


_NAMED_OPERATORS = {name: name for name in ("add", "sub", "mul", "truediv", "pow")}
_NAMED_OPERATORS |= {"subtract": "sub", "multiply": "mul", "div": "truediv", "divide": "truediv"}


def _shifted(x: Any, periods: int = 1) -> Any:
    source = METHODS["dispatch"](np.arange, (x.size,), {}) - periods
    return np.where((source >= 0) & (source < x.size), np.roll(x, periods), np.nan)


def _clip(series: Series, lower: Any = None, upper: Any = None) -> Any:
    def is_number(bound: Any) -> bool:
        kind = bound.python_type if isinstance(bound, Tracer) else type(bound)
        return bound is None or kind in (int, float, np.float64)

    def limit(bound: Any, absent: float) -> Any:
        if isinstance(bound, Tracer):
            return np.where(np.isnan(bound), absent, bound)
        return absent if bound is None or bound != bound else bound

    if not (is_number(lower) and is_number(upper)):
        return NotImplemented
    # pandas ignores a bound of NaN, and swaps bounds that cross.
    low, high = limit(lower, -np.inf), limit(upper, np.inf)
    clipped: Any = np.clip(series.fastad_values, np.minimum(low, high), np.maximum(high, low))
    return series.with_values(clipped)


# pandas hands these ufuncs to its operators, whose rules differ from NumPy's.
_AS_OPERATORS: dict[Any, Callable[..., Any]] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul},
    **{np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.power: operator.pow},
    **{np.remainder: operator.mod, np.divmod: divmod},
    np.negative: operator.neg,
}

# NumPy hands these to the Series' own method, or to its indexing, instead of converting it.
_DELEGATED = {
    **{np.sum: "sum", np.mean: "mean", np.prod: "prod", np.std: "std", np.var: "var"},
    **{np.max: "max", np.amax: "max", np.min: "min", np.amin: "min", np.cumsum: "cumsum"},
    **{np.clip: "clip", np.cumprod: "cumprod"},
    **dict.fromkeys([np.all, np.any, np.argmax, np.argmin, np.argsort, np.round], ""),
    **dict.fromkeys([np.around, np.repeat, np.take, np.squeeze, np.transpose, np.flip], ""),
    **dict.fromkeys([np.reshape, np.split, np.array_split, np.searchsorted, np.fix], ""),
}


def _has_series(x: Any) -> bool:
    return isinstance(x, Series) or (type(x) in (tuple, list) and any(map(_has_series, x)))


def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a replaced function of a Series or a DataFrame. Decline if pandas must do it."""
    if _pandas("Series") is None:
        return NotImplemented
    load_deferred()
    if (numbers := METHODS["pandas_numbers"](args, kwargs)) is not None:
        return METHODS["dispatch"](function, *numbers)
    is_elementwise = isinstance(function, np.ufunc) and len(args) == function.nin and not kwargs
    if is_elementwise and any(map(is_table, args)):
        return METHODS["pandas_arithmetic"](function, args)
    if _DELEGATED.get(function) and args and is_table(args[0]):
        return METHODS["pandas_reduction"](_DELEGATED[function], args, kwargs)
    converts = not isinstance(function, np.ufunc) and function not in _DELEGATED
    if converts and any(map(is_table, args)):
        return METHODS["dispatch"](function, [_table_values(x) for x in args], kwargs)
    if not _has_series([*args, *kwargs.values()]):
        return table_product(function, args)
    if function is np.matmul and not kwargs:
        return _product(*args)
    is_operator = function in _AS_OPERATORS and not kwargs and len(args) == function.nin
    if is_operator and any(isinstance(x, Series) for x in args):
        name = _AS_OPERATORS[function].__name__
        if isinstance(args[0], Series):
            return getattr(args[0], f"__{name}__")(*args[1:])
        return getattr(args[1], f"__r{name}__")(args[0])
    if isinstance(function, np.ufunc) and "out" not in kwargs and len(args) == function.nin:
        result = _elementwise(lambda *x: METHODS["dispatch"](function, x, kwargs), args)
        if result is NotImplemented and not kwargs:
            return METHODS["pandas_arithmetic"](function, args)
        return result
    if function in _DELEGATED and args and isinstance(args[0], Series):
        options = {"ddof": 0, **kwargs} if function in (np.std, np.var) else kwargs
        result = _method(args[0], _DELEGATED[function], args[1:], options)
        if result is NotImplemented and _DELEGATED[function]:
            return METHODS["pandas_reduction"](_DELEGATED[function], args, kwargs)
        return result
    if _has_series(kwargs.get("out")):
        refuse_write()
    keywords = {name: unlabelled(x) for name, x in kwargs.items()}
    return METHODS["dispatch"](function, unlabelled(tuple(args)), keywords)


def columns_of(table: Opaque) -> _Labels:
    return _Labels(table.columns)


def is_table(x: Any) -> bool:
    return isinstance(x, Opaque) and type(x.fastad_example) is _pandas("DataFrame")


def _table_values(x: Any) -> Any:
    return x.values if is_table(x) else x


@method("table_product")
def table_product(function: Any, operands: Any) -> Any:
    """Trace a DataFrame times a vector, which gives a Series. Decline anything else."""
    if function not in (operator.matmul, np.matmul) or len(operands) != 2:
        return NotImplemented
    table, vector = operands
    if not (is_table(table) and isinstance(vector, Tracer) and vector.ndim == 1):
        return NotImplemented
    values = table.values
    if not isinstance(values, Tracer):
        return NotImplemented
    return Series(values @ vector, _Labels(table.index), None)


def is_numeric_series(value: Any) -> bool:
    dtype = value.dtype if type(value) is _pandas("Series") else None
    return isinstance(dtype, np.dtype) and is_supported(dtype) and dtype.char not in "eFD"


def lift_series(value: Any, path: Path) -> Any:
    if type(value) is _pandas("Series"):
        current().guards.require(f"{path}.dtype == {current().guards.constant(value.dtype)}")
    if not is_numeric_series(value):
        return NotImplemented
    values, index, name = (
        METHODS["read_attribute"](value, path, name) for name in ("values", "index", "name")
    )
    return Series(values, _Labels(index), name)


def from_callback(result: Opaque) -> Any:
    """Return an object that a callback gave, as a Series if it is one."""
    real = result.fastad_example
    if type(real) not in (_pandas("Series"), _pandas("DataFrame")):
        return result
    load_deferred()
    if not is_numeric_series(real):
        return METHODS["pandas_frame"](result)
    values, index, name = call_back("a pandas Series", _parts, (result,), {}, False)
    series = Series(values, _Labels(index), name)
    series.scope = None
    return series


def _parts(series: Any) -> tuple:
    return series.values, series.index, series.name
