"""A pandas Series of numbers, as a traced array with labels.

Its operators, methods and indexing are in `library/pandas_objects`, which is loaded with pandas.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.guards import Path
from fastad.capture.labels import Labels
from fastad.capture.opaque import Opaque, Proxy
from fastad.capture.table import METHODS, load_deferred, method
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer, is_supported


def _pandas(name: str) -> Any:
    return getattr(sys.modules.get("pandas"), name, None)


class Series(Proxy):
    """Its own attributes have a prefix, since any other name may be one of the user's labels."""

    __slots__ = ("fastad_labels", "fastad_name", "fastad_scope", "fastad_values")

    def __init__(self, values: Tracer, labels: Labels, name: Any) -> None:
        self.fastad_values, self.fastad_labels, self.fastad_name = values, labels, name
        # Where it was made, or None if it may belong to an outside object.
        self.fastad_scope: Any = current().scope

    def with_values(self, values: Tracer) -> Series:
        return Series(values, self.fastad_labels, self.fastad_name)

    def standing_in(self, values: Tracer) -> Series:
        """Return what a transform passes for this argument. A change could not reach the caller."""
        series = self.with_values(values)
        series.fastad_scope = None
        return series

    def map_traced(self, function: Callable[[Any], Any]) -> Series:
        """Return a Series with `function` applied to its values and to what gives its labels."""
        labels = self.fastad_labels
        values, index, keys = function((self.fastad_values, labels.index, labels.keys))
        return Series(values, Labels(index, keys), self.fastad_name)

    def _fastad_export(self) -> tuple:
        return _real_series, self.fastad_values, self.fastad_labels, self.fastad_name

    def _as_it_is_now(self) -> Series:
        return self.with_values(Tracer(self.fastad_values.value))

    # This makes `isinstance(s, pd.Series)` hold.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return _pandas("Series")

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(f"'Series' object has no attribute {name!r}")
        return METHODS["series_attribute"](self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("fastad_"):
            object.__setattr__(self, name, value)
        else:
            METHODS["pandas_set_attribute"](self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return METHODS["pandas_select"](self, None, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["pandas_assign"](self, None, key, value)

    def __delitem__(self, key: Any) -> None:
        METHODS["pandas_change"](self, "__delitem__", operator.delitem, (key,), {})

    def __len__(self) -> int:
        return len(self.fastad_values)

    def __iter__(self) -> Iterator[Tracer]:
        return METHODS["series_elements"](self)

    def __bool__(self) -> bool:
        return call_back("pandas.Series.__bool__", bool, (self,), {}, False)

    def __contains__(self, label: Any) -> bool:
        return call_back("pandas.Series.__contains__", operator.contains, (self, label), {}, False)

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: dict) -> Any:
        return self.copy()


def _real_series(values: np.ndarray, index: Any, name: Any) -> Any:
    return _pandas("Series")(values, index, name=name)


def made_here(result: Any) -> Any:
    """Mark the Series in a callback's result as fresh, and so free to change."""
    if isinstance(result, Series):
        result.fastad_scope = current().scope
    elif isinstance(result, tuple | list):
        for item in result:
            made_here(item)
    return result


@method("pandas_function")
def _until_pandas_is_imported(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return NotImplemented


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
    return Series(values, Labels(index), name)


def from_callback(result: Opaque) -> Any:
    """Return an object that a callback gave, as a Series if it is one."""
    real = result.fastad_example
    if type(real) not in (_pandas("Series"), _pandas("DataFrame")):
        return result
    load_deferred()
    if not is_numeric_series(real):
        return METHODS["pandas_frame"](result)
    values, index, name = call_back("a pandas Series", _parts, (result,), {}, False)
    series = Series(values, Labels(index), name)
    series.fastad_scope = None
    return series


def _parts(series: Any) -> tuple:
    return series.values, series.index, series.name
