"""The functions that a solver calls, as programs that stand apart from the one around them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.flow.heap import Heap, Unjoinable
from fastad.capture.flow.regions import flush_lists
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.compiler.pipeline import compile_program
from fastad.errors import unsupported
from fastad.ir import (
    FLOAT,
    ArrayType,
    Block,
    Copier,
    Value,
    building,
    constant_of,
    emit,
    free_values,
)
from fastad.ir.analysis import live_block_ops
from fastad.ir.interpreter import interpret, interpreting
from fastad.ir.types import is_static, static, whole
from fastad.library.operands import as_array
from fastad.library.solvers.calls import Declined, Recipe
from fastad.library.subtrace import subtrace
from fastad.primitives.elementwise import cast
from fastad.primitives.indexing import TAKE, take
from fastad.primitives.shape import reshape


def _padded(array: np.ndarray, like: Value) -> np.ndarray:
    """Round each length that varies up to a power of two, since a kernel's inputs are fixed."""
    if not is_static(like.shape):
        pairs = zip(array.shape, like.shape, strict=True)
        room = [0 if isinstance(e, int) else 2 ** (n | 127).bit_length() - n for n, e in pairs]
        array = np.pad(array, [(0, extra) for extra in room])
    return np.require(array, requirements=["C", "A"])


class Program:
    """A block that reads nothing from outside. Its inputs are parameters, then variables."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._compiled: dict[tuple, Callable[..., Sequence[np.ndarray]]] = {}

    def _with_shapes(self, shapes: Sequence[tuple[int, ...]]) -> Block:
        """Return a copy with inputs of fixed shapes, of which it reads the leading parts."""
        copier = Copier()
        with building(Block()) as program:
            for value, shape in zip(self.block.inputs, shapes, strict=True):
                program.inputs.append(given := Value(ArrayType(value.dtype, shape)))
                used = whole(copier.type(value).shape)
                copier.values[value] = given if value.shape == shape else take(given, used)
            program.outputs = copier.inline(self.block, copier.all(self.block.inputs))
        return program

    def _runner(self, parameters: Sequence[np.ndarray]) -> Callable[..., Sequence[np.ndarray]]:
        if interpreting.get():
            return lambda *point: interpret(self.block, [*parameters, *point])
        arrays = list(map(_padded, parameters, self.block.inputs))
        shapes = (
            *(x.shape for x in arrays),
            *(static(x.shape) for x in self.block.inputs[len(arrays) :]),
        )
        if shapes not in self._compiled:
            self._compiled[shapes] = compile_program(self._with_shapes(shapes))
        return functools.partial(self._compiled[shapes], *arrays)

    def __call__(self, parameters: Sequence[np.ndarray]) -> Callable[..., Any]:
        """Return the Python function of the variables that SciPy is given."""
        run = self._runner(parameters)
        variables = [(x.dtype, static(x.shape)) for x in self.block.inputs[len(parameters) :]]

        def function(*point: Any) -> Any:
            # A kernel trusts its inputs' sizes and layout, and SciPy may pass a strided view.
            arrays = [
                np.array(x, dtype, order="C").reshape(shape)
                for x, (dtype, shape) in zip(point, variables, strict=True)
            ]
            outputs = run(*arrays)
            return outputs[0][()] if len(outputs) == 1 else tuple(outputs)

        return function


@dataclass
class Function(Recipe):
    """A program, and the values of its parameters."""

    build: Program

    @property
    def block(self) -> Block:
        return self.build.block

    @property
    def result(self) -> Value:
        """The first output, for the sake of its type."""
        return self.block.outputs[0]

    def __call__(self, *variables: Value) -> Value:
        """Emit the first output, at a point."""
        return Copier().inline(self.block, [*self.values, *variables])[0]


def size_of(value: Value) -> int:
    if not is_static(value.shape):
        raise unsupported(
            "a solver's function returns, or is differentiated in, an array of varying length",
            "Use np.where in place of a mask, or apply the mask inside the function.",
        )
    return math.prod(static(value.shape))


def fixed_floats(x: Any) -> Value:
    """Return an array in float64. A length that is found at run time specialises the trace."""
    array = as_array(x)
    if array.dtype.kind == "c":
        raise Declined("with complex numbers")
    return reshape(cast(array.value, FLOAT), tuple(map(int, array.shape)))


def _narrow(block: Block) -> None:
    """Move out the reads of small parts of outer arrays, since each element costs a sensitivity."""
    free = free_values(block)
    for array in free:
        reads = [op for op in block.ops if array in op.uses]
        if (
            array not in block.outputs
            and all(op.primitive is TAKE and set(op.uses).issubset(free) for op in reads)
            and all(is_static(x.shape) for x in (array, *(op.result for op in reads)))
            and sum(size_of(op.result) for op in reads) < size_of(array)
        ):
            for op in reads:
                block.ops.remove(op)
                emit(op)


def closed(block: Block) -> Function:
    """Make each value that the block reads from outside a parameter, unless it is a constant."""
    block = Block(block.inputs, live_block_ops(block), block.outputs)
    _narrow(block)
    copier, parameters = Copier(), []
    with building(Block()) as program:
        for value in free_values(block):
            if value.is_buffer:
                raise unsupported(
                    "a solver's function reads a list that the loop around it is still filling",
                    "Read the items before calling the solver.",
                )
            if value.op is not None and constant_of(value) is not None:
                copier.copy_all([value.op])
            else:
                parameters.append(value)
                copier.values[value] = Value(copier.type(value))
                program.inputs.append(copier[value])
        variables = [Value(x.type) for x in block.inputs]
        program.inputs += variables
        program.outputs = copier.inline(block, variables)
    return Function(Program(program), parameters)


class _Reach(Heap):
    """What a function can change. An opaque object is used by callbacks, which run each time."""

    def _visit(self, node: Any) -> Iterator[Any]:
        return iter(()) if isinstance(node, Opaque) else super()._visit(node)


def traced(function: Any, variables: Sequence[Tracer], args: Iterable[Any] = ()) -> Function:
    """Trace `function(*variables, *args)`, which returns something like an array."""
    return traced_outputs(function, lambda *x: [function(*x, *args)], variables, args)


def traced_outputs(
    function: Any, call: Callable[..., Iterable[Any]], variables: Sequence[Tracer], args: Any
) -> Function:
    """Trace `call(*variables)`, which applies the user's function and lists its results."""
    flush_lists()
    try:
        heap = _Reach([function, args])
    except Unjoinable:
        raise Declined("of a function that holds an iterator or an object with __slots__") from None
    # A rule for either mode will do, since a Jacobian can be found from both.
    modes = ("either",) * len(current().scope.modes)
    varying = dict.fromkeys(range(len(variables)), "changes from one step of a solver to the next")
    examples = [Tracer(x.value, x.kind) for x in variables]
    inner = subtrace(
        lambda x: [as_array(y) for y in call(*x)], examples, modes, False, varying, speculative=True
    )
    try:
        keeps_state = any(heap.changes())
    except Unjoinable:
        keeps_state = True
    if inner.written or keeps_state:
        raise unsupported(
            "a solver's function changes its argument, or something else that it did not make",
            "Let it work on a copy, and return a new array.",
        )
    if any(y.dtype.kind == "c" for y in inner.results):
        raise Declined("of a complex function")
    return closed(inner.block)


def optional(function: Any, variables: Sequence[Tracer], args: Iterable[Any]) -> Recipe:
    """Trace a Jacobian or the like, which steers the solver but has no part in a derivative."""
    return traced(function, variables, args) if callable(function) else Recipe.of(function)
