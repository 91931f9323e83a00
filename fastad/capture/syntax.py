"""What rewritten source calls, and the check on `try` statements that both routes share."""

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from fastad.capture import rewriting
from fastad.capture.table import METHODS
from fastad.capture.templates import text_token
from fastad.capture.trace import active, current
from fastad.capture.tracer import Tracer
from fastad.errors import Location, unsupported, user_location


def subscript(container: Any, key: Any) -> Any:
    """Index a list of like arrays by a traced integer without specialising the trace to it."""
    if (
        isinstance(key, Tracer)
        and isinstance(container, list | tuple)
        and key.dtype.kind in "iu"
        and not key.ndim
        and not current().is_constant(key.value)
    ):
        kinds = {
            (x.python_type, x.ndim) if isinstance(x, Tracer) else (type(x), 0) for x in container
        }
        if kinds in ({(float, 0)}, {(np.float64, 0)}):
            element = METHODS["dispatch"](np.array, (container,), {})[key]
            return METHODS["dispatch"](kinds.pop()[0], (element,), {})
    return container[key]


def percent(template: str, values: Any) -> str:
    items = values if isinstance(values, tuple) else (values,)
    if active.trace is not None and any(isinstance(item, Tracer) for item in items):
        return text_token((template, values), _interpolate)
    return template % values


def _interpolate(pair: tuple[str, Any]) -> str:
    return pair[0] % pair[1]


def identical(a: Any, b: Any) -> bool:
    """Evaluate `a is b`, and guard the answer where both come from outside."""
    if active.trace is not None and a is not b:
        if isinstance(a, Tracer) and isinstance(b, bool) and a.python_type is bool:
            return bool(a) is b
        origins = active.trace.origins
        if id(a) in origins and id(b) in origins:
            active.trace.guards.require(f"{origins[id(a)][1]} is not {origins[id(b)][1]}")
    return a is b


@contextmanager
def catching(*handlers: Any) -> Iterator[None]:
    errors = (ZeroDivisionError, OverflowError, ValueError)
    risky = any(h is None or issubclass(error, h) for h in handlers for error in errors)
    enclosing = active.trace.handlers if active.trace is not None and risky else []
    enclosing.append(user_location())
    try:
        yield
    finally:
        enclosing.pop()


def _try_without_source() -> Location | None:
    """Find a `try` around the current line, in a traced function that was not rewritten."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        is_traced = rewriting.HOOKS in frame.f_builtins
        if is_traced and code.co_exceptiontable and not rewriting.is_rewritten(code):
            bytecode: Any = dis.Bytecode(code)
            names = {instruction.offset: instruction.opname for instruction in bytecode}
            offset = frame.f_lasti
            # Follow the chain of handlers outwards, past those of `with` and the compiler's own.
            for _ in bytecode.exception_entries:
                covering = (e for e in bytecode.exception_entries if e.start <= offset < e.end)
                if (entry := next(covering, None)) is None:
                    break
                offset = entry.target
                if names[offset] == "PUSH_EXC_INFO" and names[offset + 2] != "WITH_EXCEPT_START":
                    return Location(code.co_filename, frame.f_lineno, code.co_name)
        frame = frame.f_back
    return None


def refuse_inside_try(operation: str) -> None:
    """Call before tracing an operation that raises in Python but gives inf or NaN when compiled."""
    handlers = current().handlers
    if location := handlers[-1] if handlers else _try_without_source():
        raise unsupported(
            f"compiled {operation} gives inf or NaN where Python raises, so this `try` would "
            "never reach its handler",
            "Test the operands with `if` or np.where instead.",
            location,
        )
