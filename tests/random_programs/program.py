"""A program is Python source that defines `f`. Its annotations say what data it needs:

SEED = 7
model.rate: float
def f(x: Array((3, 5), "float32", "F"), k: int):
    return (model.rate * x[k % 3],)
"""

import ast
import linecache
import math
import random
import types
import zlib
from typing import NamedTuple

import numpy as np

LAYOUTS = ("C", "F", "reversed", "strided")
AWKWARD = (0.0, -0.0, 1.0, 1.0, -1.0, np.inf, -np.inf, np.nan)
FILE = "random_program.py"
# How many inputs that a trace may have fixed are changed, one call after another.
MOST_CHANGES = 2


class Array(NamedTuple):
    shape: tuple
    dtype: str
    layout: str
    # Whether it has ties, zeros, infinities and NaN. Only values are then checked.
    is_awkward: bool = False


class Point(NamedTuple):
    """The data of one call. It differs from the first in the inputs `changed`.

    With `is_fresh`, all arrays and float arguments have new contents, which needs no new trace.
    """

    is_fresh: bool = False
    changed: tuple = ()


def without_unused_inputs(module):
    """The source of a syntax tree, which loses the inputs that `f` does not mention."""
    function = module.body[-1]
    parts = (x for statement in function.body for x in ast.walk(statement))
    used = {ast.unparse(x) for x in parts if _is_name_like(x)}
    function.args.args = [x for x in function.args.args if x.arg in used]
    module.body = [
        x for x in module.body if not isinstance(x, ast.AnnAssign) or ast.unparse(x.target) in used
    ]
    return ast.unparse(module) + "\n"


def _is_name_like(node):
    is_part = isinstance(node, ast.Attribute | ast.Subscript)
    return isinstance(node.value if is_part else node, ast.Name)


def laid_out(array, layout):
    if layout == "reversed":
        return np.flip(np.flip(array).copy())
    if layout == "strided":
        return np.repeat(array, 2, axis=-1)[..., ::2]
    return np.array(array, order=layout)


class Program:
    def __init__(self, source):
        self.source = source
        seed, *captured, function = ast.parse(source).body
        self.seed = seed.value.value
        read = lambda node: eval(ast.unparse(node.annotation), {"Array": Array})
        self.captured = {ast.unparse(x.target): read(x) for x in captured}
        self.parameters = {x.arg: read(x) for x in function.args.args}
        self.inputs = self.captured | self.parameters
        self.differentiated = [
            name
            for name, kind in self.parameters.items()
            if kind is float or "float" in getattr(kind, "dtype", "")
        ]
        self.is_single, self.is_awkward = "float32" in source, "is_awkward" in source

    @property
    def points(self):
        """One input changes at a time, since a new trace for another would hide a missing guard."""
        names = sorted(self.inputs, key=lambda name: random.Random(f"{self.seed}{name}").random())
        numbers = [x for x in names if not isinstance(self.inputs[x], Array) and x != "t"]
        arrays = [x for x in names if isinstance(self.inputs[x], Array)]
        changes = (numbers + arrays[:1])[:MOST_CHANGES]
        later = [Point(True, tuple(changes[: k + 1])) for k in range(len(changes))]
        return [Point(), Point(True), *later]

    def random(self, *keys):
        return np.random.default_rng([self.seed, zlib.crc32(repr(keys).encode())])

    def value(self, name, point, convert=lambda name, x: x):
        """A changed number has another value, and a changed array another layout."""
        kind, is_changed = self.inputs[name], name in point.changed
        if kind is int:
            return int(self.random(name).permutation(10)[int(is_changed)])
        if kind is bool:
            return bool(self.random(name).integers(2)) != is_changed
        if kind is float:
            is_new = is_changed or (point.is_fresh and name in self.parameters)
            return convert(name, self.random(name, is_new).uniform(-1, 1))
        rng = self.random(name, point.is_fresh)
        if "float" in kind.dtype:
            array = rng.uniform(-1.5, 1.5, kind.shape)
            if kind.is_awkward:
                array = np.where(array > 0.9, rng.choice(AWKWARD, kind.shape), array)
            array = convert(name, array.astype(kind.dtype))
        else:
            low, high = (0, 2) if kind.dtype == "bool" else (-40, 200)
            array = rng.integers(low, high, kind.shape).astype(kind.dtype)
        return laid_out(array, LAYOUTS[LAYOUTS.index(kind.layout) - is_changed])

    def direction(self, name, which):
        kind = self.parameters[name]
        if kind is float:
            return self.random(name, which).uniform(-1, 1)
        return self.random(name, which).uniform(-1, 1, kind.shape).astype(kind.dtype)

    def weights(self, position, shape):
        return self.random("weights", position).uniform(0.5, 1.5, shape)


class Module:
    """One loaded copy of a program. `tree` and `names` may stand in for its code and globals."""

    def __init__(self, program, has_source=True, tree=None, names=None):
        self.program, self.held = program, {}
        self.names = {"__name__": "random_program", "math": math, "np": np, "Array": Array}
        self.names |= {"model": types.SimpleNamespace(), "table": {}} | (names or {})
        lines = program.source.splitlines(keepends=True)
        linecache.cache[FILE] = len(program.source), None, lines, FILE
        file = FILE if has_source else "<string>"
        exec(compile(tree or program.source, file, "exec"), self.names)
        self.f = self.names["f"]

    def prepare(self, point, convert=lambda name, x: x):
        """Set the captured data, in place where it can be, and return all inputs by name."""
        values = {name: self.program.value(name, point, convert) for name in self.program.inputs}
        for name in self.program.captured:
            old, new = self.held.get(name), values[name]
            if isinstance(old, np.ndarray) and old.strides == new.strides:
                old[...], values[name] = new, old
            self.held[name] = values[name]
            exec(f"{name} = value", {"value": values[name]}, self.names)
        return values
