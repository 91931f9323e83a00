"""The variables, attributes and items that a region may change."""

from __future__ import annotations

import enum
import types
from typing import Any


class Absent(enum.Enum):
    """What a variable holds when it has no value, and when no one will read it."""

    UNBOUND = enum.auto()
    DEAD = enum.auto()


UNBOUND, DEAD = Absent


def contents_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class Slot:
    """A variable, an attribute or an item. Attributes are items of their object's dict."""

    def __init__(self, holder: Any, key: Any = None, name: str = "") -> None:
        self.holder, self.key, self.name = holder, key, name

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: Any) -> bool:
        return self.holder is other.holder and self.key == other.key

    def get(self) -> Any:
        if isinstance(self.holder, types.CellType):
            return contents_of(self.holder)
        keys = range(len(self.holder)) if isinstance(self.holder, list) else self.holder
        return self.holder[self.key] if self.key in keys else UNBOUND

    def set(self, value: Any) -> None:
        if not isinstance(self.holder, types.CellType):
            self.holder[self.key] = value
        elif isinstance(value, Absent):
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else f"the entry {self.key!r} of an object"
