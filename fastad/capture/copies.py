"""Notices a write that an untraced object, such as a deque or an array of objects, would miss.

Callbacks take and give copies. Where Python has one array under two names, a trace may therefore
have one that it writes to, and another that the object holds.
"""

from __future__ import annotations

import functools
import gc
import operator
import types
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastad.capture.flow.heap import identities
from fastad.capture.storage import Storage
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import Location, unsupported, user_location

_DEEPEST = 5
# These lead to everything else in the process.
_NOT_FOLLOWED = (type, types.ModuleType, types.FunctionType, types.FrameType, str, int, float)


def _owner(real: Any) -> Any:
    while isinstance(real, np.ndarray) and isinstance(real.base, np.ndarray):
        real = real.base
    return real


def _parts(node: Any) -> Iterable[Any]:
    if isinstance(node, np.ndarray):
        return node.flat if node.dtype == object else ()
    return gc.get_referents(node)


def _in(slots: Iterable[int]) -> list[Any]:
    return [current().objects[slot] for slot in slots]


def _held_by(level: Iterable[Any]) -> set[int]:
    """The ids of some objects and of what they hold, with each view taken for its base."""
    found: set[int] = set()
    for _ in range(_DEEPEST):
        owners = {id(x): x for x in map(_owner, level) if not isinstance(x, _NOT_FOLLOWED)}
        level = [part for key in owners.keys() - found for part in _parts(owners[key])]
        found.update(owners)
    return found


def _refusal(location: Location) -> Exception:
    return unsupported(
        "this changes an array, list or dict that an untraced object also holds",
        "The object would not see the change. Keep it in a list or a dict, or change a .copy().",
        location,
    )


def _note_write(storage: Storage, earlier_hook: Any) -> None:
    if earlier_hook:
        earlier_hook()
    trace = current()
    for real, slots in trace.held_copies.pop(storage):
        if id(real) in _held_by(_in(slots)):
            if loops := [site for site in trace.sites if site.is_loop]:
                trace.give_up(loops, "it writes to an array that an untraced object holds")
            trace.outdated_copies.append((real, user_location()))


def _watch_container(container: list | dict, real: Any) -> None:
    before, location = container.copy(), user_location()

    def check() -> None:
        is_same = identities(container) == identities(before)
        if not is_same and id(real) in _held_by(current().objects.values()):
            raise _refusal(location)

    current().watches.append(check)


def watch(traced: Any, real: Any, slots: Sequence[int]) -> None:
    """Look out for changes to what stands for `real`, which the objects in `slots` may hold."""
    if isinstance(traced, Tracer) and traced.kind is Kind.ARRAY:
        storage, held = traced.storage, current().held_copies
        if storage not in held:
            storage.on_first_write = functools.partial(_note_write, storage, storage.on_first_write)
        held.setdefault(storage, []).append((_owner(real), slots))
    if type(traced) in (list, dict):
        _watch_container(traced, real)
    if type(traced) in (list, dict) or isinstance(traced, tuple):
        for key in traced if isinstance(traced, dict) else range(len(traced)):
            watch(traced[key], real[key], slots)


def _reached(objects: list[Any], function: Any, args: Sequence[Any]) -> list[Any]:
    """What a call can look at, of the objects that it is given."""
    if function is operator.setitem or function is setattr:
        # This may be what brings the object up to date, as in `items[0] += 1`.
        return []
    if (function is getattr or function is operator.getitem) and len(objects) == 1:
        fields = objects[0] if isinstance(objects[0], dict) else getattr(objects[0], "__dict__", {})
        if type(args[1]) is str and args[1] in fields:
            return [fields[args[1]]]
    return objects


def require_current(slots: Iterable[int], function: Any = None, args: Sequence[Any] = ()) -> None:
    """Refuse to go on with objects that hold an array as it was before a write."""
    if outdated := current().outdated_copies:
        held = _held_by(_reached(_in(slots), function, args))
        for real, location in outdated:
            if id(real) in held:
                raise _refusal(location)
