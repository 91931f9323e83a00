"""Calling a solver from a program, and giving what it found a derivative."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from fastad.capture.callbacks import call_back, call_typed
from fastad.capture.handlers import may_be_handled
from fastad.capture.mirrors import StandIn
from fastad.capture.table import name_of, replaces
from fastad.capture.templates import Template
from fastad.capture.trace import tracing
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import INDEX, ArrayType, Shape, Value, at, bind, bind_all
from fastad.ir.types import is_static, static, whole
from fastad.library.solvers.messages import encoded
from fastad.primitives import memory
from fastad.primitives.control import for_loop
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import CALLBACK
from fastad.primitives.linalg import derived

# As the first extent of a result: however many rows the solver gives.
ANY_LENGTH = -1


class Declined(Exception):
    """This use of a solver cannot be traced. The text completes the solver's name."""


def replaces_solver(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `replaces`. A call that is declined runs as plain Python, and so has no derivative."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        @replaces(original)
        @functools.wraps(function)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Declined as reason:
                name = f"{name_of(original)} {reason}"
            return call_back(name, StandIn(original, vars), args, kwargs, remembers=False)

        return function

    return register


@dataclasses.dataclass
class Recipe:
    """An argument of a solver, which `build` makes from the run-time contents of the values."""

    build: Callable[[Sequence[np.ndarray]], Any]
    values: list[Value]

    @staticmethod
    def of(tree: Any) -> Recipe:
        template = Template(tree, exact=True)
        if template.slots:
            raise Declined("with an object among its options")
        build = template.build
        return Recipe(lambda arrays: build(arrays, {}), template.values)

    @staticmethod
    def keywords(**options: Any) -> Recipe:
        return Recipe.of(options)


Argument = Value | Recipe
Solver = Callable[..., Mapping[str, Any]]
Types = Mapping[str, ArrayType]


def _flat(arguments: Iterable[Argument]) -> list[Value]:
    return [v for x in arguments for v in (x.values if isinstance(x, Recipe) else [x])]


def _grouped(arguments: Sequence[Argument], flat: Iterable[Any]) -> list[Any]:
    """Undo `_flat`, giving a list in place of each recipe."""
    supply = iter(flat)
    return [
        [next(supply) for _ in x.values] if isinstance(x, Recipe) else next(supply)
        for x in arguments
    ]


class _Call:
    """A callback that keeps no record of its results, since running it again gives the same."""

    remembers = False
    reads: ClassVar[dict[int, int]] = {}
    slots: ClassVar[list[int]] = []

    def __init__(self, name: str, function: Callable[..., list[np.ndarray]]) -> None:
        self.name, self.function = name, function

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.function(*arrays)

    def __str__(self) -> str:
        return self.name

    def moved(self, slots: Mapping[int, int]) -> _Call:
        return self


class _Shelf(threading.local):
    """A callback's results have fixed shapes, so one of varying length is fetched row by row."""

    array: np.ndarray

    def _row(self, index: np.ndarray) -> list[np.ndarray]:
        return [self.array[int(index)]]

    def fetch(self, dtype: np.dtype, shape: Shape) -> Value:
        buffer, row = memory.allocate(dtype, shape), ArrayType(dtype, shape[1:])

        def step(index: Value) -> list[Value]:
            found = bind(CALLBACK, index, callback=_Call("row", self._row), types=(row,))
            memory.write(buffer, found, (index, *whole(row.shape)))
            return []

        for_loop(shape[0], [], step)
        return memory.read(buffer)


def _operands(arguments: Sequence[Argument]) -> list[Value]:
    return [bind(STOP_GRADIENT, x) if x.is_float else x for x in _flat(arguments)]


def _runner(
    solver: Solver, arguments: Sequence[Argument], types: Types, shelves: dict[str, _Shelf]
) -> Callable[..., list[np.ndarray]]:
    def exported(field: str, found: Any) -> np.ndarray:
        array = np.array(encoded(found) if isinstance(found, str) else found, types[field].dtype)
        if field not in shelves:
            return array.reshape(static(types[field].shape))
        shelves[field].array = array
        return np.array(len(array), INDEX)

    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        pairs = zip(arguments, _grouped(arguments, map(np.array, arrays)), strict=True)
        with tracing(None), at(None):
            found = solver(*(x.build(part) if isinstance(x, Recipe) else part for x, part in pairs))
        return [exported(field, found[field]) for field in types]

    return run


def run_solver(
    name: str, solver: Solver, arguments: Sequence[Argument], types: Types
) -> dict[str, Value]:
    """Emit a call of `solver(*arguments)`, and return the fields of its result that have types.

    They have no derivative. Only the first extent of a field may vary.
    """
    shelves = {
        field: _Shelf()
        for field, each in types.items()
        if not is_static(each.shape) or ANY_LENGTH in each.shape
    }
    call = _Call(name, _runner(solver, arguments, types, shelves))
    forms = tuple(ArrayType(INDEX) if field in shelves else types[field] for field in types)
    values = bind_all(CALLBACK, *_operands(arguments), callback=call, types=forms)
    results = dict(zip(types, values, strict=True))
    for field, shelf in shelves.items():
        length, *rest = types[field].shape
        shape = (results[field] if length == ANY_LENGTH else length, *rest)
        results[field] = shelf.fetch(types[field].dtype, shape)
    return results


def run_for_user(
    name: str, solver: Solver, arguments: Sequence[Argument], types: Types
) -> dict[str, Value]:
    """As `run_solver`, for the call that the user wrote, whose errors a `try` may be awaiting."""
    if not may_be_handled() or any(ANY_LENGTH in each.shape for each in types.values()):
        return run_solver(name, solver, arguments, types)
    run = _runner(solver, arguments, types, {})
    operands = [Tracer(x, Kind.ARRAY) for x in _operands(arguments)]
    values = call_typed(name, StandIn(run, vars), operands, list(types.values()))
    return dict(zip(types, values, strict=True))


def with_rule(x: Value, rule: Callable[..., Value], *arguments: Argument, **options: Any) -> Value:
    """Give `x` the tangent `rule(x, arguments, their_tangents, **options)`.

    The arguments must be among those of the call that gave `x`, or among its results. Then a
    batch meets that call first, and runs as a loop, so the rule never sees a batch axis.
    """

    def solver_rule(out: Value, *flat: Any) -> Value:
        primals, tangents = flat[: len(flat) // 2], flat[len(flat) // 2 :]
        copies = [
            dataclasses.replace(x, values=part) if isinstance(x, Recipe) else part
            for x, part in zip(arguments, _grouped(arguments, primals), strict=True)
        ]
        return rule(out, copies, _grouped(arguments, tangents), **options)

    return derived(x, solver_rule, *_flat(arguments))
