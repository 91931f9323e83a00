"""Getting past a stack that overflows, and back to a clean state after Ctrl-C."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from fastad.capture import limits, runs
from fastad.capture.trace import active
from fastad.errors import refusals
from fastad_kernels import locks

T = TypeVar("T")


def recovering(work: Callable[..., T], *args: Any) -> T:
    """Call a function. If it raises, leave this thread as it was, at whatever point that happened.

    A `with` is not enough, since a signal's handler can raise within `__enter__` or `__exit__`.
    """
    state = runs.this_thread
    saved, depth = (active.trace, state.run, refusals.made), len(state.contexts)
    free_locks = locks.free()
    try:
        return work(*args)
    except BaseException as error:
        try:
            _close_generators(error)
        finally:
            active.trace, state.run, refusals.made = saved
            locks.let_go(free_locks)
        # The user's own `with` statements that a program was inside, so that no lock stays held.
        while len(state.contexts) > depth:
            manager = state.contexts.pop()
            type(manager).__exit__(manager, type(error), error, error.__traceback__)
        raise


def _close_generators(error: BaseException) -> None:
    """Finish a context that was cut short. It would otherwise end later, amid some other trace."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals is vars(contextlib):
            generator = getattr(frame.f_locals.get("self"), "gen", None)
            if getattr(generator, "gi_suspended", False):
                generator.close()  # type: ignore[union-attr]


# Python has one limit for all threads. This has what it was before each raising still in force.
_earlier_limits: list[int] = []


def with_room_to_recurse(work: Callable[..., T], *args: Any) -> T:
    """Call a function, and again on a deeper stack if need be.

    Each call in the user's code takes several frames when it is traced.
    """
    with contextlib.suppress(RecursionError):
        return work(*args)
    with locks.TABLES:
        _earlier_limits.append(sys.getrecursionlimit())
    try:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), limits.FRAMES))
        return work(*args)
    except RecursionError as error:
        raise limits.too_deep(error) from None
    finally:
        with locks.TABLES:
            earlier = _earlier_limits.pop()
            if not _earlier_limits:
                sys.setrecursionlimit(earlier)
