"""Noticing a callback, such as a `primitive`, that changes what the code around it reads.

A program takes its inputs once, before it starts, so it would go on with the old value.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fastad.capture.devices import download
from fastad.capture.entry import Captured
from fastad.errors import unsupported
from fastad_kernels.cuda.foreign import Foreign

# Seeing a write inside an array costs a copy of it, so only a trace's first runs pay for that.
# Tracing may already have made the calls of the very first.
_RUNS_THAT_COPY = 2


@contextmanager
def watching_inputs(captured: Captured, found: tuple[tuple, tuple], call: tuple) -> Iterator[None]:
    """Raise if the inputs that the guard `found` for the call differ after the `with`."""
    copies = captured.watched_runs < _RUNS_THAT_COPY
    before = [_copy(x) if copies else x for x in found[0]]
    yield
    captured.watched_runs += 1
    if (after := captured.guard(*call)) is not None:
        pairs = zip(before, after[0], strict=True)
        if all(k in captured.written_inputs or _is_same(*pair) for k, pair in enumerate(pairs)):
            return
    raise unsupported(
        "a call that is not traced changed a variable or an array that the traced code reads",
        "Let that call return the new value, or make it outside the compiled function.",
        captured.user_callback_at,
    )


def _copy(x: np.ndarray | Foreign) -> np.ndarray:
    return download(x) if isinstance(x, Foreign) else np.array(x)


def _is_same(old: np.ndarray | Foreign, new: np.ndarray | Foreign) -> bool:
    if isinstance(old, Foreign) and isinstance(new, Foreign) and old.address == new.address:
        return True
    old, new = (download(x) if isinstance(x, Foreign) else x for x in (old, new))
    if old is new or np.may_share_memory(old, new):
        return True
    return np.array_equal(old, new, equal_nan=True)
