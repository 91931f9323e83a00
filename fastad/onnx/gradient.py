"""The `Gradient` operator.

`xs` and `zs` cut the graph, and the part between the cut and `y` is a function of the values at
the cut. It is run again on the node's inputs, which may differ from the graph's values there.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

import fastad
from fastad.onnx.failures import malformed
from fastad.onnx.graph import Graph, Node, Scope
from fastad.onnx.tracing import traced

# Gives the node that computes a value, or None for one that the graph is given.
Producer = Callable[[str], Node | None]


def _upstream(name: str, cut: Collection[str], producer: Producer) -> tuple[list[Node], set[str]]:
    """Return the nodes that lead to a value, each after those it reads, and where they start."""
    ordered: dict[Node, None] = {}
    entered: set[Node] = set()
    sources: set[str] = set()
    pending: list[str | Node] = [name]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            ordered[item] = None
        elif item in cut or (node := producer(item)) is None:
            sources.add(item)
        elif node not in entered:
            entered.add(node)
            pending += [node, *sorted(node.reads)]
    return list(ordered), sources


def _without_outputs(node: Node, cut: Collection[str]) -> Node:
    """A node with several outputs may be needed for one, while another is fed."""
    outputs = ["" if name in cut else name for name in node.outputs]
    return Node(node.label, node.inputs, outputs, node.run, node.captured, node.steering)


def gradient_node(
    node: onnx.NodeProto,
    label: str,
    attributes: Mapping[str, Any],
    producer: Producer,
    inputs: Collection[str],
    visible: Collection[str],
) -> Node:
    """`inputs` are those that the graph must be fed, and `visible` all the names in its scope."""
    xs, y = attributes["xs"], attributes["y"]
    cut: Sequence[str] = [*xs, *attributes.get("zs", [])]
    if unknown := [name for name in (*cut, y) if name not in visible]:
        raise malformed(f"{label} names {unknown[0]!r}, which is not in the graph")
    if len(set(cut)) < len(cut):
        raise malformed(f"{label} names a tensor twice in xs and zs, {cut}")
    if len(node.input) != len(cut) or not all(node.input) or len(node.output) > len(xs):
        raise malformed(
            f"{label} needs an input for each of xs and zs, {cut}, and at most an output for each "
            f"of xs, but has the inputs {list(node.input)} and the outputs {list(node.output)}"
        )
    for name in cut:
        others = set(cut) - {name}
        if (sources := _upstream(name, others, producer)[1]) and sources <= others:
            raise malformed(
                f"{label} has {name!r} in xs or zs, but it follows from {sorted(sources)}, "
                "so it is not an independent variable"
            )
    nodes, sources = _upstream(y, cut, producer)
    if missing := sorted(sources.intersection(inputs).difference(cut)):
        raise malformed(f"in {label}, {y!r} depends on {missing}, which xs and zs leave out")
    graph = Graph(cut, [y], [_without_outputs(each, cut) for each in nodes])
    wanted = [x for x, output in zip(xs, node.output, strict=False) if output]

    def run(values: Scope, fed: list[Any]) -> list[Any]:
        point = dict(zip(cut, fed, strict=True))

        def total(variables: dict[str, Any]) -> Any:
            return np.sum(traced(graph.run(point | variables, values)[0]))

        gradients = fastad.grad(total)({name: traced(point[name]) for name in wanted})
        return [gradients.get(name) for name in xs]

    captured = graph.captured
    return Node(
        label, list(node.input), list(node.output), run, captured, graph.steering & captured
    )
