"""Small models for tests, from ONNX's text format or from one node."""

import numpy as np
import onnx
from onnx import helper

import fastad

HEADER = (
    """<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.preview.training": 1, "own": 1]>"""
)


def parse(text, opset=22):
    return onnx.parser.parse_model(HEADER.format(opset=opset) + text)


def loaded(text, opset=22):
    return fastad.onnx.load(parse(text, opset))


def single_node(operator, inputs, outputs=1, opset=22, **attributes):
    """Return a model of one node. Its inputs are the arrays among `inputs`, named by position.

    A list is an initializer, and None is left out.
    """
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    fed, constants = [], []
    for name, x in zip(names, inputs, strict=True):
        if isinstance(x, list):
            array = np.array(x, np.float32 if isinstance(x[0], float) else None)
            constants.append(onnx.numpy_helper.from_array(array, name))
        elif x is not None:
            kind = helper.np_dtype_to_tensor_dtype(x.dtype)
            fed.append(helper.make_tensor_value_info(name, kind, x.shape))
    results = [onnx.ValueInfoProto(name=f"y{k}") for k in range(outputs)]
    node = helper.make_node(operator, names, [y.name for y in results], **attributes)
    graph = helper.make_graph([node], "g", fed, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
