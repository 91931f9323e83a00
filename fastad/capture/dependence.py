"""Whether a derivative could pass through a value, judged before any is taken."""

import weakref

from fastad.capture.trace import Trace, current
from fastad.ir import Value
from fastad.primitives.custom import STOP_GRADIENT

_KNOWN: weakref.WeakKeyDictionary[Trace, dict[Value, bool]] = weakref.WeakKeyDictionary()


def may_be_differentiated(value: Value) -> bool:
    """A transform's variables are inputs of an inner block, so False is certain and True is not."""
    trace = current()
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
