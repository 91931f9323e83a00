"""Operators on Series with equal labels, which are compiled. pandas aligns any others."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.opaque import Opaque
from fastad.capture.series import Series
from fastad.capture.tracer import Tracer, unlabelled
from fastad.library.on_demand import traced
from fastad.library.operands import same_extent
from fastad.library.pandas_objects import arithmetic

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow")
_LOGICAL = ("and", "or", "xor")


def are_aligned(operands: Any) -> bool:
    """Whether pandas would take the operands' elements in the order that they are in."""
    if any(isinstance(x, Opaque) for x in operands):
        return False
    first, *others = (x.fastad_labels for x in operands if isinstance(x, Series))
    return all(map(first.matches, others))


def elementwise(function: Callable[..., Any], operands: Any) -> Any:
    """Apply a function to the values, or decline if pandas would align or reject them."""
    first, *others = (x for x in operands if isinstance(x, Series))
    if not are_aligned(operands) or any(getattr(x, "ndim", 0) > 1 for x in operands):
        return NotImplemented
    arrays = [x for x in operands if isinstance(x, Tracer) and x.ndim]
    if not all(same_extent(x.extents[0], first.fastad_values.extents[0]) for x in arrays):
        return NotImplemented
    labels, name = first.fastad_labels, first.fastad_name
    name = name if all(other.fastad_name == name for other in others) else None
    result = function(*unlabelled(tuple(operands)))
    if isinstance(result, tuple):
        return tuple(Series(part, labels, name) for part in result)
    return Series(result, labels, name) if isinstance(result, Tracer) else NotImplemented


def product(left: Any, right: Any) -> Any:
    if are_aligned((left, right)):
        return unlabelled(left) @ unlabelled(right)
    return arithmetic.product(left, right)


def _kind(x: Any) -> str:
    if isinstance(x, Series | Tracer | np.generic):
        return x.dtype.kind.replace("u", "i")
    return {bool: "b", int: "i", float: "f"}.get(type(x), "")


def _is_as_in_numpy(name: str, series: Series, operands: Any) -> bool:
    """pandas has rules of its own for dividing integers by zero, and for masks."""
    kinds = set(map(_kind, operands))
    if name in _LOGICAL:
        return kinds in ({"b"}, {"i"})
    if name in ("floordiv", "mod", "divmod", "neg"):
        return series.dtype.kind == "f"
    return name not in ("truediv", "pow") or kinds != {"b"}


def _as_python_number(x: Any) -> Any:
    """In pandas' arithmetic, a NumPy scalar gives way as a Python one does."""
    if not isinstance(x, Tracer | np.generic) or x.ndim or x.dtype.kind not in "fiu":
        return x
    return traced(float if x.dtype.kind == "f" else int, x)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = divmod if name == "divmod" else getattr(operator, f"__{name}__")

    def apply(self: Series, *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        weak = list(map(_as_python_number, operands)) if name in _ARITHMETIC else operands
        is_usual = _is_as_in_numpy(name, self, operands)
        result = elementwise(function, weak) if is_usual else NotImplemented
        return arithmetic.arithmetic(function, operands) if result is NotImplemented else result

    return apply


_METHODS: dict[str, Callable[..., Any]] = {
    "matmul": product,
    "rmatmul": lambda self, other: product(other, self),
    **{name: _operator(name) for name in (*_ARITHMETIC, *_LOGICAL)},
    **{f"r{name}": _operator(name, reflected=True) for name in (*_ARITHMETIC, *_LOGICAL)},
    **{name: _operator(name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: _operator(name) for name in ("neg", "pos", "abs", "invert")},
}
for _name, _function in _METHODS.items():
    setattr(Series, f"__{_name}__", _function)
