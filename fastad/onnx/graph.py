"""A graph that is ready to run, on known or traced tensors.

A value is a tensor, a tuple of tensors for a sequence, or None for an optional that is absent.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from fastad.onnx.tracing import with_known_shape

Scope = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Node:
    label: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    # Takes the graph's values so far and the node's inputs, and returns its outputs.
    run: Callable[[Scope, list[Any]], Sequence[Any]]
    # The values that its subgraphs read, and those of its inputs that must be known.
    captured: frozenset[str] = frozenset()
    steering: frozenset[str] = frozenset()

    @property
    def reads(self) -> set[str]:
        return {*self.inputs, *self.captured} - {""}


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[Node]
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    output_types: Sequence[onnx.TypeProto] = ()

    @property
    def captured(self) -> frozenset[str]:
        """The values that it reads from the graphs around it."""
        defined = {*self.inputs, *self.constants, *(x for n in self.nodes for x in n.outputs)}
        return frozenset(self.outputs).union(*(node.reads for node in self.nodes)) - defined

    @property
    def steering(self) -> frozenset[str]:
        return frozenset().union(*(node.steering for node in self.nodes))

    def run(self, given: Scope, outer: Scope) -> list[Any]:
        values = {**outer, **self.constants, **given, "": None}
        for node in self.nodes:
            try:
                results = node.run(values, [with_known_shape(values[name]) for name in node.inputs])
            except Exception as error:
                error.add_note(f"In {node.label} of the ONNX model.")
                raise
            values.update((name, x) for name, x in zip(node.outputs, results, strict=False) if name)
        return [values[name] for name in self.outputs]


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A graph with the values around it, as an operator gets one that is its attribute."""

    graph: Graph
    outer: Scope
    label: str

    def __call__(self, *inputs: Any) -> list[Any]:
        return self.graph.run(dict(zip(self.graph.inputs, inputs, strict=True)), self.outer)


def needed(nodes: Sequence[Node], outputs: Iterable[str]) -> list[Node]:
    """Return the nodes on which some outputs depend."""
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted |= node.reads
            kept.append(node)
    return kept[::-1]
