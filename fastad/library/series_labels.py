"""The index of a traced Series. It stays in pandas, and the trace only asks if two agree."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer


class Labels(NamedTuple):
    """The real Series that have these labels, and the masks or slices applied to them since."""

    sources: tuple[Opaque, ...]
    selections: tuple[Tracer | slice, ...] = ()


def rebuild(values: Any, sources: tuple, selections: tuple) -> Any:
    """Make the real Series at run time. Values of another shape are returned as they are."""
    first = sources[0]
    index = functools.reduce(operator.getitem, selections, first.index)
    if np.shape(values) != (len(index),):
        return values
    name = first.name if all(source.name == first.name for source in sources) else None
    return type(first)(values, index=index, name=name)


def _indexes_agree(a: Any, b: Any) -> bool:
    return bool(a.index.equals(b.index))


def _same_index(a: Opaque, b: Opaque) -> bool:
    if a is b:
        return True
    if a.fastad_path is None or b.fastad_path is None:
        return call_back("comparing indexes", _indexes_agree, (a, b), {}, remembers=False)
    guards, agree = current().guards, _indexes_agree(a.fastad_example, b.fastad_example)
    test = f"{guards.constant(_indexes_agree)}({a.fastad_path}, {b.fastad_path}) is {agree}"
    # Comparing indexes can take a pass over them, so the guard does it once.
    if not any(test in line for line in guards.lines):
        guards.require(test)
    return agree


def _same_selection(a: Tracer | slice, b: Tracer | slice) -> bool:
    if isinstance(a, slice) or isinstance(b, slice):
        return type(a) is type(b) and a == b
    return a.value is b.value or bool(np.array_equal(a, b))


def shared(first: Labels, *others: Labels) -> Labels | None:
    """Return the labels that all the Series share, or None if pandas would have to align them."""
    sources = {id(source): source for source in first.sources}
    for other in others:
        if not (
            len(first.selections) == len(other.selections)
            and _same_index(first.sources[0], other.sources[0])
            and all(map(_same_selection, first.selections, other.selections))
        ):
            return None
        sources |= {id(source): source for source in other.sources}
    return Labels(tuple(sources.values()), first.selections)
