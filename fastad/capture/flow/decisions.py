"""What rewritten branches call. With nothing traced, each does what Python would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fastad.capture.flow.branches import fork
from fastad.capture.flow.conditions import condition_of
from fastad.capture.flow.jumps import ON, Jump, Way, absorbing, among, returning, settled
from fastad.capture.flow.regions import Body
from fastad.capture.sites import Site
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.errors import UnsupportedError
from fastad.ir import Value

Thunk = Callable[[], Any]


def decide(
    site: Site, test: Any, arms: Sequence[Body], functions: Sequence[Any], dead: Sequence[str] = ()
) -> Jump | None:
    condition = test if isinstance(test, Value) else condition_of(test)
    if isinstance(condition, Value):
        trace = current()
        if site not in trace.history and not trace.keeps_types:
            return fork(site, condition, arms, functions, dead)
        try:
            condition = bool(trace.specialise(condition, "a branch"))
        except UnsupportedError as error:
            reason = trace.history.get(site, "they give results of different types")
            error.add_note(f"Both of its arms could not be compiled: {reason}.")
            raise
    return arms[not condition]()


def branch(test: Any, then: Body, otherwise: Body, dead: Sequence[str]) -> Jump | None:
    return decide(Site.of(then), test, [then, otherwise], [then, otherwise], dead)


def _choice(test: Any, first: Thunk, second: Thunk, functions: list[Any]) -> Any:
    arms = [lambda: returning(first()), lambda: returning(second())]
    jump = decide(Site.of(functions[0]), test, arms, functions)
    assert jump is not None
    return jump.value


def choose(test: Any, then: Thunk, otherwise: Thunk) -> Any:
    return _choice(test, then, otherwise, [then, otherwise])


def _as_decided(x: Any, answer: bool) -> Any:
    return x.python_type(answer) if isinstance(x, Tracer) and x.python_type is bool else x


def both(first: Any, second: Thunk) -> Any:
    return _choice(first, second, lambda: _as_decided(first, False), [second])


def either(first: Any, second: Thunk) -> Any:
    return _choice(first, lambda: _as_decided(first, True), second, [second])


def unless(
    jump: Jump, rest: Body, functions: Sequence[Any], dead: Sequence[str], way: Way = Way.On
) -> Jump:
    """Run `rest` if there was no jump. Otherwise go on jumping, unless `way` has led here."""
    if jump.is_certain:
        return absorbing(jump, way)
    if len(jump.ways) == 1:
        return rest() or ON

    def skip() -> Jump:
        taken = among(jump.ways - {Way.On}, jump)
        return absorbing(taken if site not in current().history else settled(taken), way)

    site = Site(functions[0].__code__.replace(co_name="<rest>"), is_loop=False)
    return decide(site, jump.goes_on(), [rest, skip], functions, dead) or ON


def in_turn(*stretches: tuple[Body, Sequence[str]]) -> Jump:
    """Run stretches of code until one jumps. Each comes with the names that are dead after it."""
    jump, functions = ON, [stretch for stretch, _ in stretches]
    for stretch, dead in stretches:
        jump = unless(jump, stretch, [stretch, *functions], dead)
    return jump


def only_if(test: Any, then: Body) -> Jump | None:
    return decide(Site.of(then), test, [then, lambda: None], [then])
