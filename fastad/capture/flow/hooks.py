"""What rewritten branches and loops call. With nothing traced, each does what Python would."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastad.capture.flow import lists
from fastad.capture.flow.branches import fork
from fastad.capture.flow.heap import Unjoinable
from fastad.capture.flow.jumps import ON, Jump, Way, absorbing, among, settled
from fastad.capture.flow.loops import Loop, RunsAsPython
from fastad.capture.flow.regions import Body
from fastad.capture.flow.rows import Rows, has_rows, number, plain_items, rows_of
from fastad.capture.sites import Site
from fastad.capture.trace import active, current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import UnsupportedError
from fastad.ir import BOOL, Value
from fastad.primitives import elementwise
from fastad.primitives.shape import reshape

# A loop this short is unrolled, while the unrolled loops around it make no more copies than this.
SHORT, MOST_COPIES = 8, 40
# A loop on constants alone runs in Python for this many iterations, so that they stay constants.
LONGEST_IN_PYTHON = 10_000
# The first iterations often differ, as when a sum starts from 0 and then becomes an array.
MOST_PEELED = 2
# Unrolling to this many operations makes compiling slow enough for a warning.
SLOW_OPERATIONS = 5_000

Thunk = Callable[[], Any]


def _condition(x: Any) -> bool | Value:
    if lists.has_runs(x):
        x = lists.count_of(x)
    if not isinstance(x, Tracer) or any(extent != 1 for extent in x.extents):
        return bool(x)
    presence = x.presence
    if presence and presence.is_none:
        is_set = elementwise.cast(reshape(x.storage.unchecked, ()), BOOL)
        return elementwise.bitwise_and(presence.flag, is_set)
    value = elementwise.cast(reshape(x.value, ()), BOOL)
    return bool(x) if current().is_constant(value) else value


def truth(x: Any) -> Any:
    condition = _condition(x)
    return Tracer(condition, Kind.PYTHON_SCALAR) if isinstance(condition, Value) else condition


def negation(x: Any) -> Any:
    condition = _condition(x)
    if isinstance(condition, Value):
        return Tracer(elementwise.invert(condition), Kind.PYTHON_SCALAR)
    return not condition


def _decide(
    site: Site, test: Any, arms: Sequence[Body], functions: Sequence[Any], dead: Sequence[str] = ()
) -> Jump | None:
    condition = test if isinstance(test, Value) else _condition(test)
    if isinstance(condition, Value):
        trace = current()
        if site not in trace.history:
            return fork(site, condition, arms, functions, dead)
        try:
            condition = bool(trace.specialise(condition, "a branch"))
        except UnsupportedError as error:
            error.add_note(f"Both of its arms could not be compiled: {trace.history[site]}.")
            raise
    return arms[not condition]()


def branch(test: Any, then: Body, otherwise: Body, dead: Sequence[str]) -> Jump | None:
    return _decide(Site.of(then), test, [then, otherwise], [then, otherwise], dead)


def returning(value: Any) -> Jump:
    return Jump(frozenset([Way.Return]), value=value)


def jumping(name: str) -> Jump:
    return Jump(frozenset([Way[name]]))


def assertion_error(*message: Any) -> AssertionError:
    return AssertionError(*message)


def result_of(body: Body) -> Any:
    try:
        jump = body()
    except NameError as error:
        # The function's own variables are free ones to the parts that it was split into.
        if type(error) is not NameError or "free variable" not in str(error):
            raise
        text = (
            f"cannot access local variable {error.name!r} where it is not associated with a value"
        )
        raise UnboundLocalError(text).with_traceback(error.__traceback__) from None
    # Only a loop that is never left ends otherwise.
    return jump.value if jump and Way.Return in jump.ways else None


def _choice(test: Any, first: Thunk, second: Thunk, functions: list[Any]) -> Any:
    arms = [lambda: returning(first()), lambda: returning(second())]
    jump = _decide(Site.of(functions[0]), test, arms, functions)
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


def _unless(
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
    return _decide(site, jump.goes_on(), [rest, skip], functions, dead) or ON


def in_turn(dead: Sequence[str], *stretches: Body) -> Jump:
    jump = ON
    for position, stretch in enumerate(stretches):
        jump = _unless(jump, stretch, stretches[position:] + stretches[:position], dead)
    return jump


def after_loop(jump: Jump, dead: Sequence[str], otherwise: Body | None = None) -> Jump:
    jump = absorbing(jump, Way.Finish)
    if otherwise is None:
        return absorbing(jump, Way.Break)
    return _unless(jump, otherwise, [otherwise], dead, Way.Break)


def _unrolled(steps: Iterable[Thunk], body: Body, dead: Sequence[str], is_short: bool) -> Jump:
    """Run the iterations one by one. In a short loop, each is a branch on the ones before."""
    jump = ON
    for step in steps:
        jump = _unless(jump, lambda: absorbing(step() or ON, Way.Continue), [body], dead)  # noqa: B023
        jump = jump if is_short or jump.is_certain else settled(jump)
        if jump.is_certain:
            break
    return jump


def _slowly(
    steps: Iterable[Thunk], body: Body, dead: Sequence[str], is_short: bool, why: str
) -> Jump:
    trace = current()
    ops, start = trace.scope.block.ops, len(trace.scope.block.ops)
    jump = _unrolled(steps, body, dead, is_short)
    if len(ops) - start > SLOW_OPERATIONS:
        site = Site.of(body, is_loop=True)
        trace.slow_loops[site] = trace.history.get(site, why)
    return jump


def _steps(body: Body, items: Iterable[Any]) -> Iterable[Thunk]:
    return (functools.partial(body, item) for item in items)


def for_each(iterable: Any, body: Body, dead: Sequence[str] = ()) -> Jump:
    if (trace := active.trace) is None:
        return _unrolled(_steps(body, iterable), body, dead, is_short=False)
    site = Site.of(body, is_loop=True)
    if site in trace.history or not has_rows(iterable):
        items = plain_items(iterable)
        is_short = type(items) in (list, tuple, range) and len(items) <= MOST_COPIES
        why = "it is not over a range, an array or a list of numbers"
        return _slowly(_steps(body, items), body, dead, is_short, why)
    return _over_rows(site, rows_of(iterable), body, dead, MOST_PEELED)


def _over_rows(site: Site, rows: Rows, body: Body, dead: Sequence[str], peels: int) -> Jump:
    trace, count = current(), rows.count

    def unrolled(count: int) -> Jump:
        copies, trace.copies = trace.copies, trace.copies * max(count, 1)
        jump = _unrolled(_steps(body, map(rows.at, range(count))), body, dead, count <= SHORT)
        trace.copies = copies
        return jump

    is_mutable = any(isinstance(items, list) and not lists.has_runs(items) for items in rows.lists)
    if isinstance(count, int) and count <= SHORT and not is_mutable:
        if count < 2 or count * trace.copies <= MOST_COPIES:
            return unrolled(count)
    try:
        return Loop(site, body, dead, rows).run(
            isinstance(count, int) and count <= LONGEST_IN_PYTHON
        )
    except RunsAsPython:
        if isinstance(count, int):
            return unrolled(count)
        return (
            _decide(site, number(count) > 0, [lambda: body(rows.at(0)), lambda: ON], [body], dead)
            or ON
        )
    except Unjoinable as error:
        if not peels or not isinstance(count, int):
            trace.give_up([site], str(error))
    rest = functools.partial(_over_rows, site, rows.after(1), body, dead, peels - 1)
    return _unless(unrolled(1), rest, [body], dead)


def repeat(body: Body, dead: Sequence[str]) -> Jump:
    """Run a `while` loop, whose test is a part of its body."""
    forever = iter(lambda: body, None)
    if active.trace is None:
        return _unrolled(forever, body, dead, is_short=False)
    site = Site.of(body, is_loop=True)
    if site in active.trace.history:
        return _slowly(forever, body, dead, is_short=False, why="")
    return _until_left(site, body, dead, MOST_PEELED, may_run_as_python=True)


def _until_left(
    site: Site, body: Body, dead: Sequence[str], peels: int, may_run_as_python: bool
) -> Jump:
    try:
        return Loop(site, body, dead, None).run(may_run_as_python)
    except RunsAsPython:
        jump = _unrolled([body] * LONGEST_IN_PYTHON, body, dead, is_short=False)
    except Unjoinable as error:
        if not peels:
            current().give_up([site], str(error))
        jump = _unrolled([body], body, dead, is_short=True)
    rest = functools.partial(_until_left, site, body, dead, peels - 1 if peels else 0, False)
    return _unless(jump, rest, [body], dead)


# Comprehensions, whose clauses are lambdas.


def collect(fill: Callable[[list[Any]], Any]) -> list[Any]:
    items: list[Any] = []
    fill(items)
    return items


def each(iterable: Any, step: Body) -> Jump:
    return for_each(iterable, step)


def only_if(test: Any, then: Body) -> Jump | None:
    return _decide(Site.of(then), test, [then, lambda: None], [then])


def stop_if(wanted: bool, item: Any) -> Jump:
    found = truth(item) if wanted else negation(item)
    if not isinstance(found, Tracer):
        return jumping("Break") if found else ON
    code = elementwise.where(found.value, Way.Break, ON.as_value())
    return Jump(frozenset([Way.On, Way.Break]), code)


def search(wanted: bool, jump: Jump) -> Any:
    """What `any` or `all` is given in place of its generator."""
    if len(jump.ways) == 1:
        return [wanted == jump.is_certain]
    goes_on = jump.goes_on()
    return [Tracer(elementwise.invert(goes_on) if wanted else goes_on, Kind.PYTHON_SCALAR)]
