"""Writes the function that decides whether a trace fits a call, and fetches its inputs.

def guard(f, args, kwargs):
    try:
        v1 = f.fun
        if not (v1.__code__ is c0): return misfit
        v2 = args[0]
        if not (type(v2) is c1 and v2.shape == c2): return misfit
    except Exception:
        return misfit
    return (v2,), ()

The user's names and values enter as constants, so they are never read as source.
"""

from collections.abc import Callable
from keyword import iskeyword
from typing import Any, NamedTuple

import numpy as np

from fastad.capture import limits
from fastad_kernels.cpu import launcher, support


class Path(NamedTuple):
    """How to reach an outside object on each call.

    `variable` holds it in the guard. `key` names the route, alike in each trace of a function.
    """

    variable: str
    key: tuple

    def __str__(self) -> str:
        return self.variable

    def to_attribute(self, name: str) -> tuple:
        return *self.key, ".", name

    def to_item(self, key: Any) -> tuple:
        return *self.key, repr(key)


FUNCTION, ARGS, KWARGS = (Path(name, (name,)) for name in ("f", "args", "kwargs"))

Guard = Callable[[Any, tuple, dict], tuple[tuple, tuple] | None]
# What a shortcut returns for a call that does not fit.
MISFIT = object()


class Guards:
    def __init__(self) -> None:
        # A dict, since a loop that reads one attribute often must add its test only once.
        self.lines: dict[str, None] = {}
        self.namespace: dict[str, Any] = {}
        self.arrays: list[str] = []
        self.objects: list[Path] = []
        self._layouts: dict[str, tuple[Path, tuple]] = {}
        self._names: dict[int, str] = {}
        self._paths: dict[str, Path] = {}
        self._keys: set[tuple] = set()

    def constant(self, value: Any) -> str:
        """Return a name for the value, which the guard keeps alive."""
        if id(value) not in self._names:
            self._names[id(value)] = name = f"c{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def _add(self, line: str) -> None:
        self.lines[line] = None
        if len(self.lines) > limits.GUARD_STEPS:
            raise limits.too_many_inputs()

    def fetch(self, expression: str, key: tuple) -> Path:
        if expression not in self._paths:
            self._paths[expression] = Path(f"v{len(self._paths)}", key)
            self._keys.add(key)
            self._add(f"{self._paths[expression]} = {expression}")
        return self._paths[expression]

    def has_fetched(self, key: tuple) -> bool:
        return key in self._keys

    def attribute(self, owner: Path, name: str) -> Path:
        plain = name.isascii() and name.isidentifier() and not iskeyword(name)
        expression = f"{owner}.{name}" if plain else f"getattr({owner}, {self.constant(name)})"
        return self.fetch(expression, owner.to_attribute(name))

    def item(self, owner: Path, key: Any) -> Path:
        literal = key if type(key) is int else self.constant(key)
        return self.fetch(f"{owner}[{literal}]", owner.to_item(key))

    def root(self, value: Any) -> Path:
        """Return a path to one fixed object."""
        return Path(self.constant(value), (id(value),))

    def require(self, condition: str) -> None:
        self._add(f"if not ({condition}): return misfit")

    def require_layout(self, path: Path, array: np.ndarray, aligned: bool) -> None:
        layout = type(array), array.dtype, array.shape, array.strides
        kind, dtype, shape, strides = map(self.constant, layout)
        condition = (
            f"type({path}) is {kind} and {path}.shape == {shape} and {path}.strides == {strides} "
            f"and {path}.dtype == {dtype}" + f" and {path}.flags.aligned" * aligned
        )
        self.require(condition)
        self._layouts[f"if not ({condition}): return misfit"] = path, layout

    def require_same(self, path: Path, value: Any) -> None:
        self.require(f"{path} is {self.constant(value)}")

    def require_type(self, path: Path, value: Any) -> None:
        self.require(f"type({path}) is {self.constant(type(value))}")

    def _function(self, lines: list[str], ending: str, names: dict[str, Any]) -> Callable[..., Any]:
        source = ["def guard(f, args, kwargs):", "    try:", *(f"        {line}" for line in lines)]
        source += ["    except Exception:", "        return misfit", f"    {ending}"]
        names |= self.namespace
        exec(compile("\n".join(source), "<fastad guard>", "exec"), names)
        return names.pop("guard")

    def compile(self) -> Guard:
        arrays, objects = ("".join(f"{x}, " for x in xs) for xs in (self.arrays, self.objects))
        lines = [*self.lines, f"return ({arrays}), ({objects})"]
        return self._function(lines, "", {"misfit": None})

    def shortcut(self, run: Callable[..., Any], finish: Callable[[Any], Any] | None) -> Callable:
        """Return one function that guards a call and gives `finish(run(*inputs))`, or `MISFIT`."""
        lines, names = [], {"misfit": MISFIT, "run": run, "finish": finish}
        for number, line in enumerate(self.lines):
            if line in self._layouts:
                path, layout = self._layouts[line]
                names[f"fits{number}"] = launcher.layout_test(
                    support.address("has_layout"), *layout
                )
                line = line.replace("if not (", f"if not (fits{number}({path}) or ", 1)
            lines.append(line)
        inputs = [x if x.isidentifier() else f"input{k}" for k, x in enumerate(self.arrays)]
        lines += [f"{a} = {b}" for a, b in zip(inputs, self.arrays, strict=True) if a != b]
        call = f"run({', '.join(inputs)})"
        return self._function(
            lines, f"return finish({call})" if finish else f"return {call}", names
        )
