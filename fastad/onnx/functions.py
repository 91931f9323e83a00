"""The bodies of operators that are functions, whether a schema or the model defines them."""

from collections.abc import Mapping, Sequence

import onnx
from onnx.defs import OpSchema

from fastad.onnx.reading import parts_of


def _latest(versions: Sequence[int], opset: int) -> int | None:
    """A body may need a later opset than its operator does, and still means the same."""
    return max((x for x in versions if x <= opset), default=min(versions, default=None))


def fixed_body(schema: OpSchema, opset: int) -> onnx.FunctionProto | None:
    version = _latest(schema.function_opset_versions, opset)  # type: ignore[attr-defined]
    if version is None:
        return None
    text = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    return onnx.FunctionProto.FromString(text)


def typed_body(
    schema: OpSchema, opset: int, node: onnx.NodeProto, types: Sequence[onnx.TypeProto]
) -> onnx.FunctionProto | None:
    """Return the body that a schema makes for one node and the types of its inputs, if it can."""
    version = _latest(schema.context_dependent_function_opset_versions, opset)  # type: ignore[attr-defined]
    try:
        text = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.SerializeToString(), [kind.SerializeToString() for kind in types]
        )
    except (RuntimeError, ValueError, onnx.shape_inference.InferenceError):
        return None
    body = onnx.FunctionProto.FromString(text)
    return body if body.node else None


def instance(
    function: onnx.FunctionProto, attributes: Mapping[str, onnx.AttributeProto]
) -> onnx.GraphProto:
    """Return a body as a graph, with the caller's attributes in place of references to them."""
    given = {default.name: default for default in function.attribute_proto} | dict(attributes)
    graph = onnx.GraphProto(
        node=function.node,
        input=[onnx.ValueInfoProto(name=name) for name in function.input],
        output=[onnx.ValueInfoProto(name=name) for name in function.output],
    )
    for node in list(parts_of(graph, onnx.NodeProto)):
        for position in reversed(range(len(node.attribute))):
            attribute = node.attribute[position]
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                del node.attribute[position]
    return graph
