"""How large a trace may grow, and what a function is told when it goes further."""

from __future__ import annotations

import sys
import traceback
from collections import Counter

from fastad.errors import Location, UnsupportedError, is_user_file, refusals, unsupported

# Operations that a function may perform while it is traced, and those with its derivatives' too.
OPERATIONS, OPERATIONS_WITH_DERIVATIVES = 100_000, 1_000_000
# Operations that may come from unrolling one loop.
UNROLLED_OPERATIONS = 50_000
# Steps that a guard may take on each call, to fetch and test what a trace read from outside.
GUARD_STEPS = 250_000
# Python frames. The smallest C stack that CPython comes with has room for this many.
FRAMES = 5_000
# Calls in a row that may each take a new path through code that runs as Python.
NEW_PATHS = 1_000


class Exceeded(BaseException):
    """A limit is passed. As an `Exception` it would be taken for a reason to trace another way."""

    def __init__(self, cause: str, remedy: str, location: Location | None = None) -> None:
        # This way it is raised at the end of the trace, should a bare `except` catch this.
        self.refusal = refusals.made[0] if refusals.made else unsupported(cause, remedy, location)


class Budget:
    """The operations that one trace has created, whether or not it kept them."""

    def __init__(self) -> None:
        self.own = self.total = 0

    def spend(self, location: Location, is_own: bool) -> None:
        self.own, self.total = self.own + is_own, self.total + 1
        if self.own > OPERATIONS:
            raise Exceeded(
                f"tracing this function takes more than {OPERATIONS:,} operations",
                "Work on whole arrays, or use a `for` or `while` in a function that has source, "
                "since that compiles as a loop.",
                location,
            )
        if self.total > OPERATIONS_WITH_DERIVATIVES:
            raise Exceeded(
                f"transforming this function takes more than {OPERATIONS_WITH_DERIVATIVES:,} "
                "operations",
                "Each order of derivative multiplies a program's size. Ask for a lower order, or "
                "shorten the function with whole arrays and loops that compile.",
                location,
            )


def too_long(loop: Location, reason: str) -> Exceeded:
    return Exceeded(
        f"unrolling this loop takes more than {UNROLLED_OPERATIONS:,} operations",
        f"It could not be compiled as a loop: {reason}\n"
        "Change that, or keep the loop in Python and compile only its body.",
        loop,
    )


def too_many_inputs() -> Exceeded:
    return Exceeded(
        "this function is given, or reads, too many separate objects: checking them on each call "
        f"would take more than {GUARD_STEPS:,} steps",
        "Put the numbers in a few arrays, and pass only what the function needs.",
    )


def too_deep(error: RecursionError) -> UnsupportedError:
    users = Counter(
        Location(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_user_file(frame.f_code.co_filename)
    )
    return unsupported(
        "this function's calls, branches or containers nest too deeply: tracing and compiling it "
        f"takes more than {sys.getrecursionlimit():,} Python frames",
        "Write the recursion as a loop. If it does end, sys.setrecursionlimit gives it more room.",
        users.most_common(1)[0][0] if users else None,
    )


def too_many_paths(change: str) -> UnsupportedError:
    return UnsupportedError(
        f"each of the last {NEW_PATHS:,} calls of this function had to trace it again, because "
        f"Python needs a value that keeps changing, last for {change}\n"
        "Choose with np.where and keep sizes fixed, or make that step outside the compiled "
        "function. fastad.clear_cache() starts the count again."
    )
