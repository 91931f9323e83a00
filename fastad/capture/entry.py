"""Capturing one call of a function, from its arguments to a program with its guard."""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastad.capture.dispatch
import fastad.capture.introspection  # noqa: F401  (both fill the table's own entries)
from fastad.capture import copies, devices, guards, inputs, limits, stores, trees
from fastad.capture.callbacks import run_delayed_callbacks
from fastad.capture.lifting import lift, lift_items
from fastad.capture.recovery import with_room_to_recurse
from fastad.capture.runs import Journal, Run, running
from fastad.capture.sites import Restart
from fastad.capture.templates import Builder, Template
from fastad.capture.trace import Trace, tracing
from fastad.capture.tracer import Kind, Tracer
from fastad.capture.unrolling import warn_of_unrolling
from fastad.errors import (
    Location,
    is_user_file,
    refusals,
    unsupported,
    user_location,
)
from fastad.ir import Block, at, building
from fastad.ir.builder import within

# How Python complains when code that was not rewritten counts the items of a loop's list.
_LIST_ERRORS = re.compile(r"\bEdge\b|values to unpack|(list|tuple) index out|positional argument")


@dataclass(eq=False)
class Captured:
    """A program, and how to call it in place of the function.

    `guard(f, args, kwargs)` gives its inputs and the objects for `slots`, or None if the call
    does not fit. Its last outputs are new contents for the arrays in the slots `written`,
    which are the inputs at the positions `written_inputs`.
    """

    program: Block
    conditions: guards.Guards
    guard: guards.Guard
    build_result: Builder
    # The outputs that are scalars in the result, and whether that is one output or all in a tuple.
    scalars: list[int]
    is_single: bool
    is_flat: bool
    slots: list[int]
    written: list[int]
    written_inputs: list[int]
    needs_objects: bool
    specialised_at: Location | None
    user_callback_at: Location | None
    rewrites: list[tuple[str, Location]]
    # "cpu" or "cuda", and the positions of the inputs that are on a GPU already.
    device: str
    gpu_inputs: list[int]
    watched_runs: int = 0


def capture(
    function: Any, args: tuple, kwargs: dict[str, Any], history: dict, journal: Journal
) -> tuple[Captured, tuple[tuple, tuple]]:
    """Trace a call. Also return what the guard would give for it."""
    try:
        return with_room_to_recurse(_settle, function, args, kwargs, history, journal)
    except limits.Exceeded as error:
        raise error.refusal from None


def _settle(
    function: Any, args: tuple, kwargs: dict[str, Any], history: dict, journal: Journal
) -> tuple[Captured, tuple[tuple, tuple]]:
    """Trace again and again, until no part of the function asks to be traced another way."""
    defers_text = True
    while True:
        trace = Trace(history)
        trace.defers_text = defers_text
        try:
            attempt = functools.partial(_capture, trace, function, args, kwargs, journal)
            captured = within(trace.budget, attempt)
        except Restart:
            continue
        except Exception as error:
            if trace.list_sites and _LIST_ERRORS.search(str(error)):
                history.update(dict.fromkeys(trace.list_sites, "a list that it fills is unpacked"))
            elif trace.texts and defers_text:
                defers_text = False
            elif not trace.must_restart:
                raise
            continue
        if trace.must_restart:
            continue
        if not defers_text or not (trace.inspects_text or len(trace.used_texts) < len(trace.texts)):
            break
        # The function did something with formatted text other than print or return it.
        defers_text = False
    warn_of_unrolling(trace)
    arrays = tuple(trace.gpu_inputs.get(x) or trace.examples[x] for x in trace.program.inputs)
    return captured, (arrays, tuple(trace.objects[slot] for slot in trace.fetched_slots))


