"""Outside arrays and numbers, which become inputs of the program or guarded constants."""

from __future__ import annotations

import itertools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.guards import Path
from fastad.capture.mirrors import OutsideList
from fastad.capture.storage import Permuted, Sliced
from fastad.capture.trace import Trace
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import Location, unsupported, user_location
from fastad.ir import Value
from fastad.primitives.shape import inverse
from fastad_kernels.cuda.foreign import Foreign, overlap

_CHANGES = object()
_LONG = 32


def _at_root(trace: Trace, value: Value, kind: Kind) -> Tracer:
    tracer = Tracer(value, kind)
    tracer.storage.scope = trace.scopes[0]
    return tracer


def lift_number(trace: Trace, number: Any, path: Path, varies: bool = False) -> Any:
    """Return a number itself until it is seen to change, and a tracer from then on.

    A float among the arguments is expected to change, so it is a tracer from the start. So is a
    number that the function itself stores.
    """
    if path in trace.numbers:
        return trace.numbers[path]
    guards, is_float = trace.guards, not isinstance(number, int | np.integer)
    guards.require_type(path, number)
    bits = type(number), repr(number)
    fixed = trace.history.setdefault(path.key, bits) == bits and number == number
    is_argument = path.key[0] in ("args", "kwargs") and "__closure__" not in path.key
    if (is_float and is_argument) or varies or trace.lifts_stored:
        fixed = False
    if fixed or (type(number) is int and not -(2**63) <= number < 2**63):
        condition = f"{path} == {guards.constant(number)}"
        if isinstance(number, complex | np.complexfloating):
            condition = f"repr({path}) == {guards.constant(repr(number))}"
        elif is_float and number == 0:
            sign = math.copysign(1, number)
            condition += f" and {guards.constant(math.copysign)}(1, {path}) == {sign}"
        guards.require(condition)
        return number
    trace.history[path.key] = _CHANGES
    if type(number) is int:
        guards.require(f"{-(2**63)} <= {path} < {2**63}")
    value = trace.new_input(np.asarray(number), path.variable)
    trace.scalar_paths[value] = path
    trace.numbers[path] = _at_root(trace, value, _kind_of(number))
    trace.immutables[id(trace.numbers[path])] = number, path
    return trace.numbers[path]


def _kind_of(number: Any) -> Kind:
    return Kind.NUMPY_SCALAR if isinstance(number, np.generic) else Kind.PYTHON_SCALAR


def lift_long_sequence(trace: Trace, items: Any, path: Path) -> tuple[Tracer | None, list] | None:
    """Return many like items as one input and views of its elements, or as constants.

    One input or one test for each item would make every call slow. None means that they differ.
    """
    guards, kinds = trace.guards, set(map(type, items)) if len(items) > _LONG else set()
    if kinds in ({list}, {tuple}):
        return _lift_rows(trace, items, path)
    if len(kinds) != 1 or not kinds <= {float, np.float64, int, np.int64, str, bool}:
        return None
    guards.require(f"set(map(type, {path})) == {guards.constant(kinds)}")
    (kind,), same = kinds, type(items)(list(items))
    array = np.array(items)
    if kind in (int, np.int64) and array.dtype == np.int64:
        is_fixed = trace.history.setdefault((*path.key, "all"), same) == same
    else:
        is_fixed = array.dtype != np.float64 or kind is int
    if is_fixed:
        guards.require(f"{path} == {guards.constant(same)}")
        return None, list(items)
    trace.history[*path.key, "all"] = _CHANGES
    expression = f"{guards.constant(np.array)}({path}, {guards.constant(array.dtype)})"
    packed = _at_root(trace, trace.new_input(array, expression), Kind.ARRAY)
    elements = [_element(packed, (k,), _kind_of(items[0])) for k in range(len(items))]
    return packed if kind in (int, float) else None, elements


def _table_form(rows: Any) -> tuple[set, set, set]:
    return set(map(type, rows)), set(map(len, rows)), set(map(type, itertools.chain(*rows)))


def _lift_rows(trace: Trace, rows: Any, path: Path) -> tuple[None, list] | None:
    """Return a table of floats, written as nested lists or tuples, as views of one input."""
    guards, form = trace.guards, _table_form(rows)
    if len(form[1]) != 1 or form[2] != {float}:
        return None
    guards.require(f"{guards.constant(_table_form)}({path}) == {guards.constant(form)}")
    value = trace.new_input(np.array(rows), f"{guards.constant(np.array)}({path})")
    packed, mirrored = _at_root(trace, value, Kind.ARRAY), []
    for i, row in enumerate(rows):
        elements = [_element(packed, (i, k), Kind.PYTHON_SCALAR) for k in range(len(row))]
        mirrored.append(tuple(elements) if type(row) is tuple else OutsideList(elements))
    return None, mirrored


def _element(packed: Tracer, index: tuple[int, ...], kind: Kind) -> Tracer:
    element = packed.through(Sliced(index), (), ())
    element.kind = kind
    return element


@dataclass
class OutsideArray:
    """An input that lives in the caller's memory. `written_at` is where it is first written."""

    array: np.ndarray | Foreign
    path: Path
    tracer: Tracer
    position: int
    written_at: Location | None = None


def _packed(array: np.ndarray) -> np.ndarray:
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def lift_array(trace: Trace, array: np.ndarray, path: Path) -> Tracer:
    """Return an array as an input. Compiled code takes it with no copy if its memory is dense."""
    guards, name = trace.guards, trace.guards.constant
    order = tuple(range(array.ndim))
    if not array.flags.c_contiguous:
        order = tuple(sorted(order, key=lambda axis: -abs(array.strides[axis])))
    example, expression = np.asarray(array).transpose(order), path.variable
    if type(array) is not np.ndarray:
        expression = f"{name(np.asarray)}({expression})"
    if order != tuple(range(array.ndim)):
        expression += f".transpose({order})"
    is_usable = example.flags.c_contiguous and array.dtype.isnative and array.flags.aligned
    guards.require_layout(path, array, aligned=is_usable)
    if not is_usable:
        example, expression = _packed(example), f"{name(_packed)}({expression})"
    value = trace.new_input(example, expression)
    return outside_array(trace, array, path, value, order, "flags.writeable")


def outside_array(
    trace: Trace, array: np.ndarray | Foreign, path: Path, value: Value, order: tuple, flag: str
) -> Tracer:
    """Mirror the newest input: the array, with its axes in `order`. `flag` permits writes to it."""
    tracer, size = _at_root(trace, value, Kind.ARRAY), array.dtype.itemsize
    if order != tuple(range(len(order))):
        tracer = tracer.through(Permuted(inverse(order)), array.shape, None)
    whole_steps = all(stride % size == 0 for stride in array.strides)
    tracer.steps = tuple(stride // size for stride in array.strides) if whole_steps else None

    outside = OutsideArray(array, path, tracer, len(trace.program.inputs) - 1)
    trace.outside_arrays.append(outside)

    def note_write() -> None:
        is_writeable = operator.attrgetter(flag)(array)
        trace.guards.require(f"{path}.{flag} == {is_writeable}")
        if not is_writeable:
            raise ValueError("assignment destination is read-only")
        outside.written_at = user_location()

    tracer.storage.on_first_write, tracer.storage.is_outside = note_write, True
    return tracer


def _overlap(a: np.ndarray | Foreign, b: np.ndarray | Foreign) -> bool:
    if isinstance(a, Foreign) or isinstance(b, Foreign):
        return isinstance(a, Foreign) and isinstance(b, Foreign) and overlap(a, b)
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
