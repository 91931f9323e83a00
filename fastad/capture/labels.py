"""The labels of a traced Series. The guard answers for an outside index, and pandas for others."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.callbacks import call_back
from fastad.capture.opaque import Opaque
from fastad.capture.trace import current
from fastad.capture.tracer import Tracer
from fastad.primitives.effects import check


@dataclass(eq=False)
class Labels:
    """An index, and the masks and slices that have since selected from it."""

    index: Opaque
    keys: tuple[Any, ...] = ()

    def _fastad_export(self) -> tuple:
        return _selected, self.index, self.keys

    def selecting(self, key: Any) -> Labels:
        """Return the labels at some positions. A later write to the key does not reach them."""
        key = Tracer(key.value) if isinstance(key, Tracer) else key
        return Labels(self.index, (*self.keys, list(key) if isinstance(key, list) else key))

    def as_index(self) -> Any:
        if not self.keys:
            return self.index
        return call_back("pandas.Series.index", _selected, (self.index, self.keys), {}, False)

    def are_floats(self) -> bool:
        if (path := self.index.fastad_path) is None:
            name = "the type of an index"
            return call_back(name, _are_floats, (self.index,), {}, False, True, of_scalars=True)
        found, guards = _are_floats(self.index.fastad_example), current().guards
        guards.require(f"{guards.constant(_are_floats)}({path}) == {found}")
        return found

    def _equals(self, other: Labels) -> bool:
        return call_back("pandas.Index.equals", _are_equal, (self, other), {}, False)

    def matches(self, other: Labels) -> bool:
        if len(self.keys) != len(other.keys) or not all(map(_same_key, self.keys, other.keys)):
            return self._equals(other)
        if self.index is other.index:
            return True
        paths = self.index.fastad_path, other.index.fastad_path
        if None in paths:
            return self._equals(other)
        equal = self.index.fastad_example.equals(other.index.fastad_example)
        current().guards.require(f"{paths[0]}.equals({paths[1]}) == {equal}")
        return equal

    def position(self, label: Any) -> Any:
        """Return where a label is, or None unless it is there exactly once."""
        is_moving = isinstance(label, Tracer) and current().loops_behind(label.value)
        if is_moving and not self.keys and (place := self._counted(label)) is not None:
            return place
        if self.keys or (path := self.index.fastad_path) is None or isinstance(label, Tracer):
            return call_back(
                "finding a label", _position, (self, label), {}, False, pure=True, of_scalars=True
            )
        found, guards = _position(self.index.fastad_example, label), current().guards
        guards.require(f"{guards.constant(_position)}({path}, {label!r}) == {found}")
        return found

    def _counted(self, label: Tracer) -> Tracer | None:
        """Return where a traced label is, if the labels count up by one."""
        path, guards = self.index.fastad_path, current().guards
        if path is None or (labels := _as_range(self.index.fastad_example)) is None:
            return None
        guards.require(f"{guards.constant(_as_range)}({path}) == {guards.constant(labels)}")
        is_there = (label >= labels.start) & (label < labels.stop)
        check(is_there.value, KeyError, "{}", label.value)
        return label - labels.start


def _are_floats(index: Any) -> bool:
    return index.dtype.kind == "f"


def _are_equal(index: Any, other: Any) -> bool:
    return index.equals(other)


def _as_range(index: Any) -> range | None:
    if index.dtype != np.int64 or not len(index):
        return None
    labels = range(index[0], index[0] + len(index))
    return labels if index.equals(sys.modules["pandas"].RangeIndex(labels)) else None


def _same_key(a: Any, b: Any) -> bool:
    if isinstance(a, Tracer) or isinstance(b, Tracer):
        return type(a) is type(b) and a.value is b.value
    return a == b


def _selected(index: Any, keys: tuple) -> Any:
    for key in keys:
        index = index[key]
    return index


def _position(index: Any, label: Any) -> int | None:
    found = index.get_loc(label) if index.nlevels == 1 and label in index else None
    return int(found) if isinstance(found, int | np.integer) else None
