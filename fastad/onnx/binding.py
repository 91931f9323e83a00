"""Fitting a node's inputs and attributes to the parameters of its operator's function."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import onnx
from onnx.defs import OpSchema

from fastad.onnx.failures import not_supported
from fastad.onnx.graph import Graph, Node, Scope, Subgraph
from fastad.onnx.table import Operator
from fastad.onnx.tracing import is_traced, traced

_signature = functools.cache(inspect.signature)


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return annotation, *typing.get_args(annotation)


def _conversion(annotation: Any) -> Callable[[Any], Any] | None:
    marked = [x for x in _alternatives(annotation) if typing.get_origin(x) is Annotated]
    return marked[0].__metadata__[0] if marked else None


def _check_attribute(
    parameter: inspect.Parameter | None, name: str, value: Any, label: str
) -> None:
    if parameter is None:
        raise not_supported(f"the attribute {name} of {label}")
    for annotation in _alternatives(parameter.annotation):
        if typing.get_origin(annotation) is Literal:
            choices = typing.get_args(annotation)
            if any(x not in choices for x in (value if isinstance(value, list) else [value])):
                raise not_supported(
                    f"the attribute {name}={value!r} of {label}", f"Use one of {choices}."
                )


def _type_sources(schema: OpSchema, count: int) -> list[int | None]:
    """Return, for each output, an input that must have the same element type, if there is one."""
    inputs = [x.type_str if x.is_homogeneous else None for x in schema.inputs]
    outputs = [schema.outputs[min(k, len(schema.outputs) - 1)].type_str for k in range(count)]
    return [inputs.index(kind) if kind in inputs else None for kind in outputs]


def _is_tensor(x: Any) -> bool:
    return is_traced(x) or isinstance(x, np.ndarray | np.generic)


def _typed(result: Any, inputs: Sequence[Any], source: int | None) -> Any:
    """Undo NumPy's promotions, as of a sum of small integers or a product of half floats."""
    like: Any = inputs[source] if source is not None and source < len(inputs) else None
    is_promoted = _is_tensor(result) and _is_tensor(like) and result.dtype != like.dtype
    return result.astype(like.dtype) if is_promoted else result


def bind(
    node: onnx.NodeProto, label: str, schema: OpSchema, found: Operator, attributes: dict[str, Any]
) -> Node:
    """The function returns one value, or a list with one for each output."""
    parameters = _signature(found.function).parameters
    named = {**_signature(found.options_of or found.function).parameters, **parameters}
    for name, value in attributes.items():
        _check_attribute(named.get(name), name, value, label)
    graphs = {name: x for name, x in attributes.items() if isinstance(x, Graph)}
    options = attributes | ({"outputs": len(node.output)} if "outputs" in parameters else {})
    conversions = {
        position: conversion
        for position, x in enumerate(parameters.values())
        if x.kind is x.POSITIONAL_OR_KEYWORD and (conversion := _conversion(x.annotation))
    }
    sources = _type_sources(schema, len(node.output))

    def run(values: Scope, inputs: list[Any]) -> list[Any]:
        arguments = list(inputs)
        data = [k for k, x in enumerate(inputs) if k not in conversions and _is_tensor(x)]
        if not found.mixes and any(is_traced(inputs[k]) for k in data):
            for k in data:
                arguments[k] = traced(inputs[k])
        for k, conversion in conversions.items():
            if k < len(inputs) and inputs[k] is not None:
                arguments[k] = conversion(inputs[k])
        subgraphs = {k: Subgraph(x, values, f"{label} at {id(x):#x}") for k, x in graphs.items()}
        result = found.function(*arguments, **options | subgraphs)
        results = result if isinstance(result, list) else [result]
        return [_typed(x, inputs, source) for x, source in zip(results, sources, strict=False)]

    captured = frozenset().union(*(graph.captured for graph in graphs.values()))
    steering = {name for k, name in enumerate(node.input) if k in conversions}
    steering.update(*(graph.steering & captured for graph in graphs.values()))
    return Node(label, list(node.input), list(node.output), run, captured, frozenset(steering))
