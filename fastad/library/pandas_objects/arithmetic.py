"""Operators and ufuncs on tables, on Series whose labels differ, and on pandas' own arrays."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.dependence import is_differentiated
from fastad.capture.labels import Labels
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.table import METHODS, method
from fastad.capture.tracer import Tracer
from fastad.errors import unsupported
from fastad.library.held_calls import held
from fastad.library.on_demand import traced
from fastad.library.pandas_objects.calls import invoke, moved, plainly
from fastad.library.pandas_objects.frames import Frame, is_table, label
from fastad.library.pandas_objects.results import shaped_like

_ARRAYS = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, np.ndarray)
_NUMBERS = ("floating", "integer", "mixed-integer-float", "boolean")
OPERATORS = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "pow", "mod")
}
OPERATORS |= {"subtract": operator.sub, "multiply": operator.mul}
OPERATORS |= {"div": operator.truediv, "divide": operator.truediv}


def _as_floats(x: Any) -> Any:
    """Return numbers in a dtype of NumPy's, or else the reason why not, or None."""
    if isinstance(x, np.ndarray):
        is_numeric = all(isinstance(each, int | float | np.number | np.bool_) for each in x.flat)
        return x.astype(float) if is_numeric else None
    for column in [each for _, each in x.items()] if x.ndim == 2 else [x]:
        if pd.api.types.infer_dtype(column) not in _NUMBERS:
            return None
        if getattr(column.dtype, "na_value", None) is pd.NA and column.isna().any():
            return f"a column of dtype {column.dtype} with missing values"
    return x.astype(float) if isinstance(x, pd.Series | pd.DataFrame) else x.to_numpy(float)


def _is_array(x: Any) -> bool:
    return isinstance(x, Opaque) and isinstance(x.fastad_example, _ARRAYS)


def as_numbers(x: Any) -> Any:
    """Return an Index, or an array of nullable numbers or of objects, with float64 elements."""
    if not _is_array(x):
        return x
    real = x.fastad_example
    if getattr(real, "dtype", None) in (np.float16, np.complex64, np.complex128):
        return x
    if is_table(x) and all(isinstance(d, np.dtype) and d.kind in "fiu" for d in real.dtypes):
        return x
    numbers = moved("converting to floats", _as_floats, x)
    if isinstance(numbers, str):
        raise unsupported(
            f"{numbers} meets a differentiated value, and pd.NA cannot be traced",
            "Convert it with .astype(float), which gives NaN for pd.NA, or use .dropna().",
        )
    return x if numbers is None else numbers


def with_numbers(args: Any, kwargs: dict[str, Any]) -> Any:
    """Return the arguments of a call with a derivative, if `as_numbers` changes any."""
    given = [*args, *kwargs.values()]
    if not any(map(_is_array, given)) or not is_differentiated(given):
        return None
    converted = [x if is_table(x) else as_numbers(x) for x in given]
    if all(map(operator.is_, converted, given)):
        return None
    return converted[: len(args)], dict(zip(kwargs, converted[len(args) :], strict=True))


def _spread(result: Any, operands: list[Any], axis: int) -> list[Any]:
    """Return the operands as arrays that broadcast, element for element, to the result."""
    labelled = [k for k, x in enumerate(operands) if isinstance(x, pd.Series | pd.DataFrame)]
    labelled.sort(key=lambda k: -operands[k].ndim)
    operands = list(operands)
    if len(labelled) == 2:
        first, second = (operands[k] for k in labelled)
        along = axis if first.ndim > second.ndim else None
        operands[labelled[0]], operands[labelled[1]] = first.align(second, axis=along)
    for k in labelled:
        x = operands[k]
        wanted = result.axes if x.ndim == result.ndim else [result.axes[axis]]
        for position, labels in enumerate(wanted):
            if not x.axes[position].equals(labels):
                x = x.reindex(labels, axis=position)
        operands[k] = x.to_numpy(float)
    is_upright = result.ndim == 2 and axis == 0
    return [np.reshape(x, (-1, 1)) if is_upright and np.ndim(x) == 1 else x for x in operands]


