"""Whether a derivative could pass through a value, judged before any is taken."""

import weakref
from typing import Any

from fastad.capture.templates import Template
from fastad.capture.trace import Trace, current
from fastad.ir import Value
from fastad.primitives.custom import STOP_GRADIENT

_KNOWN: weakref.WeakKeyDictionary[Trace, dict[Value, bool]] = weakref.WeakKeyDictionary()


def may_be_differentiated(value: Value) -> bool:
    """A transform's variables are inputs of an inner block, so False is certain and True is not."""
    trace = current()
    if not trace.scope.modes:
        return False
    known, outermost, pending = _KNOWN.setdefault(trace, {}), set(trace.program.inputs), [value]
    while pending:
        each = pending.pop()
        if each in known:
            continue
        if each.is_buffer:
            known[each] = True
        elif not each.is_float or (each.op and each.op.primitive is STOP_GRADIENT):
            known[each] = False
        elif each.op is None:
            known[each] = each not in outermost
        elif missing := [x for x in each.op.uses if x not in known]:
            pending += [each, *missing]
        else:
            known[each] = any(known[x] for x in each.op.uses)
    return known[value]


def differentiated_in(*trees: Any) -> list[Value]:
    """Return the values that may have a derivative, among all that a callback would be given."""
    if not current().scope.modes:
        return []
    return [x for x in Template(trees, exact=True).values if may_be_differentiated(x)]


def is_differentiated(*trees: Any) -> bool:
    return bool(differentiated_in(*trees))
