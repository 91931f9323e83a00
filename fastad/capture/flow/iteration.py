"""What rewritten loops and comprehensions call: the choice between tracing and unrolling."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastad.capture.flow.conditions import negation, truth
from fastad.capture.flow.decisions import Thunk, decide, unless
from fastad.capture.flow.heap import Unjoinable
from fastad.capture.flow.jumps import ON, Jump, Way, absorbing, jumping, settled
from fastad.capture.flow.lists import plain_items
from fastad.capture.flow.loops import CHANGES_ITS_ROWS, Loop, RunsAsPython
from fastad.capture.flow.ranges import number
from fastad.capture.flow.regions import Body
from fastad.capture.flow.rows import Rows, has_rows, rows_of
from fastad.capture.sites import Site
from fastad.capture.trace import active, current
from fastad.capture.tracer import Kind, Tracer
from fastad.capture.unrolling import SLOW_OPERATIONS, within_limit
from fastad.ir import Block, walk
from fastad.primitives import elementwise

# A loop this short is unrolled, while the unrolled loops around it make no more copies than this.
SHORT, MOST_COPIES = 8, 40
# A loop on constants alone runs in Python for this many iterations, so that they stay constants.
LONGEST_IN_PYTHON = 10_000
# The first iterations often differ, as when a sum starts from 0 and then becomes an array.
MOST_PEELED = 2


def after_loop(jump: Jump, dead: Sequence[str], otherwise: Body | None = None) -> Jump:
    jump = absorbing(jump, Way.Finish)
    if otherwise is None:
        return absorbing(jump, Way.Break)
    return unless(jump, otherwise, [otherwise], dead, Way.Break)


def _iteration(step: Thunk) -> Jump:
    return absorbing(step() or ON, Way.Continue)


def _unrolled(steps: Iterable[Thunk], body: Body, dead: Sequence[str], is_short: bool) -> Jump:
    """Run the iterations one by one. In a short loop, each is a branch on the ones before."""
    jump = ON
    for step in steps:
        # The step holds the item, which the body's variables do not lead to yet.
        jump = unless(jump, functools.partial(_iteration, step), [body, step], dead)
        jump = jump if is_short or jump.is_certain else settled(jump)
        if jump.is_certain:
            break
    return jump


def _slowly(
    steps: Iterable[Thunk],
    body: Body,
    dead: Sequence[str],
    is_short: bool,
    why: str,
    count: int = 0,
) -> Jump:
    trace = current()
    ops, start = trace.scope.block.ops, len(trace.scope.block.ops)
    site = Site.of(body, is_loop=True)
    why = trace.history.get(site, why)
    jump = _unrolled(within_limit(steps, count, site, why), body, dead, is_short)
    if sum(1 for _ in walk(Block([], ops[start:]))) > SLOW_OPERATIONS:
        trace.slow_loops[site] = why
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
        iterator = iter(items)
        count = operator.length_hint(iterator) if type(iterator).__module__ == "builtins" else 0
        return _slowly(_steps(body, iterator), body, dead, is_short, why, count)
    return _over_rows(site, rows_of(iterable), body, dead, MOST_PEELED)


def _over_rows(site: Site, rows: Rows, body: Body, dead: Sequence[str], peels: int) -> Jump:
    trace, count = current(), rows.count

    def unrolled(count: int) -> Jump:
        copies, trace.copies = trace.copies, trace.copies * max(count, 1)
        before = rows.state()
        try:
            jump = _unrolled(_steps(body, map(rows.at, range(count))), body, dead, count <= SHORT)
        finally:
            trace.copies = copies
        if rows.state() != before:
            trace.give_up([site], CHANGES_ITS_ROWS)
        return jump

    is_short = isinstance(count, int) and count <= SHORT
    if isinstance(count, int) and (count < 2 or (is_short and count * trace.copies <= MOST_COPIES)):
        return unrolled(count)
    try:
        may_run_as_python = isinstance(count, int) and count <= LONGEST_IN_PYTHON
        return Loop(site, body, dead, rows).run(may_run_as_python)
    except RunsAsPython:
        if isinstance(count, int):
            return unrolled(count)
        # The first iteration always leaves the loop.
        arms = [lambda: body(rows.at(0)), lambda: ON]
        return decide(site, number(count) > 0, arms, [body], dead) or ON
    except Unjoinable as error:
        if not peels:
            trace.give_up([site], str(error))
        if not isinstance(count, int):
            guess = f"{error}, and it may have too few iterations"
            trace.assume(elementwise.greater(count, 0), guess, [site])
    rest = functools.partial(_over_rows, site, rows.after(1), body, dead, peels - 1)
    return unless(unrolled(1), rest, [body], dead)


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
    rest = functools.partial(_until_left, site, body, dead, max(peels - 1, 0), False)
    return unless(jump, rest, [body], dead)


# Comprehensions, whose clauses are lambdas.


def collect(fill: Callable[[list[Any]], Any]) -> list[Any]:
    items: list[Any] = []
    fill(items)
    return items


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
