"""Holding a model to ONNX's rules, with ONNX's checker and its inference of types."""

import math

import onnx
from onnx import helper

from fastad.onnx.failures import malformed, not_supported
from fastad.onnx.reading import parts_of
from fastad.onnx.table import OPSETS, TRAINING

# Inference reads small initializers, which may be shapes. Large ones would only be copied about.
_LARGE = 1024
_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in owner.opset_import}


def checked(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with the types of its values filled in, and its large initializers as inputs.

    As in other runtimes, the shapes that it declares for anything but its inputs are only hints.
    """
    if not model.HasField("graph"):
        raise malformed("it has no graph")
    for owner in (model, *model.functions):
        _check_opsets(owner)
    outline = _outline(model)
    graph = outline.graph
    nodes = list(parts_of(outline, onnx.NodeProto))
    for each in (*nodes, *parts_of(outline, onnx.OperatorSetIdProto)):
        each.domain = domain_of(each.domain)
    _check_names(outline, nodes)

    # The checker wants a shape for each input and output.
    tensors = [x for x in (*graph.input, *graph.output) if x.type.HasField("tensor_type")]
    shapeless = [x for x in tensors if not x.type.tensor_type.HasField("shape")]
    untyped = [x for x in graph.output if not x.type.WhichOneof("value")]
    untyped += [x for x in tensors if x in graph.output and not x.type.tensor_type.elem_type]
    for value in shapeless:
        value.type.tensor_type.shape.SetInParent()
    for value in untyped:
        value.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, []))
    try:
        onnx.checker.check_model(outline)
        for value in (*shapeless, *graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        for value in untyped:
            value.ClearField("type")
        # Inference leaves the outputs of Gradient without types, and knows no sparse initializer.
        is_strict = not graph.sparse_initializer and all(x.domain != TRAINING for x in nodes)
        return onnx.shape_inference.infer_shapes(outline, is_strict, strict_mode=is_strict)
    except _ERRORS as error:
        raise malformed(str(error).strip()) from None


def _check_opsets(owner: onnx.ModelProto | onnx.FunctionProto) -> None:
    for domain, version in opsets_of(owner).items():
        versions = OPSETS.get(domain, range(version, version + 1))
        if not domain:
            versions = range(versions.start, min(versions.stop, onnx.defs.onnx_opset_version() + 1))
        if version not in versions:
            raise not_supported(
                f"opset {version} of {domain or 'ai.onnx'}",
                f"Export the model for an opset from {versions[0]} to {versions[-1]}, "
                "or convert it with onnx.version_converter.",
            )


def _check_names(model: onnx.ModelProto, nodes: list[onnx.NodeProto]) -> None:
    """Refuse an operator that nothing defines, which the checker would call a mistake or let by."""
    local = {(function.domain, function.name) for function in model.functions}
    for node in nodes:
        if not isinstance(node.op_type, str) or not isinstance(node.domain, str):
            raise malformed(f"the operator name {node.op_type!r} is not text")
        if (node.domain, node.op_type) not in local and not onnx.defs.has(
            node.op_type, node.domain
        ):
            raise not_supported(f"the operator {node.op_type} of {node.domain or 'ai.onnx'}")


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    source = model.graph
    small = [x for x in source.initializer if math.prod(x.dims) <= _LARGE]
    large = [x for x in source.initializer if math.prod(x.dims) > _LARGE]
    graph = helper.make_graph(source.node, "main", source.input, source.output, small)
    graph.sparse_initializer.extend(source.sparse_initializer)
    listed = {value.name for value in source.input}
    graph.input.extend(
        helper.make_tensor_value_info(x.name, x.data_type, x.dims)
        for x in large
        if x.name not in listed
    )
    return onnx.ModelProto(
        # Before version 4, every initializer had to be an input too.
        ir_version=4 if model.ir_version == 3 else model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=graph,
    )
