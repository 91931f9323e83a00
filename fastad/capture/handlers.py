"""The `try` statements around traced code, whose handlers compiled code cannot reach."""

import contextlib
import dis
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from fastad.capture import rewriting
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import replaces
from fastad.capture.trace import active, current
from fastad.errors import Location, unsupported, user_location

_ARITHMETIC = (ZeroDivisionError, OverflowError, FloatingPointError, ValueError)


@contextlib.contextmanager
def catching(*handlers: Any) -> Iterator[None]:
    """Mark the body of a `try`. Each handler is a class, a tuple of them, or None if it is bare."""
    risky = any(h is None or issubclass(error, h) for h in handlers for error in _ARITHMETIC)
    enclosing = active.trace.handlers if active.trace is not None and risky else []
    tries = active.trace.tries if active.trace is not None else []
    enclosing.append(user_location())
    tries.append(handlers)
    try:
        yield
    except (KeyboardInterrupt, MemoryError, RecursionError) as error:
        if active.trace is not None:
            active.trace.accident = active.trace.accident or error
        raise
    finally:
        enclosing.pop()
        tries.pop()


def entering(manager: Any) -> Any:
    """What `with` is given. An `__exit__` of the user's may swallow any exception."""
    return _may_swallow(manager) if provenance(type(manager)) is Provenance.USER else manager


@contextlib.contextmanager
def _may_swallow(manager: Any) -> Iterator[Any]:
    with manager as value, catching():
        yield value


def may_catch(error: Exception) -> bool:
    """Whether an enclosing `try` may act on this. One that lists no handler may do anything."""
    return bool(_try_without_source()) or any(
        not handlers or any(h is None or isinstance(error, h) for h in handlers)
        for handlers in current().tries
    )


def expects_index_error() -> bool:
    """Whether an enclosing handler names the error of a bad index, and so may rely on it."""
    named = (h if isinstance(h, tuple) else (h,) for each in current().tries for h in each)
    return any(kind in (IndexError, LookupError) for kinds in named for kind in kinds)


@replaces(contextlib.suppress)
@contextlib.contextmanager
def suppress(*errors: type[BaseException]) -> Iterator[None]:
    with contextlib.suppress(*errors), catching(errors):
        yield


def _frames_with_handlers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_exceptiontable and rewriting.HOOKS in frame.f_builtins:
            yield frame
        frame = frame.f_back


def may_be_handled() -> bool:
    """Whether traced code might catch an exception raised here, by `try` or by `with`."""
    return any(_frames_with_handlers())


def _try_without_source() -> Location | None:
    """Find a `try` around the current line, in a traced function that was not rewritten."""
    for frame in _frames_with_handlers():
        code, offset = frame.f_code, frame.f_lasti
        if rewriting.is_rewritten(code):
            continue
        bytecode: Any = dis.Bytecode(code)
        names = {instruction.offset: instruction.opname for instruction in bytecode}
        # Follow the chain of handlers outwards, past those of `with` and the compiler's own.
        for _ in bytecode.exception_entries:
            covering = (e for e in bytecode.exception_entries if e.start <= offset < e.end)
            if (entry := next(covering, None)) is None:
                break
            offset = entry.target
            if names[offset] == "PUSH_EXC_INFO" and names[offset + 2] != "WITH_EXCEPT_START":
                return Location(code.co_filename, frame.f_lineno, code.co_name)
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
