"""An exception on a traced path, put off until a run takes that path."""

from __future__ import annotations

import dis
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from fastad.capture import trees
from fastad.capture.callbacks import call_later
from fastad.capture.flow.jumps import Jump, Way
from fastad.capture.flow.nodes import HOOKS
from fastad.capture.handlers import may_catch
from fastad.capture.storage import unbound_message
from fastad.capture.templates import has_token
from fastad.capture.trace import active
from fastad.capture.tracer import Tracer
from fastad.errors import Location
from fastad.ir import at, bind_all, constant
from fastad.primitives.effects import CHECK, Failure


def _raise_anew(kind: Any, args: tuple, state: dict[str, Any], place: tuple) -> NoReturn:
    """Raise a copy of an exception, from a frame that tracebacks show as the user's line."""
    error = kind.__new__(kind, *args)
    error.args = args
    vars(error).update(state)
    file, line, function = place
    code = compile("raise error", file, "exec").replace(co_firstlineno=line, co_name=function)
    exec(code, {"error": error})
    raise AssertionError


@dataclass(frozen=True, eq=False)
class Raised(Failure):
    """The user's own exception, with nothing traced in it."""

    args: tuple
    state: dict[str, Any]

    def fail(self, location: Location, details: Sequence[Any]) -> NoReturn:
        _raise_anew(self.error, self.args, self.state, tuple(location))


def _is_unbound(error: Exception) -> bool:
    """A function's own variables are free ones to the parts that it was split into."""
    return type(error) is NameError and "free variable" in str(error)


def _as_python_raises(error: Exception) -> Exception:
    if isinstance(error, NameError) and _is_unbound(error):
        return UnboundLocalError(unbound_message(error.name)).with_traceback(error.__traceback__)
    return error


def result_of(body: Callable[[], Jump | None]) -> Any:
    """Run the rewritten body of a function, and return what the function returns."""
    try:
        jump = body()
    except NameError as error:
        if not _is_unbound(error):
            raise
        raise _as_python_raises(error) from None
    # Only a loop that is never left ends otherwise.
    return jump.value if jump and Way.Return in jump.ways else None


def bound(x: Any) -> Any:
    """Check the value of a variable that a traced branch may have left unset."""
    presence = x.presence if isinstance(x, Tracer) else None
    if presence and not presence.is_none and active.trace is not None:
        if may_catch(UnboundLocalError()):
            active.trace.give_up([presence.site], "a handler tests whether it sets a variable")
        presence.require()
    return x


def raised_at(error: Exception) -> Location | None:
    """The line of the `raise`, if traced code raised this itself and nothing would catch it.

    Any other exception may be an effect of tracing, which plain Python would not meet.
    """
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or HOOKS not in last.tb_frame.f_builtins or may_catch(error):
        return None
    # Python itself catches these, in `getattr` and at the end of an iterator.
    if isinstance(error, AttributeError | StopIteration):
        return None
    code = last.tb_frame.f_code
    if dis.opname[code.co_code[last.tb_lasti]] != "RAISE_VARARGS" and not _is_unbound(error):
        return None
    return Location(code.co_filename, last.tb_lineno, code.co_name)


def _is_traced(payload: Any) -> bool:
    children = trees.children(payload)
    if children is not None:
        return any(map(_is_traced, children.values()))
    return isinstance(payload, Tracer) or has_token(payload)


def raise_later(error: Exception, location: Location) -> None:
    error = _as_python_raises(error)
    with at(location):
        if _is_traced((error.args, vars(error))):
            call_later(
                "raise", _raise_anew, (type(error), error.args, vars(error), tuple(location)), {}
            )
        else:
            failure = Raised(type(error), "", error.args, dict(vars(error)))
            bind_all(CHECK, constant(False), failure=failure)
