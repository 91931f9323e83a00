"""Parameters as a structure and its numbers, since only the numbers change from call to call."""

from __future__ import annotations

import copy
import dataclasses
import enum
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np


class _Hole:
    """The class itself marks the place of a number or an array."""


def _is_leaf(node: Any) -> bool:
    if isinstance(node, bool | np.bool_ | np.character | enum.Enum):
        return False
    pandas = sys.modules.get("pandas")
    kinds = (int, float, complex, np.ndarray, np.generic, *([pandas.Series] if pandas else []))
    return node is _Hole or isinstance(node, kinds)


def _mapped(function: Callable[[Any], Any], node: Any) -> Any:
    if _is_leaf(node):
        return function(node)
    if isinstance(node, tuple):
        return tuple.__new__(type(node), [_mapped(function, item) for item in node])
    if isinstance(node, list | dict):
        new: Any = copy.copy(node)
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            new[key] = _mapped(function, item)
        return new
    if dataclasses.is_dataclass(type(node)):
        new = copy.copy(node)
        for field in dataclasses.fields(node):
            object.__setattr__(new, field.name, _mapped(function, getattr(node, field.name)))
        return new
    return node


def split(tree: Any) -> tuple[Any, list[Any]]:
    leaves: list[Any] = []

    def take(leaf: Any) -> type:
        leaves.append(leaf)
        return _Hole

    return _mapped(take, tree), leaves


def join(structure: Any, leaves: Iterable[Any]) -> Any:
    supply = iter(leaves)
    return _mapped(lambda _: next(supply), structure)
