"""The form of a callback's result: the part of it that shapes the trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.table import METHODS
from fastad.capture.tracer import Kind, Tracer, is_supported
from fastad.ir import Value


@dataclass
class Raised:
    """Stands for the result of a call that raised where traced code might catch it."""

    error: Exception


def describe(result: Any, arrays: list[np.ndarray], objects: list[Any]) -> tuple:
    """Return a result's form, and collect the rest of it."""
    kind = type(result)
    if result is None or kind in (bool, str, bytes, range) or isinstance(result, np.dtype):
        return "constant", kind, result
    if kind is Raised:
        return "raised", type(result.error), str(result.error)
    numeric = kind is np.ndarray or isinstance(result, np.generic)
    if (
        kind in (float, complex)
        or (kind is int and abs(result) < 2**63)
        or (numeric and is_supported(result.dtype))
    ):
        array = np.array(result, np.result_type(result).newbyteorder("="), order="C")
        arrays.append(array)
        scalar = Kind.NUMPY_SCALAR if numeric else Kind.PYTHON_SCALAR
        return "array", Kind.ARRAY if kind is np.ndarray else scalar, array.dtype, array.shape
    is_record = hasattr(kind, "_make") and not hasattr(result, "__dict__")
    if kind in (tuple, list) or (isinstance(result, tuple) and is_record):
        return "sequence", kind, tuple(describe(item, arrays, objects) for item in result)
    if kind is dict:
        return "dict", tuple(result), tuple(describe(v, arrays, objects) for v in result.values())
    objects.append(result)
    return "object", kind


def has_constants(form: tuple) -> bool:
    """Whether a form holds the very value of a part of the result, other than None."""
    if form[0] in ("sequence", "dict"):
        return any(map(has_constants, form[2]))
    return form[0] == "constant" and form[2] is not None


def mirror(form: tuple, values: Iterator[Value], objects: Iterator[tuple[int, Value]]) -> Any:
    """Return what traced code holds for a result, given its values and its slots with tokens."""
    match form:
        case "constant", _, value:
            return value
        case "array", kind, _, _:
            return Tracer(next(values), kind)
        case "sequence", kind, items:
            return getattr(kind, "_make", kind)([mirror(item, values, objects) for item in items])
        case "dict", keys, items:
            return {key: mirror(x, values, objects) for key, x in zip(keys, items, strict=True)}
    return METHODS["opaque"](*next(objects))
