"""Programs rely on each line of `signatures.txt`. One may gain optional parameters, and no more."""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import onnx

import fastad
from fastad.api import explanation


def described(name, x):
    if isinstance(x, type) and issubclass(x, Exception):
        return f"class {name}({x.__base__.__name__})"
    if not callable(x):
        return name
    function = x.__init__.__get__(object()) if isinstance(x, type) else x
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{name}{bare}"


def interface():
    modules = [fastad, fastad.cuda, fastad.dask, fastad.onnx, fastad.ops, fastad.optimize]
    text = '<ir_version: 10, opset_import: ["": 22]> g (float x) => (float y) {y = Abs(x)}'
    owners = {module.__name__: module for module in modules} | {
        "jit()": fastad.jit(np.sin),
        "custom_jvp()": fastad.custom_jvp(np.sin),
        "custom_vjp()": fastad.custom_vjp(np.sin),
        "primitive()": fastad.primitive(np.sin),
        "explain()": fastad.explain(np.sin, 1.0),
        "cache_info()": fastad.cache_info(),
        "onnx.load()": fastad.onnx.load(onnx.parser.parse_model(text)),
        "onnx.Backend": fastad.onnx.Backend,
    }
    for prefix, owner in owners.items():
        for name in sorted(set(dir(owner)) - set(dir(()))):
            if not name.startswith("_"):
                yield described(f"{prefix}.{name}", getattr(owner, name))
    for name in ("Call", "Launch", "Line", "Loop", "Rewrite", "Temporary"):
        fields = dataclasses.fields(getattr(explanation, name))
        yield f"explain()'s {name}: {', '.join(field.name for field in fields)}"


def test_names_and_signatures_are_as_promised():
    promised = Path(__file__).with_name("signatures.txt").read_text(encoding="utf-8")
    assert list(interface()) == promised.splitlines()
