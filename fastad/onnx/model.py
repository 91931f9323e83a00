"""The function that a loaded model is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

import fastad
from fastad.onnx import tensors
from fastad.onnx.checking import checked
from fastad.onnx.planning import constants_of, plan_model
from fastad.onnx.reading import Source, read
from fastad.onnx.tracing import Immutable, is_tracing, traced


def load(model_or_path: Source) -> "Model":
    """Return an ONNX model as a compiled function, which every transform accepts.

    The model is a `ModelProto`, the path of a file, or a file's bytes. `UnsupportedError` names an
    operator, opset, attribute or type that fastad lacks, and a malformed model raises `ValueError`.
    """
    return Model(read(model_or_path))


class Model(Immutable):
    """Takes inputs by position or name, and returns its one output or a tuple of them all.

    Any initializer can be replaced by name too, as in `model(x, **weights)`.
    """

    def __init__(self, proto: onnx.ModelProto) -> None:
        outline, constants = checked(proto), constants_of(proto.graph)
        self._proto, self._graph = proto, plan_model(outline, constants)
        self._types = {name: tensors.type_of(x) for name, x in constants.items()}
        self._types |= {value.name: value.type for value in outline.graph.input}
        # An input with an initializer has a default, so those come last.
        listed = [value.name for value in proto.graph.input]
        self._positional = sorted(listed, key=constants.__contains__)
        self._compiled = fastad.jit(self)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs that have no initializer, in order."""
        return tuple(name for name in self._positional if name not in self._graph.constants)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs, in order."""
        return tuple(self._graph.outputs)

    def weights(self) -> dict[str, np.ndarray]:
        """Return copies of the float initializers by name, but for those that set a shape."""
        steering = self._graph.steering
        return {
            name: (traced(x) if is_tracing() else x).copy()
            for name, x in self._graph.constants.items()
            if tensors.is_float(x.dtype) and name not in steering
        }

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return self._compiled(*args, **kwargs)
        given = {k: _as_input(k, x, self._types[k]) for k, x in self._named(args, kwargs).items()}
        with np.errstate(all="ignore"):
            results = tuple(map(_as_output, self._graph.run(given, {})))
        return results[0] if len(results) == 1 else results

    def _named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            raise TypeError(f"the model has the inputs {self.inputs}, but got {len(args)} values")
        named = dict(zip(self._positional, args, strict=False))
        for name in kwargs:
            if name in named:
                raise TypeError(f"the input {name!r} is given both by position and by name")
            if name not in self._types:
                raise TypeError(f"{name!r} is neither an initializer nor one of {self.inputs}")
        optional = [name for name in self.inputs if self._types[name].HasField("optional_type")]
        named = dict.fromkeys(optional) | named | kwargs
        if missing := [name for name in self.inputs if name not in named]:
            raise TypeError(f"the model needs values for the inputs {missing}")
        return named

    def __reduce__(self) -> Any:
        return Model, (self._proto,)

    def __repr__(self) -> str:
        return f"<fastad.onnx model from {self.inputs} to {self.outputs}>"


def _as_input(name: str, value: Any, kind: onnx.TypeProto) -> Any:
    if kind.HasField("optional_type"):
        return None if value is None else _as_input(name, value, kind.optional_type.elem_type)
    if value is None:
        raise TypeError(f"the input {name!r} is not optional, but got None")
    if kind.HasField("sequence_type"):
        if not isinstance(value, list | tuple):
            raise TypeError(f"the input {name!r} is a sequence, so pass a list of arrays")
        # Exporters often declare the shape of one element only.
        element = onnx.helper.make_tensor_type_proto(
            kind.sequence_type.elem_type.tensor_type.elem_type, None
        )
        return tuple(_as_input(name, item, element) for item in value)
    array, dtype = (
        traced(value),
        tensors.dtype_of(kind.tensor_type.elem_type, f"the input {name!r}"),
    )
    is_rounded = tensors.is_float(dtype) and array.dtype.kind != "c"
    if not is_rounded and not np.can_cast(array.dtype, dtype):
        raise TypeError(f"the input {name!r} takes {dtype}, but got {array.dtype}; use .astype")
    shape, declared = tuple(map(int, array.shape)), tensors.shape_of(kind)
    if declared is not None and (
        len(shape) != len(declared)
        or any(wanted not in (None, n) for wanted, n in zip(declared, shape, strict=True))
    ):
        raise ValueError(f"the input {name!r} takes the shape {declared}, but got {shape}")
    return array.astype(dtype).reshape(shape)


def _as_output(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_as_output, value))
    return None if value is None else traced(value).copy()[()]
