"""Turning ONNX's graphs into ones that run, and refusing whatever could not."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

import fastad.onnx.operators  # noqa: F401  (fills the table)
from fastad.onnx import functions, table, tensors
from fastad.onnx.binding import bind
from fastad.onnx.checking import domain_of, opsets_of
from fastad.onnx.failures import malformed, not_supported
from fastad.onnx.gradient import gradient_node
from fastad.onnx.graph import Graph, Node, Scope, needed

FunctionKey = tuple[str, str, str]
# The attributes that hold an element type.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "precision")


@dataclass(frozen=True)
class Context:
    opsets: Mapping[str, int]
    functions: Mapping[FunctionKey, onnx.FunctionProto]
    # Every name in scope, with its type as far as that is known.
    types: Mapping[str, onnx.TypeProto] = field(default_factory=dict)
    # The model's functions whose bodies this lies in.
    callers: tuple[FunctionKey, ...] = ()


def constants_of(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    dense = {tensor.name: tensors.array_of(tensor) for tensor in graph.initializer}
    return dense | {x.values.name: tensors.array_of(x) for x in graph.sparse_initializer}


def plan_model(model: onnx.ModelProto, constants: Mapping[str, np.ndarray]) -> Graph:
    local = {(x.domain, x.name, x.overload): x for x in model.functions}
    return _plan_graph(model.graph, Context(opsets_of(model), local), constants)


def _label(node: onnx.NodeProto) -> str:
    if node.name:
        return f"the {node.op_type} node {node.name!r}"
    return f"the {node.op_type} node that gives {next(filter(None, node.output), '')!r}"


def _plan_graph(
    graph: onnx.GraphProto, context: Context, constants: Mapping[str, np.ndarray]
) -> Graph:
    positions = {name: k for k, node in enumerate(graph.node) for name in node.output if name}
    declared = {x.name: x.type for x in (*graph.output, *graph.value_info, *graph.input)}
    types = {**context.types, **dict.fromkeys(positions, onnx.TypeProto()), **declared}
    context = replace(context, types=types | {k: tensors.type_of(x) for k, x in constants.items()})
    inputs = [value.name for value in graph.input]
    planned: dict[int, Node | None] = {}

    # The `y` of a Gradient node may come from a later node, so nodes are planned on demand.
    def plan(position: int) -> Node:
        node = graph.node[position]
        if position not in planned:
            planned[position] = None
            planned[position] = _plan_node(node, context, producer, set(inputs) - set(constants))
        if (result := planned[position]) is None:
            raise malformed(f"the y of {_label(node)} depends on that node's own output")
        return result

    def producer(name: str) -> Node | None:
        return plan(positions[name]) if name in positions else None

    nodes = [plan(position) for position in range(len(graph.node))]
    for name, kind in declared.items():
        tensors.check_type(kind, f"the value {name!r}")
    outputs = [value.name for value in graph.output]
    return Graph(inputs, outputs, needed(nodes, outputs), constants, [x.type for x in graph.output])


def _plan_node(
    node: onnx.NodeProto, context: Context, producer: Callable[[str], Node | None], fed: set[str]
) -> Node:
    label, domain = _label(node), domain_of(node.domain)
    given = {attribute.name: attribute for attribute in node.attribute}
    if (key := (node.domain, node.op_type, node.overload)) in context.functions:
        if key in context.callers:
            raise malformed(f"the function {node.op_type} calls itself")
        inner = replace(context, callers=(*context.callers, key))
        return _call(node, label, _plan_function(context.functions[key], given, inner))

    opset = context.opsets.get(domain, 0)
    missing = f"the operator {node.op_type} in opset {opset} of {domain or 'ai.onnx'}"
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, domain)
    except onnx.defs.SchemaError:
        raise not_supported(missing) from None
    if table.is_obsolete(schema):
        remedy = f"Convert the model to opset {table.OLDEST} or later, with onnx.version_converter."
        raise not_supported(missing, remedy)
    defaults = {k: x.default_value for k, x in schema.attributes.items() if x.default_value.type}
    attributes = defaults | given
    for name in attributes.keys() & _TYPE_ATTRIBUTES:
        if attributes[name].i:
            tensors.dtype_of(attributes[name].i, f"the attribute {name} of {label}")

    if (domain, node.op_type) == (table.TRAINING, "Gradient"):
        return gradient_node(node, label, _values(given, context), producer, fed, context.types)
    if found := table.find(schema):
        return bind(node, label, schema, found, _values(attributes, context))
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return _typed_call(node, label, schema, attributes, context)
    if body := functions.fixed_body(schema, opset):
        return _call(node, label, _plan_function(body, attributes, context))
    raise not_supported(missing)


def _values(attributes: Mapping[str, onnx.AttributeProto], context: Context) -> dict[str, Any]:
    return {
        name: _plan_graph(x.g, context, constants_of(x.g))
        if x.type == onnx.AttributeProto.GRAPH
        else tensors.attribute_value(x)
        for name, x in attributes.items()
    }


def _plan_function(
    function: onnx.FunctionProto, attributes: Mapping[str, onnx.AttributeProto], context: Context
) -> Graph:
    inner = replace(context, opsets={**context.opsets, **opsets_of(function)}, types={})
    try:
        return _plan_graph(functions.instance(function, attributes), inner, {})
    except Exception as error:
        error.add_note(f"In the body of the function {function.name}.")
        raise


def _run_body(body: Graph, inputs: Sequence[Any]) -> list[Any]:
    return body.run(dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False)), {})


def _steering(node: onnx.NodeProto, body: Graph | None) -> frozenset[str]:
    pairs = zip(node.input, body.inputs, strict=False) if body else ()
    return frozenset(outer for outer, inner in pairs if body and inner in body.steering)


def _call(node: onnx.NodeProto, label: str, body: Graph) -> Node:
    if len(node.input) > len(body.inputs) or len(node.output) > len(body.outputs):
        raise malformed(f"{label} has more inputs or outputs than its function")
    body = _for_outputs(body, node)
    run = lambda values, inputs: _run_body(body, inputs)
    return Node(label, list(node.input), list(node.output), run, steering=_steering(node, body))


def _for_outputs(body: Graph, node: onnx.NodeProto) -> Graph:
    """Drop the outputs that the caller leaves out, which a body may not even define."""
    outputs = [
        inner if outer else "" for inner, outer in zip(body.outputs, node.output, strict=False)
    ]
    return replace(body, outputs=outputs, nodes=needed(body.nodes, filter(None, outputs)))


def _typed_call(
    node: onnx.NodeProto,
    label: str,
    schema: OpSchema,
    attributes: Mapping[str, onnx.AttributeProto],
    context: Context,
) -> Node:
    """The body depends on the inputs' types, of which only a call is sure to know all."""
    opset = context.opsets[schema.domain]

    @functools.lru_cache(maxsize=16)
    def body_for(*types: bytes) -> Graph | None:
        function = functions.typed_body(
            schema, opset, node, [*map(onnx.TypeProto.FromString, types)]
        )
        return function and _for_outputs(_plan_function(function, attributes, context), node)

    def run(values: Scope, inputs: list[Any]) -> list[Any]:
        body = body_for(*(tensors.type_of(x).SerializeToString() for x in inputs))
        if body is None:
            raise not_supported(f"{label}, as ONNX has no body for its attributes and inputs")
        return _run_body(body, inputs)

    # What the inferred types give is planned now, so that a gap in it is named at once.
    types = [context.types.get(name, onnx.TypeProto()) for name in node.input]
    shapes = [tensors.shape_of(kind) for name, kind in zip(node.input, types, strict=True) if name]
    is_typed = all(x.WhichOneof("value") for name, x in zip(node.input, types, strict=True) if name)
    body = body_for(*(kind.SerializeToString() for kind in types)) if is_typed else None
    if body is None and all(shape is not None and None not in shape for shape in shapes):
        names = ", ".join(f"{x.name}={tensors.attribute_value(x)!r}" for x in node.attribute)
        raise not_supported(f"{label} with {names or 'these inputs'}, as ONNX has no body for it")
    return Node(label, list(node.input), list(node.output), run, steering=_steering(node, body))
