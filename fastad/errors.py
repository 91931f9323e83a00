"""Errors and warnings, and the user's line that each one names."""

import functools
import linecache
import os
import sys
import sysconfig
import threading
import warnings
from types import FrameType
from typing import NamedTuple


class UnsupportedError(Exception):
    """The function does something that fastad cannot compile or differentiate faithfully."""


class PerformanceWarning(UserWarning):
    """The result is right, but tracing it is slow or happens again and again."""


class PathChanged(Exception):
    """A value that shaped the trace differs on this call. The dispatcher tries another trace."""


class LoopChanged(PathChanged):
    """A guess about a traced loop has failed, so no later call should use this trace."""


UnsupportedError.__module__ = PerformanceWarning.__module__ = "fastad"


# The files whose lines are no longer those of the code that was loaded from them.
edited_files: set[str] = set()


class Location(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int
    function: str

    @property
    def source(self) -> str:
        return "" if self.file in edited_files else linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        header = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{header}\n    {self.source}" if self.source else header


class InDerivative(Location):
    """The line of an operation that computes its derivative. It equals the plain one."""

    __slots__ = ()


NOWHERE = Location("<unknown>", 0, "?")

_PACKAGE = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    if file.startswith((_PACKAGE, "<frozen", "<fastad")):
        return False
    _, installed, rest = file.rpartition("-packages" + os.sep)
    if installed:
        return rest.split(os.sep)[0] not in ("numpy", "scipy", "pandas")
    return not file.startswith(_STANDARD_LIBRARY)


def user_location() -> Location:
    """Return the innermost line on the stack that the user wrote."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if is_user_file(code.co_filename):
            return Location(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return NOWHERE


def warn_of_speed(message: str) -> None:
    """Issue a `PerformanceWarning` from the user's call."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PerformanceWarning, stacklevel=level)


class _Refusals(threading.local):
    """The errors raised during a trace. A user's `except` that swallows one must not hide it."""

    made: list[UnsupportedError] | None = None


refusals = _Refusals()


def unsupported(cause: str, remedy: str, location: Location | None = None) -> UnsupportedError:
    """Build the error that says what happened, where, and what to do next."""
    error = UnsupportedError(f"{cause}\n{location or user_location()}\n{remedy}")
    if refusals.made is not None:
        refusals.made.append(error)
    return error
