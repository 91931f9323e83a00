"""`np.errstate`, which has nothing to do, since compiled code reports no floating-point errors."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from fastad.capture.dispatch import dispatch
from fastad.capture.lifting import read_attribute
from fastad.capture.rewriting import HOOKS
from fastad.capture.syntax import refuse_inside_try
from fastad.capture.table import method, replaces
from fastad.capture.trace import active, current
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


_WRAPPER = np.errstate()(lambda: None).__code__


@method("dispatch")
def dispatch_past_errstate(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace into a function decorated with `np.errstate`, which looks like one of NumPy's own."""
    is_decorated = isinstance(function, FunctionType) and function.__code__ is _WRAPPER
    if not is_decorated or active.trace is None:
        return dispatch(function, args, kwargs)
    wrapped = read_attribute(function, current().guards.root(function), "__wrapped__")
    # The options are private, but a decorated np.geterr shows what they change.
    state = inspect.getclosurevars(function).nonlocals["self"]
    with np.errstate(all="ignore"):
        modes = state(np.geterr)()
    with errstate(**modes):
        return wrapped(*args, **kwargs)
