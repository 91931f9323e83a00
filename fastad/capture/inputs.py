"""Outside arrays and numbers, which become inputs of the program or guarded constants."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.guards import Path
from fastad.capture.storage import Permuted, Sliced
from fastad.capture.trace import Trace
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import Location, unsupported, user_location
from fastad.ir import Value
from fastad.primitives.shape import inverse

_CHANGES = object()


def _at_root(trace: Trace, value: Value, kind: Kind) -> Tracer:
    tracer = Tracer(value, kind)
    tracer.storage.scope = trace.scopes[0]
    return tracer


def lift_number(trace: Trace, number: Any, path: Path) -> Any:
    """Return a number itself until it is seen to change, and a tracer from then on.

    A float among the arguments is expected to change, so it is a tracer from the start.
    """
    guards, is_float = trace.guards, isinstance(number, float | np.floating)
    guards.require_type(path, number)
    bits = type(number), repr(number)
    fixed = trace.history.setdefault(path.key, bits) == bits and number == number
    if is_float and path.key[0] in ("args", "kwargs") and "__closure__" not in path.key:
        fixed = False
    if fixed or (type(number) is int and not -(2**63) <= number < 2**63):
        condition = f"{path} == {guards.constant(number)}"
        if is_float and number == 0:
            sign = math.copysign(1, number)
            condition += f" and {guards.constant(math.copysign)}(1, {path}) == {sign}"
        guards.require(condition)
        return number
    trace.history[path.key] = _CHANGES
    if type(number) is int:
        guards.require(f"{-(2**63)} <= {path} < {2**63}")
    value = trace.new_input(np.asarray(number), path.variable)
    trace.scalar_paths[value] = path
    is_numpy = isinstance(number, np.generic)
    return _at_root(trace, value, Kind.NUMPY_SCALAR if is_numpy else Kind.PYTHON_SCALAR)


def lift_float_list(trace: Trace, numbers: list[float], path: Path) -> tuple[Tracer, list[Tracer]]:
    """Return a long list of floats as one input, and its elements as views of that."""
    guards = trace.guards
    guards.require(f"set(map(type, {path})) == {{float}}")
    value = trace.new_input(np.array(numbers), f"{guards.constant(np.array)}({path})")
    packed = _at_root(trace, value, Kind.ARRAY)
    elements = [packed.view(Sliced((k,)), (), ()) for k in range(len(numbers))]
    for element in elements:
        element.kind = Kind.PYTHON_SCALAR
    return packed, elements


@dataclass
class OutsideArray:
    """An input that lives in the caller's memory. `written_at` is where it is first written."""

    array: np.ndarray
    path: Path
    tracer: Tracer
    written_at: Location | None = None


def _packed(array: np.ndarray) -> np.ndarray:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def lift_array(trace: Trace, array: np.ndarray, path: Path) -> Tracer:
    """Return an array as an input. Compiled code takes it with no copy if its memory is dense."""
    guards, name = trace.guards, trace.guards.constant
    guards.require(
        f"type({path}) is {name(type(array))} and {path}.shape == {name(array.shape)} "
        f"and {path}.strides == {name(array.strides)} and {path}.dtype == {name(array.dtype)}"
    )
    order = tuple(range(array.ndim))
    if not array.flags.c_contiguous:
        order = tuple(sorted(order, key=lambda axis: -abs(array.strides[axis])))
    example, expression = np.asarray(array).transpose(order), path.variable
    if order != tuple(range(array.ndim)):
        expression += f".transpose({order})"
    if example.flags.c_contiguous and array.dtype.isnative and array.flags.aligned:
        guards.require(f"{path}.flags.aligned")
    else:
        example, expression = _packed(example), f"{name(_packed)}({expression})"
    tracer = _at_root(trace, trace.new_input(example, expression), Kind.ARRAY)
    if order != tuple(range(array.ndim)):
        tracer = tracer.view(Permuted(inverse(order)), array.shape, None)
    whole_steps = all(stride % array.itemsize == 0 for stride in array.strides)
    tracer.steps = tuple(s // array.itemsize for s in array.strides) if whole_steps else None

    outside = OutsideArray(array, path, tracer)
    trace.outside_arrays.append(outside)

    def note_write() -> None:
        guards.require(f"{path}.flags.writeable == {array.flags.writeable}")
        if not array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        outside.written_at = user_location()

    tracer.storage.on_first_write = note_write
    return tracer


def _overlap(a: np.ndarray, b: np.ndarray) -> bool:
    return np.may_share_memory(a, b) and np.shares_memory(a, b)


def written_arrays(trace: Trace) -> list[OutsideArray]:
    """Return the outside arrays that the function wrote to, and guard that none has an alias."""
    written = [outside for outside in trace.outside_arrays if outside.written_at is not None]
    for target in written:
        for other in trace.outside_arrays:
            if other is target:
                continue
            if _overlap(target.array, other.array):
                raise unsupported(
                    "the function writes to an array that overlaps another that it was given",
                    "Pass a copy of one, or pass the whole array and slice it inside.",
                    target.written_at,
                )
            trace.guards.require(
                f"not {trace.guards.constant(_overlap)}({target.path}, {other.path})"
            )
    return written
