"""`np.errstate`, which has nothing to do, since compiled code reports no floating-point errors."""

import contextlib
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from fastad.capture.rewriting import HOOKS
from fastad.capture.syntax import refuse_inside_try
from fastad.capture.table import replaces
from fastad.errors import unsupported

_CATCHES = {"FloatingPointError", "ArithmeticError"}


def _refuse_if_caught() -> None:
    """Refuse if a traced function on the stack is prepared to catch NumPy's error."""
    refuse_inside_try("arithmetic")
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if HOOKS in frame.f_builtins and _CATCHES.intersection(frame.f_code.co_names):
            raise unsupported(
                "compiled arithmetic gives inf or NaN and never raises FloatingPointError, so "
                "the `try` that relies on this np.errstate would never reach its handler",
                "Test the operands with `if` or np.where instead.",
            )
        frame = frame.f_back


@replaces(np.errstate)
@contextlib.contextmanager
def errstate(*, call: Any = None, **modes: Any) -> Iterator[None]:
    with np.errstate(**modes):
        pass  # NumPy has now checked the options.
    if call is not None or {"call", "log"}.intersection(modes.values()):
        raise unsupported(
            "compiled code does not report floating-point errors to a handler",
            "Test the result with np.isfinite instead.",
        )
    if "raise" in modes.values():
        _refuse_if_caught()
    yield
