"""NumPy's and SciPy's functions of a Series or a DataFrame. Some keep labels, and most do not."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import polynomial

from fastad.capture.dependence import is_differentiated
from fastad.capture.series import Series
from fastad.capture.table import method, name_of
from fastad.capture.tracer import Tracer, unlabelled
from fastad.library.held_calls import held
from fastad.library.on_demand import traced
from fastad.library.pandas_objects import arithmetic, methods, series_operators
from fastad.library.pandas_objects.changes import refuse_write
from fastad.library.pandas_objects.frames import is_table
from fastad.library.pandas_objects.results import shaped_like
from fastad.library.pandas_objects.series_methods import compiled_method

# pandas hands these ufuncs to its operators, whose rules differ from NumPy's.
_OPERATORS: dict[Any, str] = {
    **{np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "truediv"},
    **{np.floor_divide: "floordiv", np.remainder: "mod", np.divmod: "divmod", np.power: "pow"},
    **{np.bitwise_and: "and", np.bitwise_or: "or", np.bitwise_xor: "xor", np.negative: "neg"},
    **{np.matmul: "matmul", np.linalg.matmul: "matmul"},
}
# NumPy hands these to the object's own method, or to its indexing, instead of converting it.
_DELEGATED: dict[Any, str] = {
    **{np.sum: "sum", np.mean: "mean", np.prod: "prod", np.std: "std", np.var: "var"},
    **{np.max: "max", np.amax: "max", np.min: "min", np.amin: "min", np.cumsum: "cumsum"},
    **{np.clip: "clip", np.cumprod: "cumprod"},
    **dict.fromkeys([np.all, np.any, np.argmax, np.argmin, np.argsort, np.round], ""),
    **dict.fromkeys([np.around, np.repeat, np.take, np.squeeze, np.transpose, np.flip], ""),
    **dict.fromkeys([np.reshape, np.split, np.array_split, np.searchsorted, np.fix], ""),
}
# These only apply ufuncs to their arguments. They go by name, so that SciPy need not be imported.
_LIKE_UFUNCS = ("isposinf", "isneginf", "lambertw", "softplus", "vecdot", "zeta")
# Likewise to their first argument, as a ufunc's `accumulate` and `reduce` do.
_KEEPING_LABELS = (
    *(np.ptp, polynomial.polynomial.polyval, polynomial.chebyshev.chebval),
    *(polynomial.legendre.legval, polynomial.laguerre.lagval),
    *(polynomial.hermite.hermval, polynomial.hermite_e.hermeval),
)


def _has_series(x: Any) -> bool:
    return isinstance(x, Series) or (type(x) in (tuple, list) and any(map(_has_series, x)))


def _is_labelled(x: Any) -> bool:
    return isinstance(x, Series) or is_table(x)


def _values(x: Any) -> Any:
    return x.values if _is_labelled(x) else unlabelled(x)


@method("pandas_function")
def call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a replaced function of a Series or a DataFrame. Decline if pandas must do it."""
    if (numbers := arithmetic.with_numbers(args, kwargs)) is not None:
        return traced(function, *numbers[0], **numbers[1])
    if not (any(map(is_table, args)) or _has_series([*args, *kwargs.values()])):
        return NotImplemented
    if _has_series(kwargs.get("out")):
        refuse_write()
    name = getattr(function, "__name__", "")
    is_ufunc = isinstance(function, np.ufunc) and len(args) == function.nin
    is_like_one = is_ufunc or name in _LIKE_UFUNCS or function is np.linalg.matmul
    if is_like_one and "out" not in kwargs and any(map(_is_labelled, args)):
        return _ufunc(function, args, kwargs)
    if args and _is_labelled(args[0]):
        if function in _DELEGATED:
            return _delegated(_DELEGATED[function], args, kwargs)
        if function in _KEEPING_LABELS or name in ("accumulate", "reduce"):
            return _with_labels_of_first(function, args, kwargs)
    if isinstance(function, np.ufunc) and any(map(is_table, args)):
        return NotImplemented
    return _on_values(function, args, kwargs)


def _on_values(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return traced(function, *map(_values, args), **{k: unlabelled(x) for k, x in kwargs.items()})


def _ufunc(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    has_table = any(map(is_table, args))
    if function in _OPERATORS and not (kwargs or has_table):
        if isinstance(args[0], Series):
            return getattr(args[0], f"__{_OPERATORS[function]}__")(*args[1:])
        return getattr(args[1], f"__r{_OPERATORS[function]}__")(args[0])
    if function.__name__ == "vecdot":
        is_clear = not has_table and series_operators.are_aligned(args)
        return _on_values(function, args, kwargs) if is_clear else NotImplemented
    result = NotImplemented
    if not (has_table or getattr(function, "signature", None)):
        result = series_operators.elementwise(lambda *x: traced(function, *x, **kwargs), args)
    return (
        arithmetic.arithmetic(function, args) if result is NotImplemented and not kwargs else result
    )


def _delegated(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace a function that NumPy hands to the method of that name, with NumPy's defaults."""
    owner, *rest = args
    options = ({"ddof": 0} if name in ("std", "var") else {}) | kwargs
    if name != "clip" and len(rest) < 2:
        options, rest = {"axis": rest[0] if rest else None} | options, []
    elif name != "clip":
        return NotImplemented
    is_series = isinstance(owner, Series)
    result = compiled_method(owner, name, rest, options) if is_series else NotImplemented
    if result is NotImplemented and name and is_differentiated(args):
        return methods.traced_method(owner, name, tuple(rest), options)
    return result


def _with_labels_of_first(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if isinstance(args[0], Series):
        found = _on_values(function, args, kwargs)
        if not isinstance(found, Tracer) or found.ndim > 1:
            return NotImplemented
        return args[0].with_values(found) if found.ndim else found
    if not is_differentiated(args, kwargs):
        return NotImplemented
    real = held(name_of(function), function, *args, **kwargs)
    return shaped_like(real, _on_values(function, args, kwargs))
