"""ONNX's interface to a runtime, by which its test runner drives one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from fastad.onnx import table, tensors
from fastad.onnx.model import Model, load


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_arrays, value))
    return None if value is None else np.asarray(value)


def _refuse_options(options: Mapping[str, Any]) -> None:
    # The runner passes its tolerances on to the backend.
    if unknown := sorted(options.keys() - {"rtol", "atol"}):
        raise TypeError(f"fastad's backend has no options {unknown}")


class Prepared(base.BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._outputs = base.namedtupledict("Outputs", model.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list of inputs, a dict of them or one array. Outputs go by place or name."""
        _refuse_options(kwargs)
        if isinstance(inputs, Mapping):
            results = self._model(**inputs)
        else:
            results = self._model(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._outputs(*map(_as_arrays, results if isinstance(results, tuple) else [results]))


class Backend(base.Backend):
    """Runs models through fastad. It calls every model compatible, so that none is skipped."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        _refuse_options(kwargs)
        if not cls.supports_device(device):
            raise ValueError(f"fastad's backend runs on 'CPU', not on {device!r}")
        return Prepared(load(model))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the newest opset or in `opset_version`."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise TypeError(f"the node has the inputs {names}, but got {len(inputs)} values")
            inputs = dict(zip(names, inputs, strict=True))
        values = {k: tuple(x) if isinstance(x, list) else np.asarray(x) for k, x in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, tensors.type_of(x)) for name, x in values.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        newest = min(table.OPSETS[""][-1], onnx.defs.onnx_opset_version())
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", newest)}
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        model = helper.make_model(graph, opset_imports=imports)
        return cls.prepare(model, device, **kwargs).run(values)
