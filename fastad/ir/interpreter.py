"""Runs the IR with NumPy. Compiled code is tested against this."""

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastad.ir.builder import at
from fastad.ir.nodes import Block, Op, Value, map_values

# Whether programs are to be interpreted instead of compiled.
interpreting = contextvars.ContextVar("interpreting", default=False)


class Interpreter:
    def __init__(self) -> None:
        self.values: dict[Value, Any] = {}

    def __getitem__(self, value: Value) -> Any:
        return self.values[value]

    def index(self, value: Value) -> Any:
        return self[value] if value.shape else int(self[value])

    def run(self, block: Block, *arguments: Any) -> list[Any]:
        for value, argument in zip(block.inputs, arguments, strict=True):
            self.values[value] = np.asarray(argument, value.dtype)
        for op in block.ops:
            self.execute(op)
        return [self[value] for value in block.outputs]

    def execute(self, op: Op) -> None:
        params = {
            name: functools.partial(self.run, param)
            if isinstance(param, Block)
            else map_values(self.index, param)
            for name, param in op.params.items()
        }
        operands = [self[value] for value in op.operands]
        with np.errstate(all="ignore"), at(op.location):
            results = op.primitive.evaluate(*operands, **params)
        if not isinstance(results, list):
            results = [] if results is None else [results]
        for value, result in zip(op.results, results, strict=True):
            self.values[value] = result if value.is_buffer else np.asarray(result, value.dtype)


def interpret(program: Block, arguments: Sequence[Any]) -> list[np.ndarray]:
    """Return the program's outputs, as fresh arrays."""
    return [np.array(output, order="C") for output in Interpreter().run(program, *arguments)]
