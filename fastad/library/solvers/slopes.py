"""Derivatives of a solver's function, by whichever mode its custom rules allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fastad import autodiff
from fastad.errors import unsupported
from fastad.ir import FLOAT, ArrayType, Block, Copier, Span, Value, build, walk
from fastad.ir.builder import current_location
from fastad.library.solvers.programs import Function, size_of
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import PULLBACK
from fastad.primitives.effects import CALLBACK
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.reduction import matmul
from fastad.primitives.rules import Batched
from fastad.primitives.shape import iota, permute, reshape


def identity(size: int) -> Value:
    return ew.cast(ew.equal(iota((size, size), 0), iota((size, size), 1)), FLOAT)


def flat(x: Value) -> Value:
    if x.dtype.kind == "c":
        raise unsupported(
            "an integral cannot be differentiated in a complex parameter",
            "Pass the real and imaginary parts, and join them inside the function.",
            current_location(),
        )
    return reshape(ew.cast(x, FLOAT), (size_of(x),))


class Slope:
    """A function's flattened result at a point, and its derivative in some of its inputs.

    `moving` has a flag for each parameter and then for each variable. Those inputs are taken
    together, as one flat vector.
    """

    def __init__(self, function: Function, point: Sequence[Value], moving: Sequence[bool]) -> None:
        inputs = [*function.values, *point]
        self.moving = [x for x, flag in zip(inputs, moving, strict=True) if flag]
        block = Block(function.block.inputs, function.block.ops, [function.result])
        (result,), self._linear = autodiff.linearize(block, inputs, moving)
        self.value = flat(result)
        self._primitives = {op.primitive for op in walk(self._linear)}

    @classmethod
    def in_parameters(
        cls, function: Function, point: Sequence[Value], tangents: Sequence[Value | None]
    ) -> Slope:
        return cls(function, point, [t is not None for t in tangents] + [False] * len(point))

    @classmethod
    def in_last_variable(cls, function: Function, point: Sequence[Value]) -> Slope:
        return cls(function, point, [False] * (len(function.block.inputs) - 1) + [True])

    @property
    def is_reverse_only(self) -> bool:
        return PULLBACK in self._primitives

    def along(self, tangents: Sequence[Value]) -> Value:
        """Return the tangent of the result. Reverse mode can run this backwards."""
        return flat(Copier().inline(self._linear, tangents)[0])

    def push(self, direction: Value) -> Value:
        parts, start = [], 0
        for x in self.moving:
            part = take(direction, along(direction.shape, 0, Span(start, size_of(x))))
            parts.append(ew.cast(reshape(part, x.shape), x.dtype))
            start += size_of(x)
        return self.along(parts)

    def pull(self, weights: Value) -> Value:
        (like,) = self._linear.outputs
        cotangent = ew.cast(reshape(weights, like.shape), like.dtype)
        return concatenate([flat(x) for x in autodiff.transpose(self._linear, [cotangent])], 0)

    def push_rows(self, directions: Value) -> Value:
        if self.is_reverse_only:
            return matmul(directions, self.rows(), strong=True)
        return _each_row(self.push, directions)

    def rows(self) -> Value:
        """Return the transposed Jacobian: a row for each element of the inputs."""
        inputs, outputs = sum(map(size_of, self.moving)), size_of(self.value)
        if self.is_reverse_only or (outputs < inputs and CALLBACK not in self._primitives):
            return permute(_each_row(self.pull, identity(outputs)), (1, 0))
        return _each_row(self.push, identity(inputs))


def _each_row(function: Callable[[Value], Value], matrix: Value) -> Value:
    block = build([ArrayType(FLOAT, matrix.shape[1:])], lambda row: [function(row)])
    return autodiff.batch(block, matrix.shape[0], [Batched(matrix)])[0]
