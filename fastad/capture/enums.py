"""Guards for an enum's methods, which run on the real world because its class has no clone."""

import enum
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastad.capture.guards import Guards, Path
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.trace import Trace


def pin_methods(trace: Trace, kind: Any) -> None:
    """If `kind` is an enum, make the trace hold only while all that it can read stays the same."""
    if isinstance(kind, enum.EnumType) and id(kind) not in trace.stand_ins:
        trace.stand_ins[id(kind)] = kind
        _pin(trace.guards, kind, trace.guards.root(kind), frozenset(), set())


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _pin(guards: Guards, value: Any, path: Path, names: frozenset[str], seen: set) -> None:
    """Guard a value and what it leads to. `names` are the attributes that its reader mentions."""

    def follow(part: Any, at: Path) -> None:
        _pin(guards, part, at, names, seen)

    guards.require_same(path, value)
    # An object is visited once for each reader, since each may mention other attributes.
    visit = id(value), frozenset() if isinstance(value, types.FunctionType) else names
    if visit in seen:
        return
    seen.add(visit)
    if isinstance(value, np.ndarray):
        guards.require(f"{path}.tobytes() == {guards.constant(value.tobytes())}")
    elif isinstance(value, set):
        guards.require(f"{path} == {guards.constant(set(value))}")
    elif isinstance(value, tuple | list | dict):
        guards.require(f"len({path}) == {len(value)}")
        for key in value if isinstance(value, dict) else range(len(value)):
            follow(value[key], guards.item(path, key))
    elif isinstance(value, property | staticmethod | classmethod):
        name = "fget" if isinstance(value, property) else "__func__"
        follow(getattr(value, name), guards.attribute(path, name))
    elif isinstance(value, types.FunctionType) and provenance(value) is Provenance.USER:
        names = frozenset(_names(value.__code__))
        for name in names & value.__globals__.keys():
            follow(value.__globals__[name], guards.item(guards.root(value.__globals__), name))
        for cell in value.__closure__ or ():
            follow(cell.cell_contents, guards.attribute(guards.root(cell), "cell_contents"))
    elif hasattr(value, "__dict__") and _is_users(value):
        is_enum = isinstance(value, enum.Enum | enum.EnumType)
        members: list[enum.Enum] = list(value) if isinstance(value, enum.EnumType) else []
        for member in members:
            if any(_may_vary(*item) for item in vars(member).items()):
                follow(member, guards.root(member))
        for name, part in list(vars(value).items()):
            if name in names or (is_enum and _may_vary(name, part)):
                follow(part, guards.item(guards.attribute(path, "__dict__"), name))
        for base in value.__bases__ if isinstance(value, type) else [type(value)]:
            if _is_users(base):
                follow(base, guards.root(base))


def _may_vary(name: str, part: Any) -> bool:
    """Leave out an enum's constants and bookkeeping, so that a plain one costs nothing per call."""
    if isinstance(part, types.FunctionType):
        return provenance(part) is Provenance.USER
    is_private = name.startswith("_") and name.endswith("_") and name != "_value_"
    return not is_private and not isinstance(part, int | float | str | enum.Enum | enum.property)


def _is_users(value: Any) -> bool:
    owner = value if isinstance(value, type | types.ModuleType) else type(value)
    return provenance(owner) is Provenance.USER
