"""Nested tuples, lists, dicts, named tuples and dataclasses of arrays and numbers."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastad.capture.mirrors import (
    Mirror,
    factory_of,
    forbid_writes,
    new_dict,
    own_state,
    real_class,
)
from fastad.capture.opaque import Opaque
from fastad.capture.series import Series, is_numeric_series
from fastad.capture.trace import active
from fastad.capture.tracer import Tracer
from fastad.ir.types import is_half
from fastad_kernels.cuda.foreign import is_on_gpu


def is_leaf(node: Any) -> bool:
    """Whether a node is an array or a number. A flag, a string or None belongs to the structure."""
    is_number = isinstance(node, int | float | complex) and not isinstance(node, bool | enum.Enum)
    is_array = isinstance(node, Tracer | Series | np.ndarray | np.number)
    is_array |= isinstance(node, np.generic) and is_half(node.dtype)
    return is_number or is_array or is_numeric_series(node) or is_on_gpu(node)


def children(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, tuple | list):
        for item in node if active.trace and active.trace.list_sites else ():
            if hasattr(type(item), "fastad_run"):
                item.refuse()
        return dict(enumerate(node))
    if isinstance(node, dict):
        return dict(node)
    if dataclasses.is_dataclass(type(node)):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def _rebuilt(node: Any, parts: dict[Any, Any], detached: bool) -> Any:
    kind: Any = type(node)
    if isinstance(node, tuple):
        return tuple.__new__(kind, parts.values())
    if isinstance(node, list | dict):
        kind = real_class(kind) if detached else kind
        if isinstance(node, list):
            return kind(parts.values())
        return new_dict(kind, factory_of(node), parts.items())
    new = object.__new__(kind)
    if isinstance(node, Mirror):
        own_state(new).update(parts if detached else own_state(node) | parts)
    else:
        for name, value in (getattr(node, "__dict__", {}) | parts).items():
            object.__setattr__(new, name, value)
    return new


def leaves(tree: Any) -> list[Any]:
    if is_leaf(tree):
        return [tree]
    return [leaf for child in (children(tree) or {}).values() for leaf in leaves(child)]


def refill(tree: Any, new_leaves: Iterable[Any], detached: bool = True) -> Any:
    """Return a tree of the same structure with other leaves.

    Unless `detached`, it still stands for the same outside objects, so writes to it are refused.
    """
    supply = iter(new_leaves)

    def fill(node: Any) -> Any:
        if is_leaf(node):
            leaf = next(supply)
            keeps_labels = isinstance(node, Series) and isinstance(leaf, Tracer) and not detached
            return node.standing_in(leaf) if keeps_labels and leaf.ndim else leaf
        parts = children(node)
        if parts is None:
            return node
        filled = {key: fill(part) for key, part in parts.items()}
        if not detached and all(filled[key] is part for key, part in parts.items()):
            return node
        return forbid_writes(_rebuilt(node, filled, detached))

    return fill(tree)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return refill(tree, map(function, leaves(tree)))


def map_traced(
    function: Callable[[Tracer], Tracer], node: Any, other: Callable[[Any], Any] = lambda x: x
) -> Any:
    """Replace each tracer in a tree, and also those inside the objects that traced code made.

    `other` gets each node that is no tracer and cannot be looked into.
    """
    again = functools.partial(map_traced, function, other=other)
    if isinstance(node, Tracer):
        return function(node)
    if hasattr(type(node), "map_traced"):
        return node.map_traced(again)
    if isinstance(node, Opaque):
        slot, token = node.fastad_slot()
        return node if token is None else Opaque(slot, function(Tracer(token)).value)
    is_made = isinstance(node, Mirror) and "fastad_outside" not in own_state(node)
    parts = own_state(node) if is_made and not isinstance(node, tuple) else children(node)
    if parts is None:
        return other(node)
    return _rebuilt(node, {key: again(part) for key, part in parts.items()}, detached=True)


def matching(tree: Any, other: Any, what: str, spread: Callable[[Any], bool]) -> Iterator[Any]:
    """Yield the part of `other` that goes with each leaf of `tree`.

    A part for which `spread` holds goes with every leaf below its place.
    """
    if is_leaf(tree):
        yield other
    elif spread(other):
        yield from [other] * len(leaves(tree))
    elif (parts := children(tree)) is not None:
        others = children(other)
        if others is None and isinstance(other, Tracer) and other.ndim and isinstance(tree, list):
            others = dict(enumerate(other))
        if others is None or others.keys() != parts.keys():
            found = "a single value" if others is None else f"the entries {list(others)}"
            raise ValueError(f"{what} should have the entries {list(parts)}, but has {found}")
        for key, part in parts.items():
            yield from matching(part, others[key], what, spread)
