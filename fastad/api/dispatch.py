"""Finding the trace that fits a call, or making one, and running it."""

from __future__ import annotations

import operator
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import fastad.library  # noqa: F401  (fills the replacement table)
from fastad.api import nans
from fastad.api.interference import watching_inputs
from fastad.capture import limits
from fastad.capture.entry import Captured, capture
from fastad.capture.guards import MISFIT
from fastad.capture.recovery import recovering, with_room_to_recurse
from fastad.capture.runs import Journal, Run, may_change_path, running
from fastad.compiler import pipeline
from fastad.errors import LoopChanged, PathChanged, UnsupportedError, user_location, warn_of_speed
from fastad.ir.interpreter import interpret, interpreting
from fastad_kernels import locks
from fastad_kernels.cpu import native, support
from fastad_kernels.cuda import cupy_device, transfers

TRACES_PER_FUNCTION = 256
# This many functions keep their traces even if no compiled function holds them, as `grad(f)(x)`.
RECENT_FUNCTIONS = 256
# A function that has been traced this often for the sake of its values draws a warning.
RETRACES_BEFORE_WARNING = 48

_FIRST = operator.itemgetter(0)


def _never(function: Any, args: tuple, kwargs: dict) -> Any:
    return MISFIT


class Entry:
    """One trace. It is compiled when it is first run outside `disable_jit`."""

    def __init__(self, captured: Captured) -> None:
        self.captured = captured
        self.native: Callable[..., Sequence[np.ndarray]] | None = None
        # The short route, for a compiled trace that needs nothing but its arrays.
        self.shortcut: Callable[[Any, tuple, dict], Any] = _never
        self.kept_shortcut = self.shortcut
        self.records_calls = captured.needs_objects and may_change_path(captured.program)
        self.gpu = None
        if captured.device == "cuda":
            # Most processes never need the GPU's compiler, so they do not load it.
            from fastad.api.on_gpu import OnGpu

            self.gpu = OnGpu(captured)

    def _compile(self) -> None:
        captured, build = self.captured, self.captured.build_result
        native = self.gpu or pipeline.compile_program(captured.program, scalars=captured.scalars)
        if not captured.needs_objects:
            finish: Any = lambda outputs: build(outputs, {})
            finish = _FIRST if captured.is_single else None if captured.is_flat else finish
            self.shortcut = self.kept_shortcut = captured.conditions.shortcut(native, finish)
        self.native = native

    def run(self, arrays: tuple, objects: tuple, journal: Journal, interpreted: bool) -> Any:
        captured = self.captured
        run = Run(dict(zip(captured.slots, objects, strict=True)), journal, self.records_calls)
        if interpreted and nans.is_debugging.get():
            # This run alters the numbers, so a plain one follows, which replays its callbacks.
            with running(Run(dict(run.objects), journal, records=True)):
                nans.raise_for_nans(captured.program, arrays)
        if not interpreted and self.native is None:
            with locks.COMPILER:
                if self.native is None:
                    with_room_to_recurse(self._compile)
        with running(run):
            if interpreted or self.native is None:
                outputs: Sequence[np.ndarray] = (
                    self.gpu.interpret(arrays) if self.gpu else interpret(captured.program, arrays)
                )
            else:
                outputs = self.native(*arrays)
        for slot, contents in zip(reversed(captured.written), reversed(outputs), strict=False):
            transfers.assign(run.objects[slot], contents)
        for store, *arguments in run.stores:
            store(*arguments)
        return captured.build_result(outputs, run.objects)


@dataclass(eq=False)
class Family:
    """The traces of one function, the last used first."""

    entries: list[Entry] = field(default_factory=list)
    history: dict[tuple, Any] = field(default_factory=dict)
    # The traces made for the sake of a value, and the latest calls that each took a new path.
    retraces: int = 0
    new_paths: int = 0
    evictions: int = 0
    is_dropped: bool = False

    def put_first(self, entry: Entry) -> None:
        with locks.TABLES:
            others = [other for other in self.entries if other is not entry]
            self.entries[:] = [entry, *others[: TRACES_PER_FUNCTION - 1]]

    def add(self, entry: Entry) -> None:
        self.evictions += len(self.entries) >= TRACES_PER_FUNCTION
        self.put_first(entry)
        if self.evictions == TRACES_PER_FUNCTION:
            # Much of it may be about objects that are gone, and what matters is soon learnt again.
            self.history, self.evictions = {}, 0
            if self.retraces < RETRACES_BEFORE_WARNING:
                warn_of_speed(
                    f"this function has been traced hundreds of times, and keeps only its last "
                    f"{TRACES_PER_FUNCTION} traces\n{user_location()}\n"
                    "Each new shape, dtype, string or list length costs one. Pad the arrays to a "
                    "few sizes, or join them and pass an array of group numbers."
                )

    def remove(self, entry: Entry) -> None:
        with locks.TABLES:
            self.entries[:] = [other for other in self.entries if other is not entry]

    def drop(self) -> None:
        self.is_dropped = True
        self.entries.clear()


