"""Primitives that can fail or that call back into Python."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import numpy as np

from fastad.errors import Location, UnsupportedError, unsupported
from fastad.ir import BOOL, INDEX, ArrayType, Extent, Primitive, Value, bind, bind_all
from fastad.ir.builder import current_location
from fastad.primitives.reduction import reduce
from fastad.primitives.rules import Batched, NoBatchRule


@dataclass(frozen=True)
class Failure:
    """An exception to raise at run time. Its message is formatted with the check's details."""

    error: type[Exception]
    message: str

    def fail(self, location: Location, details: Sequence[Any]) -> NoReturn:
        text = self.message.format(*details) if details else self.message
        raise self.error(f"{text}\n{location}")

    def __str__(self) -> str:
        return self.error.__name__


def _infer_check(condition: Value, *details: Value, failure: Failure) -> list[Any]:
    assert condition.type == ArrayType(BOOL) and not any(detail.shape for detail in details)
    return []


def _evaluate_check(condition: np.ndarray, *details: np.ndarray, failure: Failure) -> None:
    if not condition:
        failure.fail(current_location(), details)


def _batch_check(size: Extent, condition: Any, *details: Any, failure: Failure) -> list[Value]:
    if any(isinstance(detail, Batched) for detail in details):
        raise NoBatchRule
    return bind_all(CHECK, reduce(condition.value, None, "minimum"), *details, failure=failure)


CHECK: Primitive = Primitive(
    "check", _infer_check, _evaluate_check, batch=_batch_check, effect=True
)


def check(condition: Value, error: type[Exception], message: str, *details: Value) -> None:
    """Raise `error` at run time unless every element of the condition holds."""
    bind_all(CHECK, reduce(condition, None, "minimum"), *details, failure=Failure(error, message))


def out_of_bounds(axis: int) -> Failure:
    return Failure(IndexError, f"index {{}} is out of bounds for axis {axis} with size {{}}")


def _evaluate_wrap_index(index: np.ndarray, extent: int, axis: int) -> np.ndarray:
    outside = (index < -extent) | (index >= extent)
    if outside.any():
        out_of_bounds(axis).fail(current_location(), [index[outside][0], extent])
    return np.where(index < 0, index + extent, index)


WRAP_INDEX: Primitive = Primitive(
    "wrap_index",
    lambda index, extent, axis: ArrayType(INDEX, index.shape),
    _evaluate_wrap_index,
    batch=lambda size, index, extent, axis: wrap_index(index.value, extent, axis),
    effect=True,
)


def wrap_index(index: Value, extent: Extent, axis: int) -> Value:
    """Count negative indices from the end, and raise `IndexError` for any out of range."""
    return bind(WRAP_INDEX, index, extent=extent, axis=axis)


class Callback(Protocol):
    """Python code that a program runs. It checks the types of its own results."""

    name: str
    # Whether it may keep its arguments, and so pass a derivative on by a route we cannot see.
    remembers: bool

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]: ...


def missing_derivative(name: str) -> UnsupportedError:
    return unsupported(
        f"{name} has no derivative rule",
        "Its argument depends on what is being differentiated. Give it a rule with "
        "fastad.primitive, or wrap the argument in fastad.stop_gradient.",
        current_location(),
    )


def _jvp_callback(
    primals: Any, tangents: Any, out: Any, callback: Callback, types: Any
) -> NoReturn:
    raise missing_derivative(callback.name)


CALLBACK = Primitive(
    "callback",
    lambda *operands, callback, types: list(types),
    lambda *arrays, callback, types: callback(arrays),
    _jvp_callback,
    effect=True,
)


def _jvp_frozen(primals: Any, tangents: Any, out: Any, use: str) -> NoReturn:
    raise unsupported(
        f"{use} needs a plain number, which would drop the derivative",
        "Use the NumPy function instead, or wrap the value in fastad.stop_gradient.",
        current_location(),
    )


# Marks a value that Python code read while tracing, and so cannot be differentiated.
FROZEN: Primitive = Primitive(
    "frozen",
    lambda x, use: [],
    lambda x, use: None,
    _jvp_frozen,
    batch=lambda size, x, use: bind_all(FROZEN, x.value, use=use),
    effect=True,
)

# Marks a result of a differentiated function for `debug_nans`. Being dead, it is never compiled.
WATCHED: Primitive = Primitive(
    "watched", lambda x: [], lambda x: None, batch=lambda size, x: bind_all(WATCHED, x.value)
)
