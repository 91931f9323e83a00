"""Writes the function that decides whether a trace fits a call, and fetches its inputs.

def guard(f, args, kwargs):
    try:
        v1 = f.fun
        if not (v1.__code__ is c0): return None
        v2 = args[0]
        if not (type(v2) is c1 and v2.shape == c2): return None
    except Exception:
        return None
    return (v2,), ()

The user's names and values enter as constants, so they are never read as source.
"""

from collections.abc import Callable
from keyword import iskeyword
from typing import Any, NamedTuple


class Path(NamedTuple):
    """How to reach an outside object on each call.

    `variable` holds it in the guard. `key` names the route, alike in each trace of a function.
    """

    variable: str
    key: tuple

    def __str__(self) -> str:
        return self.variable


FUNCTION, ARGS, KWARGS = (Path(name, (name,)) for name in ("f", "args", "kwargs"))

Guard = Callable[[Any, tuple, dict], tuple[tuple, tuple] | None]


class Guards:
    def __init__(self) -> None:
        # A dict, since a loop that reads one attribute often must add its test only once.
        self.lines: dict[str, None] = {}
        self.namespace: dict[str, Any] = {}
        self.arrays: list[str] = []
        self.objects: list[Path] = []
        self._names: dict[int, str] = {}
        self._paths: dict[str, Path] = {}

    def constant(self, value: Any) -> str:
        """Return a name for the value, which the guard keeps alive."""
        if id(value) not in self._names:
            self._names[id(value)] = name = f"c{len(self._names)}"
            self.namespace[name] = value
        return self._names[id(value)]

    def fetch(self, expression: str, key: tuple) -> Path:
        if expression not in self._paths:
            self._paths[expression] = Path(f"v{len(self._paths)}", key)
            self.lines[f"{self._paths[expression]} = {expression}"] = None
        return self._paths[expression]

    def attribute(self, owner: Path, name: str) -> Path:
        plain = name.isascii() and name.isidentifier() and not iskeyword(name)
        expression = f"{owner}.{name}" if plain else f"getattr({owner}, {self.constant(name)})"
        return self.fetch(expression, (*owner.key, ".", name))

    def item(self, owner: Path, key: Any) -> Path:
        literal = key if type(key) is int else self.constant(key)
        return self.fetch(f"{owner}[{literal}]", (*owner.key, repr(key)))

    def root(self, value: Any) -> Path:
        """Return a path to one fixed object."""
        return Path(self.constant(value), (id(value),))

    def require(self, condition: str) -> None:
        self.lines[f"if not ({condition}): return None"] = None

    def require_same(self, path: Path, value: Any) -> None:
        self.require(f"{path} is {self.constant(value)}")

    def require_type(self, path: Path, value: Any) -> None:
        self.require(f"type({path}) is {self.constant(type(value))}")

    def compile(self) -> Guard:
        arrays, objects = ("".join(f"{x}, " for x in xs) for xs in (self.arrays, self.objects))
        source = "\n".join(
            [
                "def guard(f, args, kwargs):",
                "    try:",
                *(f"        {line}" for line in self.lines),
                f"        return ({arrays}), ({objects})",
                "    except Exception:",
                "        return None",
            ]
        )
        exec(compile(source, "<fastad guard>", "exec"), self.namespace)
        return self.namespace.pop("guard")