# By the hash of a key, which could itself keep the family alive. Guards tell the functions apart.
_families: weakref.WeakValueDictionary[int, Family] = weakref.WeakValueDictionary()
_recent: OrderedDict[int, Family] = OrderedDict()
_trace_count = 0


def family_of(key: Any) -> Family:
    return recovering(_family_numbered, hash(key))


def _family_numbered(number: int) -> Family:
    with locks.TABLES:
        if (family := _recent.pop(number, None)) is None:
            family = _families.setdefault(number, Family())
        _recent[number] = family
        while len(_recent) > RECENT_FUNCTIONS:
            _recent.popitem(last=False)
    return family


def trace_call(
    family: Family, function: Any, args: tuple, kwargs: dict, journal: Journal
) -> tuple[Captured, tuple[tuple, tuple]]:
    global _trace_count
    with locks.TABLES:
        _trace_count += 1
    return recovering(capture, function, args, kwargs, family.history, journal)


def call(family: Family, function: Any, args: tuple, kwargs: dict) -> Any:
    return recovering(_call, family, function, args, kwargs)


def _call(family: Family, function: Any, args: tuple, kwargs: dict) -> Any:
    journal: Journal = {}
    interpreted = interpreting.get()
    change: str | None = None

    def run(entry: Entry, found: tuple[tuple, tuple], interpreted: bool) -> Any:
        if entry.captured.user_callback_at is None:
            return entry.run(*found, journal, interpreted)
        with watching_inputs(entry.captured, found, (function, args, kwargs)):
            return entry.run(*found, journal, interpreted)

    for entry in list(family.entries):
        found = entry.captured.guard(function, args, kwargs)
        if found is not None:
            try:
                result = run(entry, found, interpreted)
            except PathChanged as error:
                if isinstance(error, LoopChanged):
                    family.remove(entry)
                change = str(error)
                continue
            family.put_first(entry)
            family.new_paths, entry.shortcut = 0, entry.kept_shortcut
            return result

    if change and family.new_paths >= limits.NEW_PATHS:
        raise limits.too_many_paths(change)
    while True:
        captured, found = trace_call(family, function, args, kwargs, journal)
        entry = Entry(captured)
        family.add(entry)
        if change or captured.specialised_at:
            _count_retrace(family, change or f"a size or a key\n{captured.specialised_at}")
        # A branch may hang on a rounding error, and NumPy's rounding chose this trace.
        for is_interpreted in [True] if interpreted else [False, True]:
            try:
                result = run(entry, found, is_interpreted)
            except LoopChanged:
                family.remove(entry)
                break
            except PathChanged as error:
                if is_interpreted:
                    raise error.__cause__ or _paths_differ(error) from None
            else:
                if change:
                    _count_new_path(family)
                return result


def _count_new_path(family: Family) -> None:
    """A shortcut counts nothing, so the next call that a trace fits must come the long way."""
    family.new_paths += 1
    for entry in family.entries:
        entry.shortcut = _never


def _paths_differ(error: PathChanged) -> UnsupportedError:
    return UnsupportedError(
        "one trace must serve each element of a vmap and each use of a rule, but they differ in "
        f"{error}\nUse np.where, or a fastad.primitive whose result has one shape."
    )


def _count_retrace(family: Family, reason: str) -> None:
    family.retraces += 1
    if family.retraces == RETRACES_BEFORE_WARNING:
        warn_of_speed(
            f"this function has been traced {family.retraces} times, because Python needs a "
            f"value that keeps changing, last for {reason}\n"
            "Choosing with np.where instead of `if` lets one trace serve every call."
        )


@contextmanager
def disable_jit() -> Iterator[None]:
    """Run traced programs in the NumPy interpreter, without compiling them, within a `with`."""
    token = interpreting.set(True)
    try:
        yield
    finally:
        interpreting.reset(token)


class CacheInfo(NamedTuple):
    """What this process has done since it started, or since `clear_cache`."""

    traces: int
    compiles: int
    disk_hits: int


def cache_info() -> CacheInfo:
    """Return how often this process has traced and compiled."""
    return CacheInfo(_trace_count, native.counts["compiles"], native.counts["disk_hits"])


def clear_cache() -> None:
    """Forget every trace, free idle working memory and reset the counts. The disk cache stays."""
    global _trace_count
    with locks.TABLES:
        families, _trace_count = list(_families.values()), 0
        _families.clear()
        _recent.clear()
    for family in families:
        family.drop()
    native.reset_counts()
    support.free_workspaces()
    cupy_device.release_finished()