def _elementwise(name: str, call: Any, function: Any, operands: Any, axis: int, fill: Any) -> Any:
    real = held(name, call, *operands)
    if not (isinstance(real, Series) or is_table(real)):
        return NotImplemented
    arrays = moved(name, _spread, real, list(operands), axis)
    if fill is not None:
        arrays = [np.where(np.isnan(x), fill, x) for x in arrays]
    return shaped_like(real, function(*arrays))


@method("pandas_arithmetic")
def arithmetic(function: Any, operands: Any) -> Any:
    """Trace an operator or a ufunc."""
    name = f"{function.__name__.strip('_')} of pandas objects"
    if function in (operator.matmul, np.matmul, np.linalg.matmul):
        return product(*operands)
    if is_differentiated(operands):
        operands = [as_numbers(x) for x in operands]
        if not any(isinstance(x, Opaque | Series) for x in operands):
            return _traced(function)(*operands)
        if all(is_table(x) or not isinstance(x, Opaque) for x in operands):
            result = _elementwise(name, function, _traced(function), operands, 1, None)
            if result is not NotImplemented:
                return result
    return plainly(name, function, *operands)


def _traced(function: Any) -> Any:
    is_operator = getattr(function, "__module__", None) in ("_operator", "builtins")
    return function if is_operator else functools.partial(traced, function)


def named_operator(owner: Any, name: str, other: Any, axis: Any = 1, fill_value: Any = None) -> Any:
    """Trace `add`, `rsub` and their kin."""
    plain = OPERATORS.get(name)
    function = plain or (lambda a, b: OPERATORS[name[1:]](b, a))
    options = {"fill_value": fill_value} | ({"axis": axis} if is_table(owner) else {})
    if isinstance(fill_value, Tracer):
        return NotImplemented
    call, along = functools.partial(invoke, name, **options), int(axis not in (0, "index", "rows"))
    operands = as_numbers(owner), as_numbers(other)
    return _elementwise(label(owner, name), call, function, operands, along, fill_value)


def _factors(left: Any, right: Any) -> list[Any]:
    """Return two operands as arrays, with the axis that is summed over in one order."""
    if isinstance(left, pd.Series | pd.DataFrame) and isinstance(right, pd.Series | pd.DataFrame):
        inner = left.axes[-1]
        right = right if right.index.equals(inner) else right.reindex(inner)
    return [np.asarray(x, float) for x in (left, right)]


def product(left: Any, right: Any) -> Any:
    name = "a matrix product of pandas objects"
    if has_derivative := is_differentiated(left, right):
        left, right = as_numbers(left), as_numbers(right)
    if is_table(left) and isinstance(right, Tracer) and right.ndim == 1:
        if isinstance(values := left.values, Tracer):
            return Series(values @ right, Labels(left.index), None)
    elif has_derivative and all(is_table(x) or not isinstance(x, Opaque) for x in (left, right)):
        a, b = moved(name, _factors, left, right)
        result = shaped_like(held(name, operator.matmul, left, right), a @ b)
        if result is not NotImplemented:
            return result
    return plainly(name, operator.matmul, left, right)


_TRACED = (*OPERATORS.values(), operator.floordiv, operator.matmul)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_otherwise = METHODS["object_operator"]


@method("object_operator")
def _operator_of_objects(function: Any, operands: Any) -> Any:
    has_frame = any(isinstance(x, Frame) for x in operands)
    if function in _COMPARISONS and has_frame:
        return held(f"{function.__name__} of pandas objects", function, *operands)
    if (
        function in _TRACED
        and any(map(_is_array, operands))
        and (has_frame or is_differentiated(operands))
    ):
        return arithmetic(function, operands)
    return _otherwise(function, operands)
