"""Turns statements into LLVM instructions. A target supplies memory and the outside world."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels import arithmetic, language
from fastad_kernels.expressions import (
    INDEX,
    SHORT,
    Affine,
    Array,
    Compute,
    Constant,
    Expr,
    Load,
    Require,
    Variable,
)
from fastad_kernels.language import For, Statement, Store, written
from fastad_kernels.vector import Vector

COMBINE: dict[str, Callable[[Vector, Vector], Vector]] = {
    "add": arithmetic.contractible_add,
    "multiply": arithmetic.multiply,
    "maximum": arithmetic.maximum,
    "minimum": arithmetic.minimum,
}


def _is_structural(number: Any) -> bool:
    """Whether a constant is too plain to have come from the length of the data."""
    if number.dtype.kind != "f":
        return abs(int(number)) <= SHORT
    return not np.isfinite(number) or float(number) * 2 in range(-8, 9)


class Emitter(ABC):
    """Each expression is computed once, and reused for as long as what it read is unchanged."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self._clock = itertools.count(1)
        self._scopes: list[dict[Expr, tuple[Vector, int]]] = [{}]
        self._changed: dict[Array, int] = {}
        self.repeats = 0

    @abstractmethod
    def parameter(self, number: np.generic) -> Vector:
        """A constant that is passed in at run time, so that the code does not depend on it."""

    @abstractmethod
    def load(self, load: Load) -> Vector: ...

    @abstractmethod
    def store(self, store: Store) -> Vector | None:
        """Return what a load of the same element would now give, if that is known."""

    @abstractmethod
    def require(self, requirement: Require) -> None: ...

    @abstractmethod
    def loop(self, loop: For) -> None: ...

    @abstractmethod
    def service(self, statement: Statement) -> None:
        """Reserve memory, or call a library or Python."""

    @abstractmethod
    def allow_interrupt(self, loop: For | language.While) -> None:
        """Count the work of one iteration, and now and then let the user stop the program."""

    def mark(self, edge: ir.Instruction) -> None:  # noqa: B027
        """Note the back edge of a loop whose iterations take turns."""

    # Expressions

    def literal(self, number: Any, dtype: np.dtype = INDEX) -> Vector:
        return Vector.constant(self.builder, number, dtype, 1)

    def number(self, number: np.generic) -> Vector:
        if _is_structural(number):
            return self.literal(number, number.dtype)
        return self.parameter(number)

    def value(self, x: Expr) -> Vector:
        for scope in reversed(self._scopes):
            if x in scope:
                known, when = scope[x]
                if all(self._changed.get(array, 0) < when for array in x.arrays):
                    return known
                break
        computed = self._compute(x)
        self.remember(x, computed)
        return computed

    def knows(self, x: Expr) -> bool:
        return any(x in scope for scope in self._scopes)

    def remember(self, x: Expr, value: Vector) -> None:
        self._scopes[-1][x] = value, next(self._clock)

    def _compute(self, x: Expr) -> Vector:
        if isinstance(x, Compute):
            operands = [self.value(operand) for operand in x.operands]
            lanes = max(operand.lanes for operand in operands)
            return x.function(*(operand.splat(lanes) for operand in operands))
        if isinstance(x, Load):
            return self.load(x)
        if isinstance(x, Constant):
            return self.number(x.value)
        if isinstance(x, Affine):
            return self.sum(x.offset, list(x.terms.items()))
        assert isinstance(x, Require), "a variable is used outside its loop"
        self.require(x)
        return self.value(x.value)

    def sum(self, offset: int, terms: Sequence[tuple[Expr, int]], literal: bool = False) -> Vector:
        def number(k: int) -> Vector:
            return self.literal(k) if literal else self.number(np.int64(k))

        parts = [self.value(x) if k == 1 else self.value(x) * number(k) for x, k in terms]
        if offset or not parts:
            parts.append(number(offset))
        parts.sort(key=lambda part: part.lanes)
        return sum(parts[1:], parts[0])

    # Statements

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        yield
        self._scopes.pop()

    @contextmanager
    def repeating(self, loop: For | language.While) -> Iterator[None]:
        """Begin an iteration of a sequential loop, which may go on for any length of time."""
        is_brief = isinstance(loop, For) and loop.variable.extent.is_short
        if not is_brief or any(each.bodies for body in loop.bodies for each in body):
            self.allow_interrupt(loop)
        self.repeats += 1
        yield
        self.repeats -= 1

    def _forget(self, arrays: Any) -> None:
        self._changed.update(dict.fromkeys(arrays, next(self._clock)))

    def run(self, body: Sequence[Statement]) -> None:
        for statement in body:
            match statement:
                case Store(array, indices):
                    stored = self.store(statement)
                    self._forget([array])
                    if stored is not None:
                        self.remember(array[indices], stored)
                case language.Evaluate(value):
                    self.value(value)
                case language.If():
                    self._branch(statement)
                case language.While():
                    self._repeat(statement)
                case For():
                    self.loop(statement)
                case _:
                    self.service(statement)
                    self._forget(written([statement]))

    def _branch(self, branch: language.If) -> None:
        condition = self.value(branch.condition).value
        with self.builder.if_else(condition, likely=False if branch.rare else None) as arms:
            for arm, body in zip(arms, branch.bodies, strict=True):
                with arm, self.scope():
                    self.run(body)

    def _repeat(self, repeat: language.While) -> None:
        builder = self.builder
        test, body, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        self._forget(written([repeat]))
        with self.scope(), self.repeating(repeat):
            self.run(repeat.test)
            builder.cbranch(self.value(repeat.condition).value, body, done)
            builder.position_at_end(body)
            self.run(repeat.body)
            self.mark(builder.branch(test))
        builder.position_at_end(done)

    def count(
        self, start: Vector, stop: Vector, step: int, body: Callable[[Vector], None]
    ) -> ir.Instruction:
        """Emit `for index in range(start, stop, step): body(index)`, and return its back edge."""
        builder = self.builder
        before, head, done = builder.block, *(builder.append_basic_block() for _ in range(2))
        builder.cbranch((start < stop).value, head, done)
        builder.position_at_end(head)
        index = Vector(builder, builder.phi(start.value.type), INDEX, 1)
        with self.scope():
            body(index)
        following = builder.add(index.value, index.value.type(step), flags=["nsw"])
        index.value.add_incoming(start.value, before)
        index.value.add_incoming(following, builder.block)
        edge = builder.cbranch(builder.icmp_signed("<", following, stop.value), head, done)
        builder.position_at_end(done)
        return edge

    def iterate(self, loop: For, variable: Variable, index: Vector) -> None:
        """Emit the body of a loop, inside the scope of one iteration."""
        self._forget(written(loop.body))
        self.remember(variable, index)
        self.run(loop.body)
