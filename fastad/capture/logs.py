"""Outside lists that traced code appends to, such as the history of a fit.

A list becomes a log at its first append, and a plain list again when it is read. Either starts the
trace anew. It is refused only if it has to be both, so an append that never runs does no harm.
"""

from __future__ import annotations

from typing import Any, NoReturn

from fastad.capture.flow import lists
from fastad.capture.guards import Path
from fastad.capture.inputs import lift_number
from fastad.capture.places import APPENDED
from fastad.capture.sites import Restart
from fastad.capture.table import method
from fastad.capture.trace import Trace, current
from fastad.errors import Location, unsupported, user_location


class Log:
    """Stands for a list that grows on each call. It hides the old items, or no trace would last."""

    fastad_class = list

    def __init__(self, real: list[Any], path: Path) -> None:
        self.origin = real, path
        self.items: list[Any] = []
        # How many items have been handed over, and no longer wait in `items`.
        self.handed_over: Any = 0
        self.location: Location | None = None
        current().pending.logs.append(self)

    def __str__(self) -> str:
        return "a list"

    def append(self, item: Any, /) -> None:
        self.extend([item])

    def extend(self, items: Any, /) -> None:
        self.location = self.location or user_location()
        self.items.extend(items)

    def __iadd__(self, items: Any) -> Log:
        self.extend(items)
        return self

    def count_new(self) -> Any:
        return lists.count_of(self.items) if lists.has_runs(self.items) else len(self.items)

    def fastad_length(self) -> Any:
        trace, (real, path) = current(), self.origin
        length = trace.guards.fetch(f"len({path})", (*path.key, "length"))
        return (
            lift_number(trace, len(real), length, varies=True) + self.handed_over + self.count_new()
        )

    def __bool__(self) -> bool:
        return bool(self.fastad_length() > 0)

    def __getitem__(self, key: Any) -> Any:
        is_new = type(key) is int and -len(self.items) <= key < 0
        if not is_new or lists.has_runs(self.items[key:]):
            self._become_list()
        return self.items[key]

    def _become_list(self, *args: Any, **kwargs: Any) -> NoReturn:
        _restart(self.origin[1], user_location())

    def __getattr__(self, name: str) -> NoReturn:
        if hasattr(list, name):
            self._become_list()
        raise AttributeError(f"'list' object has no attribute {name!r}")


_USES = "add radd mul rmul imul lt le gt ge eq ne len iter contains setitem delitem repr reduce_ex"
for _name in _USES.split():
    setattr(Log, f"__{_name}__", Log._become_list)


def _restart(path: Path, read_at: Location | None) -> NoReturn:
    trace = current()
    trace.history[APPENDED, path.key], trace.must_restart = read_at, True
    raise Restart


def as_log(trace: Trace, real: list[Any], path: Path) -> Log | None:
    """Return a log for a list that was appended to, unless the last attempt also read it."""
    if (key := (APPENDED, path.key)) not in trace.history:
        return None
    if trace.history[key] is None:
        return Log(real, path)
    # The next call may take another path, so this is not remembered.
    trace.pending.read_lists[path.key] = trace.history.pop(key)
    return None


@method("become_log")
def become_log(path: Path) -> NoReturn:
    """Trace again, without having read the list's items."""
    if (read_at := current().pending.read_lists.get(path.key)) is not None:
        raise unsupported(
            "the function appends to a list that it did not make, and also reads or changes it",
            "Keep what it needs from earlier calls in a variable or an attribute.",
            read_at,
        )
    _restart(path, read_at=None)