def _capture(trace: Trace, function: Any, args: tuple, kwargs: dict, journal: Journal) -> Captured:
    run = Run(trace.objects, journal, records=True, is_tracing=True)
    # A transform copies operations, and each copy replays the calls that the original made.
    trace.examples.before_each = run.counts.clear
    with tracing(trace), building(trace.program), at(None), running(run), _reporting(trace):
        trace.guards.require(f"len(args) == {len(args)}")
        trace.guards.require(
            f"list(kwargs) == {trace.guards.constant(list(kwargs))}" if kwargs else "not kwargs"
        )
        mirror = lift(function, guards.FUNCTION)
        keywords = {k: lift(v, trace.guards.item(guards.KWARGS, k)) for k, v in kwargs.items()}
        result = mirror(*lift_items(args, guards.ARGS), **keywords)
        template = Template(result, exact=False)
        is_flat = type(result) is tuple and all(map(_is_one_output, result))
        stores.hand_over()
        for check in trace.watches:
            check()
        copies.require_current([*trace.fetched_slots, *template.slots])
        stores.close(trace)
        for check in trace.final_checks:
            check()
        if trace.list_sites and trace.has_plain_code:
            trace.give_up(trace.list_sites, "code with no source may read a list that it fills")
        if trace.compares_identities:
            _require_distinct(trace)
        written = inputs.written_arrays(trace)
        slots = [trace.new_slot(each.array, each.path) for each in written]
        trace.program.outputs = template.values + [each.tracer.value for each in written]
    return Captured(
        trace.program,
        trace.guards,
        trace.guards.compile(),
        template.build,
        [k for k, x in enumerate(template.tracers) if x is not None and x.kind is not Kind.ARRAY],
        _is_one_output(result),
        is_flat and len(result) == len(template.values),
        trace.fetched_slots,
        slots,
        [each.position for each in written],
        needs_objects=bool(trace.callback_sites or slots or template.slots),
        specialised_at=trace.specialised_at,
        user_callback_at=trace.user_callback_at,
        rewrites=list(trace.rewrites),
        device=devices.chosen(trace),
        gpu_inputs=[k for k, x in enumerate(trace.program.inputs) if x in trace.gpu_inputs],
    )


def _is_one_output(node: Any) -> bool:
    return isinstance(node, Tracer) and not node.presence


def _require_distinct(trace: Trace) -> None:
    """Guard each answer that `is` may have given, where no source shows which were asked for."""
    paths = dict.fromkeys(path for _, path in trace.origins.values())
    identities = ", ".join(f"id({path})" for path in paths)
    trace.guards.require(f"len({{{identities}}}) == {len(paths)}")


@contextmanager
def _reporting(trace: Trace) -> Iterator[None]:
    """Close the trace, and make whatever it raises read as it would from plain Python."""
    previous, made = refusals.made, list[Any]()
    refusals.made = made
    try:
        yield
    except Exception as error:
        if trace.accident is not None and trace.accident is not error:
            raise trace.accident from None
        # NumPy and users' handlers can hide a refusal inside an error of their own.
        if made and made[0] is not error:
            raise made[0] from None
        if not made and trace.examples.failure is None:
            run_delayed_callbacks()
            error.args = tuple(_real(trace, x) for x in error.args)
            vars(error).update({name: _real(trace, x) for name, x in vars(error).items()})
            _add_line(error)
        raise
    else:
        if trace.accident is not None:
            raise trace.accident
        if made:
            raise made[0]
        if (failure := trace.examples.failure) is not None:
            raise unsupported(
                f"the function catches an error that compiled code cannot recover from: {failure}",
                "Test for that case with `if` beforehand.",
            ) from failure
    finally:
        refusals.made = previous
        trace.scopes[0].is_open = False
        for cleanup in trace.cleanups:
            cleanup()


def _real(trace: Trace, payload: Any) -> Any:
    """Return what an exception carries, with real numbers in place of traced ones."""
    tracers = [leaf for leaf in trees.leaves(payload) if isinstance(leaf, Tracer)]
    if not tracers:
        return payload
    for tracer in tracers:
        tracer.storage.scope.is_open = True
    template = Template(payload, exact=True)
    return template.build([np.array(trace.examples[x]) for x in template.values], trace.objects)


_MIRRORS = re.compile(r"\b(Tracer|StandIn|Opaque|Log|ModuleMirror|Outside[A-Z]\w+|match pattern)\b")


def _add_line(error: Exception) -> None:
    """Name the user's line in an error that fastad raised, or that one of its mirrors caused."""
    if type(error) not in (TypeError, ValueError, IndexError, AttributeError):
        return
    if len(error.args) != 1 or '\n  File "' in str(error):
        return
    stack = [
        Location(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    users = [location for location in stack if is_user_file(location.file)]
    text = f"{error}\n{users[-1] if users else user_location()}"
    if _MIRRORS.search(str(error)):
        text += (
            "\nTraced code holds stand-ins for arrays, numbers and library objects. If this line "
            "works in plain Python, move it to a function wrapped in fastad.primitive."
        )
    elif is_user_file(stack[-1].file):
        return
    error.args = (text,)
