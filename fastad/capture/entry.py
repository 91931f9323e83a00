"""Capturing one call of a function, from its arguments to a program with its guard."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import fastad.capture.dispatch  # noqa: F401  (fills the table's own entries)
from fastad.capture import guards, inputs
from fastad.capture.callbacks import Journal, Run, run_delayed_callbacks, running
from fastad.capture.lifting import lift, lift_items
from fastad.capture.templates import Builder, Template, has_token
from fastad.capture.trace import Trace, tracing
from fastad.errors import Location, refusals
from fastad.ir import Block, at, building


@dataclass(eq=False)
class Captured:
    """A program, and how to call it in place of the function.

    `guard(f, args, kwargs)` gives its inputs and the objects for `slots`, or None if the call
    does not fit. Its last outputs are new contents for the arrays in the slots `written`.
    """

    program: Block
    guard: guards.Guard
    build_result: Builder
    slots: list[int]
    written: list[int]
    needs_objects: bool
    specialised_at: Location | None


def capture(
    function: Any, args: tuple, kwargs: dict[str, Any], history: dict, journal: Journal
) -> tuple[Captured, tuple[tuple, tuple]]:
    """Trace a call. Also return what the guard would give for it."""
    trace = Trace(history)
    captured = _capture(trace, function, args, kwargs, journal)
    if len(trace.used_texts) < len(trace.texts):
        # The function did something with formatted text other than print or return it.
        trace = Trace(history)
        trace.defers_text = False
        captured = _capture(trace, function, args, kwargs, journal)
    arrays = tuple(trace.examples[value] for value in trace.program.inputs)
    return captured, (arrays, tuple(trace.objects[slot] for slot in trace.fetched_slots))


def _capture(trace: Trace, function: Any, args: tuple, kwargs: dict, journal: Journal) -> Captured:
    run = Run(trace.objects, journal)
    # A transform copies operations, and each copy replays the calls that the original made.
    trace.examples.before_each = run.counts.clear
    with tracing(trace), building(trace.program), at(None), running(run), _reporting(trace):
        trace.guards.require(f"len(args) == {len(args)}")
        trace.guards.require(
            f"list(kwargs) == {trace.guards.constant(list(kwargs))}" if kwargs else "not kwargs"
        )
        mirror = lift(function, guards.FUNCTION)
        keywords = {k: lift(v, trace.guards.item(guards.KWARGS, k)) for k, v in kwargs.items()}
        template = Template(mirror(*lift_items(args, guards.ARGS), **keywords), exact=False)
        for check in trace.final_checks:
            check()
        written = inputs.written_arrays(trace)
        slots = [trace.new_slot(each.array, each.path) for each in written]
        trace.program.outputs = template.values + [each.tracer.value for each in written]
    return Captured(
        trace.program,
        trace.guards.compile(),
        template.build,
        trace.fetched_slots,
        slots,
        needs_objects=bool(trace.callback_count or slots or template.uses_objects),
        specialised_at=trace.specialised_at,
    )


@contextmanager
def _reporting(trace: Trace) -> Iterator[None]:
    """Close the trace, and make whatever it raises read as it would from plain Python."""
    previous, made = refusals.made, list[Any]()
    refusals.made = made
    try:
        yield
    except Exception as error:
        # NumPy and users' handlers can hide a refusal inside an error of their own.
        if made and made[0] is not error:
            raise made[0] from None
        if not made:
            run_delayed_callbacks()
            error.args = tuple(_with_text(trace, x) if has_token(x) else x for x in error.args)
        raise
    else:
        if made:
            raise made[0]
    finally:
        refusals.made = previous
        trace.scopes[0].is_open = False
        for cleanup in trace.cleanups:
            cleanup()


def _with_text(trace: Trace, text: str) -> str:
    for scope in trace.closed_scopes:
        scope.is_open = True
    template = Template(text, exact=True)
    return template.build([trace.examples[value] for value in template.values], trace.objects)
