"""Calls that are not traced, but made again each time that the program runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.capture import copies, forms
from fastad.capture.draws import rehearsed
from fastad.capture.handlers import may_be_handled, may_catch
from fastad.capture.provenance import may_reach_user
from fastad.capture.runs import Outcome, PythonCall, current_run
from fastad.capture.templates import Template
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import user_location
from fastad.ir import ArrayType, Value, bind_all
from fastad.primitives.effects import CALLBACK

# These return nothing, so tracing need not call them.
_REPORTS = re.compile(r"(warnings\.)?warn|logging\.(\w+\.)?(debug|info|warning|error|critical|log)")


def _template(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Template:
    trace, template = current(), Template((function, tuple(args), kwargs), exact=True)
    copies.require_current(template.slots, function, args)
    given = [*(trace.objects[slot] for slot in template.slots), *template.rebuilt]
    if any(map(may_reach_user, given)):
        trace.pending.note_reader(user_location())
    return template


def _delay(callback: PythonCall, template: Template, types: Sequence[ArrayType]) -> list[Value]:
    trace = current()
    values = bind_all(CALLBACK, *template.values, callback=callback, types=tuple(types))
    if not trace.scope.speculative and not trace.regions:
        trace.delayed_callbacks.append(trace.scope.block.ops[-1])
    return values


def run_delayed_callbacks() -> None:
    current().run_delayed_callbacks()


def call_later(name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Make a call on each run, and ignore its result, as for `print`."""
    template = _template(function, args, kwargs)
    _delay(PythonCall(name, template, remembers=False, pure=False, catches=False), template, ())


def call_typed(
    name: str, function: Callable[..., Any], args: Any, types: Sequence[ArrayType]
) -> list[Value]:
    """Make a call on each run, whose results are a list of arrays with known types."""
    if may_be_handled():
        return [x.value for x in call_back(name, function, args, {}, remembers=False)]
    template = _template(function, args, {})
    callback = PythonCall(name, template, remembers=False, pure=False, catches=False)
    arrays = tuple(("array", Kind.ARRAY, t.dtype, t.shape) for t in types)
    callback.form = ("sequence", list, arrays), ()
    return _delay(callback, template, types)


def _draw(name: str, template: Template, sample: Any) -> Tracer:
    """Make a random draw on each run, of the same form as a sample."""
    trace = current()
    callback = PythonCall(name, template, remembers=False, pure=False, catches=False)
    callback.form, (array,), _ = callback.unpack(Outcome(sample, [], {}))
    (value,) = _delay(callback, template, [ArrayType(array.dtype, array.shape)])
    trace.examples.varying[value] = trace.sites[-1]
    trace.drawing.update(trace.sites)
    return forms.mirror(callback.form[0], iter([value]), iter([]))


def call_back(
    name: str,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    remembers: bool,
    pure: bool = False,
    of_scalars: bool = False,
) -> Any:
    """Make a call on each run. It is also made now, to learn the form of its result.

    One that is `of_scalars` is fastad's own step on a few numbers, which a GPU's host may take.
    """
    trace = current()
    if trace.sites and _REPORTS.fullmatch(name) and not may_catch(Warning()):
        return call_later(name, function, args, kwargs)
    template = _template(function, args, kwargs)
    if trace.sites and not may_catch(ValueError()) and (draw := rehearsed(template)) is not None:
        return _draw(name, template, draw)
    if (remembers or "rand" in name) and (drawing := trace.drawing.intersection(trace.sites)):
        trace.give_up(drawing, f"its random draws must keep their order with {name}")
    callback = PythonCall(name, template, remembers, pure, catches=may_be_handled())
    callback.of_scalars = of_scalars
    for value in template.values:
        trace.needs_example(value, name)
    unsure = [scope.site for scope in trace.regions if scope.site and not scope.is_certain]
    if unsure and not pure:
        trace.give_up(unsure, f"it calls {name}, which may not run on every call")
    if not pure:
        run_delayed_callbacks()
    if template.exposes_outside:
        trace.user_callback_at = callback.location
    examples = [trace.examples[x] for x in template.values]
    outcome = callback.invoke(examples, current_run())
    callback.form, arrays, objects = callback.unpack(outcome)
    callback.may_write = True
    callback.slots = [trace.new_slot(each) for each in objects]
    trace.outside_may_have_changed |= remembers

    types = tuple(ArrayType(array.dtype, array.shape) for array in arrays)
    values = bind_all(CALLBACK, *template.values, callback=callback, types=types)
    trace.examples.values.update(zip(values, arrays, strict=True))
    if trace.sites and not pure:
        if forms.has_constants(callback.form[0]):
            trace.give_up(trace.sites, f"{name} returns text or a flag, which may change")
        trace.examples.varying.update(dict.fromkeys(values, trace.sites[-1]))
    first_change = len(values) - len(outcome.changed)
    for position, value in zip(outcome.changed, values[first_change:], strict=True):
        argument = template.tracers[position]
        assert argument is not None
        argument.assign(value)
    if isinstance(outcome.result, forms.Raised):
        raise outcome.result.error
    tokens = zip(callback.slots, values[first_change - len(objects) :], strict=False)
    mirrored = forms.mirror(callback.form[0], iter(values), tokens)
    _note_aliases(mirrored, outcome.result, template, outcome.arrays)
    if slots := [*template.slots, *callback.slots]:
        for pair in [
            (mirrored, outcome.result),
            *zip(template.tracers, outcome.arrays, strict=False),
        ]:
            copies.watch(*pair, slots)
    return mirrored


def _note_aliases(mirrored: Any, result: Any, template: Template, given: list[np.ndarray]) -> None:
    """A result may be an argument itself, or a view of one, as np.rot90's is."""
    if isinstance(mirrored, tuple | list):
        for pair in zip(mirrored, result, strict=True):
            _note_aliases(*pair, template, given)
    if not (isinstance(mirrored, Tracer) and mirrored.kind is Kind.ARRAY):
        return
    if mirrored.ndim > 1:
        mirrored.steps = tuple(stride // result.itemsize for stride in result.strides)
    for tracer, array in zip(template.tracers, given, strict=False):
        if tracer is not None and np.may_share_memory(result, array):
            mirrored.storage.may_alias(tracer.storage)
