"""ONNX's tensors, types and attributes as NumPy's and Python's."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from fastad.onnx.failures import malformed, not_supported
from fastad.onnx.tracing import is_supported


def dtype_of(code: int, user: str = "a tensor") -> np.dtype:
    if code == TensorProto.UNDEFINED or code not in TensorProto.DataType.values():
        raise malformed(f"{user} has the unknown element type {code}")
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    if not is_supported(dtype):
        raise not_supported(
            f"the element type {TensorProto.DataType.Name(code)}, which {user} has",
            "Use bool, integers of 8 to 64 bits, or floats of 16 to 64 bits.",
        )
    return dtype


def is_float(dtype: np.dtype) -> bool:
    # NumPy gives bfloat16 no kind.
    return dtype.kind not in "biuc"


def check_type(kind: onnx.TypeProto, user: str) -> None:
    field = kind.WhichOneof("value")
    if field in ("sequence_type", "optional_type"):
        check_type(getattr(kind, field).elem_type, user)
    elif field not in (None, "tensor_type"):
        raise not_supported(f"values of {field}, such as {user}")
    elif kind.tensor_type.elem_type:
        dtype_of(kind.tensor_type.elem_type, user)


def shape_of(kind: onnx.TypeProto) -> tuple[int | None, ...] | None:
    """Return a declared shape, with None for whatever it leaves open."""
    if not kind.tensor_type.HasField("shape"):
        return None
    axes = kind.tensor_type.shape.dim
    return tuple(
        x.dim_value if x.HasField("dim_value") and x.dim_value >= 0 else None for x in axes
    )


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, tuple) and value:
        element = type_of(value[0])
        element.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(element)
    if isinstance(value, tuple):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(1, None))
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def array_of(tensor: TensorProto | onnx.SparseTensorProto) -> np.ndarray:
    if isinstance(tensor, onnx.SparseTensorProto):
        return _dense(tensor)
    name = f"the tensor {tensor.name!r}"
    dtype_of(tensor.data_type, name)
    try:
        array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise malformed(f"the data of {name} do not fit its shape: {error}") from None
    if array.shape != tuple(tensor.dims):
        raise malformed(f"{name} has the shape {tuple(tensor.dims)}")
    return array


def _dense(tensor: onnx.SparseTensorProto) -> np.ndarray:
    values, indices, shape = array_of(tensor.values), array_of(tensor.indices), tuple(tensor.dims)
    try:
        flat = np.zeros(math.prod(shape), values.dtype)
        flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, shape)] = values
    except (ValueError, IndexError) as error:
        raise malformed(f"the sparse tensor {tensor.values.name!r}: {error}") from None
    return flat.reshape(shape)


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
        return array_of(value)
    if attribute.type == AttributeProto.STRINGS:
        return [text.decode(errors="replace") for text in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
