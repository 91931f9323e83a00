"""A line on standard error that follows a fit. It watches values, as MINPACK has no callback."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# A terminal has one line rewritten, and a log gains a line each time.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 2.0


def norm(values: Any) -> float:
    return float(np.linalg.norm(np.ravel(values)))


class Progress:
    """A context whose `watch` wraps the function that a solver calls. Off, it does nothing."""

    def __init__(self, is_on: bool, name: str, quantity: str) -> None:
        self._is_on, self._name, self._quantity = is_on, name, quantity
        self._rewrites = is_on and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._count, self._width = 0, 0
        self._start, self._due = time.monotonic(), -math.inf

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        if self._rewrites and self._width:
            print(file=sys.stderr, flush=True)

    def watch(self, function: Callable[..., Any], measure: Callable[..., Any]) -> Any:
        """`measure(result, *args)` gives the number to show."""
        return _Watched(self, function, measure) if self._is_on else function

    def count(self, measure: Callable[[], Any]) -> None:
        self._count += 1
        if time.monotonic() >= self._due:
            self._show(measure(), "")

    def finish(self, measure: Callable[[], Any], success: bool) -> None:
        if self._is_on:
            self._show(measure(), ", converged" if success else ", not converged")

    def _show(self, number: Any, ending: str) -> None:
        now = time.monotonic()
        self._due = now + (_TERMINAL_SECONDS if self._rewrites else _LOG_SECONDS)
        line = (
            f"{self._name}: evaluation {self._count:,}, {self._quantity} "
            f"{np.ravel(number)[0]:.8g}, {now - self._start:.1f} s{ending}"
        )
        text = "\r" + line.ljust(self._width) if self._rewrites else line + "\n"
        self._width = len(line)
        print(text, end="", file=sys.stderr, flush=True)


class _Watched:
    def __init__(
        self, progress: Progress, function: Callable[..., Any], measure: Callable[..., Any]
    ) -> None:
        self._progress, self._function, self._measure = progress, function, measure

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._function(*args, **kwargs)
        self._progress.count(lambda: self._measure(result, *args))
        return result

    def __reduce__(self) -> Any:
        # SciPy's `workers` sends the function to other processes, which have nothing to show.
        return _unwatched, (self._function,)


def _unwatched(function: Callable[..., Any]) -> Callable[..., Any]:
    return function
