"""Compiles and runs just the part of an unfinished program that some values need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastad.compiler.pipeline import compile_program
from fastad.ir import Block, Copier, Op, Value, building
from fastad.ir.analysis import written_buffers
from fastad.ir.nodes import CONSTANT, values_in
from fastad.ir.types import is_static


class _Slice(Copier):
    def __init__(self, known: Mapping[Value, Any], sources: Mapping[Value, Value]) -> None:
        super().__init__()
        self.known, self.sources = known, sources
        self.live: set[Value] = set()
        self.given: list[Value] = []

    def source_of(self, value: Value) -> Value:
        while value in self.sources:
            value = self.sources[value]
        return value

    def __getitem__(self, value: Value) -> Value:
        return super().__getitem__(self.source_of(value))

    def need(self, value: Value) -> None:
        value = self.source_of(value)
        is_constant = value.op is not None and value.op.primitive is CONSTANT
        if value.is_buffer or is_constant or value not in self.known or not is_static(value.shape):
            self.live.add(value)
            for extent in values_in(value.shape):
                self.need(extent)
        elif value not in self.values:
            self.values[value] = Value(value.type)
            self.given.append(value)


def evaluate_compiled(
    ops: Sequence[Op],
    values: Sequence[Value],
    effect: Op | None,
    known: Mapping[Value, Any],
    sources: Mapping[Value, Value],
) -> Sequence[np.ndarray]:
    """Return the values, and run `effect`. `sources` gives what inner blocks' inputs stand for."""
    part, kept = _Slice(known, sources), []
    for value in values:
        part.need(value)
    for op in reversed(ops):
        if op is effect or not part.live.isdisjoint((*op.results, *written_buffers(op))):
            kept.append(op)
            for value in op.uses:
                part.need(value)
    with building(Block(part.all(part.given))) as program:
        part.copy_all(reversed(kept))
        program.outputs = part.all(values)
    return compile_program(program)(*(np.asarray(known[x], order="C") for x in part.given))
