"""What traced code has assigned outside itself, which waits here until `stores` hands it over."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from fastad.capture.flow.slots import UNBOUND, Slot
from fastad.capture.guards import Path
from fastad.errors import Location

if TYPE_CHECKING:
    from fastad.capture.logs import Log
    from fastad.capture.trace import Trace

# With a path's key, these index a history: whether what is stored there has a derivative, and
# that the list there is appended to.
STORED, APPENDED = "stored", "appended"

EARLIER = "was kept from an earlier call, and has lost its derivative"
EARLIER_REMEDY = (
    "Compute it afresh on each call, since a cached value would count as a constant. If it is "
    "meant to be one, store it through fastad.stop_gradient."
)


class Place(Slot):
    """An outside variable, attribute or item. Traced code finds what it assigned in `holder`.

    `store(owner, key, value)` makes the real assignment, and `origin` is the owner with its path.
    `route` is the key of the path to the old value, which `read_old` lifts if the holder lacks it.
    """

    def __init__(
        self,
        holder: Any,
        key: Any,
        store: Callable[[Any, Any, Any], None],
        origin: tuple[Any, Path],
        route: tuple,
        label: str,
        location: Location | None,
        read_old: Callable[[], Any] = lambda: UNBOUND,
    ) -> None:
        super().__init__(holder, key)
        self.store, self.origin, self.route = store, origin, route
        self.label, self.location, self._read_old = label, location, read_old
        self.start = self.old = super().get()
        # The contents at the last hand-over, in which a later change would show.
        self.handed_over: list[Any] = []

    def held(self) -> Any:
        """What was assigned, or else `start`."""
        value = super().get()
        # `w += step` updates the array in place, and then stores it where it already is.
        return self.start if value is self.old else value

    @property
    def is_changed(self) -> bool:
        return self.held() is not self.start

    def get(self) -> Any:
        if (value := super().get()) is not UNBOUND:
            return value
        if self.old is UNBOUND:
            self.old = self._read_old()
        return self.old

    def set(self, value: Any) -> None:
        if isinstance(self.holder, types.CellType):
            super().set(value)
        elif isinstance(self.holder, list):
            list.__setitem__(self.holder, self.key, value)
        elif value is UNBOUND:
            dict.pop(self.holder, self.key, None)
        else:
            dict.__setitem__(self.holder, self.key, value)

    def __str__(self) -> str:
        return self.label


class Pending:
    """All of a trace's places and logs."""

    def __init__(self) -> None:
        # By the id of the real owner, and the name or key in it.
        self.places: dict[tuple[int, Any], Place] = {}
        self.logs: list[Log] = []
        # Where each list is read that could otherwise have been a log, by its path's key.
        self.read_lists: dict[tuple, Location] = {}
        # The holder of the attributes assigned to an object, or to a module's dict, by its id.
        self.attributes: dict[int, dict[str, Any]] = {}
        # The first write, and the last call that could look for it too soon.
        self.first_write: Place | Log | None = None
        self.reader_at: Location | None = None
        # The regions that carry a place's old value only in case they do not assign it.
        self.carriers: set[Any] = set()
        self.has_earlier_values = False

    @property
    def has_writes(self) -> bool:
        return bool(self.logs) or any(x.is_changed for x in self.places.values())

    def note_writes(self, targets: Iterable[Place | Log]) -> None:
        if self.first_write is None:
            self.first_write = next(iter(targets), None)

    def note_reader(self, location: Location) -> None:
        """Note an untraced call, which would miss even a change that is undone after it."""
        self.reader_at = location
        self.note_writes(x for x in self.places.values() if x.is_changed)

    def assigned(self, owner: Any) -> dict[str, Any]:
        """The attributes of an outside object that traced code has assigned."""
        is_module = isinstance(owner, types.ModuleType)
        return self.attributes.get(id(vars(owner) if is_module else owner), {})


class Snapshot:
    """What is pending now. A place or a log that is added later counts as having been untouched."""

    def __init__(self, trace: Trace) -> None:
        self._pending = trace.pending
        self._places = {place: place.held() for place in self._pending.places.values()}
        self._logs = {id(log): list(log.items) for log in self._pending.logs}

    def changed_places(self) -> list[Place]:
        places = self._pending.places.values()
        return [x for x in places if x.held() is not self._places.get(x, x.start)]

    def changed_logs(self) -> list[Log]:
        def has_changed(log: Log) -> bool:
            return [*map(id, log.items)] != [*map(id, self._logs.get(id(log), ()))]

        return list(filter(has_changed, self._pending.logs))

    def restore(self) -> None:
        for place in self.changed_places():
            place.set(self._places.get(place, place.start))
        for log in self.changed_logs():
            log.items[:] = self._logs.get(id(log), ())
