"""The Python state that a region can reach, so that its changes can be found and undone."""

from __future__ import annotations

import collections
import functools
import gc
import types
from collections.abc import ItemsView, Iterable, Iterator, KeysView, ValuesView
from typing import Any

from fastad.capture.flow.slots import UNBOUND, Slot, contents_of
from fastad.capture.mirrors import Mirror, own_state
from fastad.capture.places import Snapshot
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import METHODS
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer


class Unjoinable(Exception):
    """The paths through a region leave states that one program cannot stand for."""


_HOLDERS = (types.CellType, list, dict, set, collections.deque)
# These cannot change, but lead to things that can.
_WRAPPERS = (
    *(property, staticmethod, classmethod, types.MappingProxyType),
    *(KeysView, ValuesView, ItemsView),
)
_CACHE = type(functools.cache(repr))


def _contents(holder: Any) -> Any:
    if isinstance(holder, types.CellType):
        return [contents_of(holder)]
    if isinstance(holder, type):
        return dict(vars(holder))
    return dict(holder) if isinstance(holder, dict) else list(holder)


def identities(contents: Any) -> list[int]:
    items = [*contents, *contents.values()] if isinstance(contents, dict) else contents
    return list(map(id, items))


def _position(slot: Slot) -> int:
    """Where an entry is in its dict, so that new ones are listed in the order they were added."""
    keys = list(slot.holder) if isinstance(slot.holder, dict) else []
    return keys.index(slot.key) if slot.key in keys else 0


def attributes_of(node: Any) -> dict[str, Any] | None:
    """The dict that holds the attributes of an object that traced code made."""
    if isinstance(node, Mirror):
        return None if "fastad_outside" in own_state(node) else own_state(node)
    if hasattr(type(node), "fastad_state"):
        return node.fastad_state
    is_users = provenance(type(node)) is Provenance.USER and not isinstance(node, type)
    if isinstance(node, types.SimpleNamespace) or is_users:
        return getattr(node, "__dict__", None)
    return None


def _is_local_class(node: Any) -> bool:
    is_local = isinstance(node, type) and "<locals>" in node.__qualname__
    return is_local and not issubclass(node, Mirror) and provenance(node) is Provenance.USER


def _has_slots(node: Any) -> bool:
    is_users = provenance(type(node)) is Provenance.USER and not isinstance(node, Mirror)
    return is_users and any(vars(kind).get("__slots__") for kind in type(node).__mro__)


def variables_of(functions: Iterable[Any]) -> dict[str, types.CellType]:
    closures = (f for f in functions if isinstance(f, types.FunctionType))
    pairs = (zip(f.__code__.co_freevars, f.__closure__ or (), strict=True) for f in closures)
    return {name: cell for pair in pairs for name, cell in pair}


def drop(functions: Iterable[Any], names: Iterable[str]) -> None:
    """Unbind variables that no one will read."""
    variables = variables_of(functions)
    for name in variables.keys() & set(names):
        del variables[name].cell_contents


class Heap:
    """A snapshot of everything mutable that some functions can reach through their closures."""

    def __init__(self, functions: Iterable[Any]) -> None:
        self.seen: dict[int, Any] = {}
        self._saved: list[tuple[Any, Any]] = []
        self._names: dict[int, str] = {}
        trace = current()
        # Any function may come upon an outside object, and so upon what has been stored in one.
        self._outside = Snapshot(trace)
        outside, pending = trace.origins, list(functions)
        pending += [place.held() for place in trace.pending.places.values()]
        pending += [item for log in trace.pending.logs for item in log.items]
        while pending:
            node = pending.pop()
            if id(node) not in self.seen:
                self.seen[id(node)] = node
                pending += () if id(node) in outside else self._visit(node)

    def _visit(self, node: Any) -> Iterator[Any]:
        if isinstance(node, int | float | str | Tracer | None):
            return
        if isinstance(node, _HOLDERS) or _is_local_class(node):
            self._saved.append((node, contents := _contents(node)))
            yield from contents
            yield from contents.values() if isinstance(contents, dict) else ()
        elif isinstance(node, tuple | frozenset):
            yield from node
        elif isinstance(node, types.FunctionType):
            for name, cell in variables_of([node]).items():
                self._names[id(cell)] = name
                yield cell
            yield from (node.__defaults__, node.__kwdefaults__, vars(node))
        elif isinstance(node, types.MethodType | types.BuiltinMethodType):
            yield from (node.__self__, getattr(node, "__func__", None))
        elif isinstance(node, functools.partial):
            yield from (node.func, node.args, node.keywords)
        elif isinstance(node, _WRAPPERS):
            yield from gc.get_referents(node)
        elif isinstance(node, _CACHE):
            raise Unjoinable("it can reach a cached function, whose state cannot be saved")
        elif type(node).__module__ in ("collections", "functools") or isinstance(node, Exception):
            yield getattr(node, "__dict__", None)
        elif hasattr(type(node), "_fastad_export"):
            yield from node._fastad_export()
        elif hasattr(type(node), "fastad_slot"):
            # All that is done to such an object is done at run time.
            return
        elif isinstance(node, Iterator | bytearray):
            raise Unjoinable(f"it can reach a {type(node).__name__}, whose state cannot be saved")
        elif _has_slots(node):
            raise Unjoinable(f"it can reach a {type(node).__name__}, which has __slots__")
        if (attributes := attributes_of(node)) is not None:
            yield attributes
        if _is_local_class(type(node)):
            yield type(node)
        if _is_local_class(node):
            yield node.__bases__

    def changes(self) -> tuple[dict[Slot, Any], list[list[Any]]]:
        """Return what each changed slot now holds, and the lists that are no longer just slots."""
        slots: dict[Slot, Any] = {}
        lists = [log.items for log in self._outside.changed_logs()]
        for place in sorted(self._outside.changed_places(), key=_position):
            METHODS["note_store"](place)
            slots[place] = place.get()
        for holder, before in self._saved:
            after = _contents(holder)
            if isinstance(holder, dict):
                if list(before) != list(after)[: len(before)]:
                    raise Unjoinable("it removes or moves an entry of a dict or an object")
                changed = [key for key in after if after[key] is not before.get(key, UNBOUND)]
                slots.update({Slot(holder, key): after[key] for key in changed})
            elif identities(before) == identities(after):
                continue
            elif isinstance(holder, types.CellType):
                slots[Slot(holder, name=self._names[id(holder)])] = after[0]
            elif not isinstance(holder, list):
                raise Unjoinable(f"it changes a {type(holder).__name__}")
            elif len(before) != len(after) or any(hasattr(type(x), "fastad_run") for x in after):
                lists.append(holder)
            else:
                changed = [k for k, item in enumerate(after) if item is not before[k]]
                slots.update({Slot(holder, k): after[k] for k in changed})
        return slots, lists

    def restore(self) -> None:
        self._outside.restore()
        for holder, before in self._saved:
            if isinstance(holder, types.CellType):
                Slot(holder).set(before[0])
            elif identities(before) == identities(_contents(holder)):
                continue
            elif isinstance(holder, list):
                holder[:] = before
            elif isinstance(holder, type):
                _restore_class(holder, before)
            else:
                holder.clear()
                (holder.extend if isinstance(holder, collections.deque) else holder.update)(before)


def _restore_class(kind: type, before: dict[str, Any]) -> None:
    for name in vars(kind).keys() - before.keys():
        delattr(kind, name)
    for name, value in before.items():
        if vars(kind).get(name, UNBOUND) is not value:
            setattr(kind, name, value)
