"""Reading and writing parts of arrays of nodes, at places that may be only partly known."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastad.ir import Access, Shape, Span
from fastad.ir.types import index_shape, selected_shape
from fastad.sparsity.graph import Graph, Nodes
from fastad.sparsity.knowledge import Axis, Knowledge


class Places(NamedTuple):
    """Flat positions, which broadcast to a selection's shape.

    If `is_open`, a further axis lists where each element may be. Unless `is_sure`, a write may
    leave any of them as it was.
    """

    flat: Any
    is_open: bool
    is_sure: bool


class Store:
    """A buffer's nodes. A tape's first row is an extra one, for writes to unknown rows."""

    def __init__(self, nodes: Nodes, shape: Shape, is_tape: bool = False, depth: int = 0) -> None:
        self.nodes, self.shape, self.is_tape, self.depth = nodes, shape, is_tape, depth

    @property
    def flat(self) -> Nodes:
        return self.nodes.reshape(-1)

    def reach(self, rows: int) -> None:
        if rows > len(self.nodes):
            more = np.zeros((rows, *self.nodes.shape[1:]), np.int64)
            self.nodes = np.concatenate([self.nodes, more])


class Elements:
    """`log` holds what each doubtful write has replaced."""

    def __init__(self, graph: Graph, knowledge: Knowledge) -> None:
        self.graph, self.knowledge = graph, knowledge
        self.log: list[tuple[Store, Any, Nodes]] = []

    def _positions(self, entry: Any, extent: Any, length: int) -> Any:
        """The positions along one axis, or None if they are not known."""
        knowledge = self.knowledge
        if not knowledge.is_exact((extent,)):
            return np.arange(length) if entry == Span(0, extent) else None
        if not isinstance(entry, Span):
            return knowledge.use(entry)
        start, (count, kind) = knowledge.use(entry.start), knowledge.axis(entry.extent)
        if start is None or kind is not Axis.EXACT:
            return None
        return start + entry.step * np.arange(count)

    def _places(self, store: Store, access: Access, is_write: bool) -> Places:
        indexed = index_shape(access)
        after = sum(isinstance(entry, Span) for entry in access)
        flat, choices, is_sure, spans = np.int64(0), None, self.knowledge.is_exact(indexed), after
        for axis, (entry, extent) in enumerate(zip(access, store.shape, strict=True)):
            found = self._positions(entry, extent, store.nodes.shape[axis])
            after -= isinstance(entry, Span)
            if store.is_tape and not axis and found is not None:
                found = np.maximum(found, 0) + 1
                store.reach(int(np.max(found, initial=0)) + 1)
            length, stride = store.nodes.shape[axis], math.prod(store.nodes.shape[axis + 1 :])
            if found is None:
                is_extra_row = store.is_tape and not axis and is_write
                steps = stride * np.arange(1 if is_extra_row else length)
                choices = steps if choices is None else np.add.outer(choices, steps).ravel()
            elif np.ndim(found):
                behind = after if isinstance(entry, Span) else spans
                found = np.clip(found, 0, length - 1)
                flat = flat + stride * found.reshape(found.shape + (1,) * behind)
            else:
                flat = flat + stride * min(max(int(found), 0), length - 1)
        if choices is None:
            return Places(flat, False, is_sure)
        return Places(np.add.outer(flat, choices), True, False)

    def read(self, store: Store, access: Access) -> Nodes:
        places, shape = self._places(store, access, False), self._selected(access)
        if not store.nodes.size:
            return np.zeros(shape, np.int64)
        nodes = store.flat[places.flat]
        if store.is_tape:
            nodes = self.graph.join(nodes, store.flat[places.flat % store.nodes[0].size])
        if places.is_open:
            nodes = self.graph.merge(nodes, [nodes.ndim - 1])[..., 0]
        return nodes if nodes.shape == shape else np.broadcast_to(nodes, shape)

    def _selected(self, access: Access) -> tuple[int, ...]:
        return self.knowledge.shape(selected_shape(access))

    def write(self, store: Store, new: Nodes, access: Access, combines: bool) -> None:
        (flat, is_open, is_sure), graph = self._places(store, access, True), self.graph
        if not store.nodes.size or not new.size:
            return
        if is_open:
            lengths = (1,) * (new.ndim + 1 - flat.ndim) + flat.shape[:-1]
            new = graph.merge(new, [k for k, n in enumerate(lengths) if n == 1])[..., None]
        if combines or not is_sure:
            flat, new = graph.collect(flat, new) if flat.ndim else (flat, new)
            new = graph.join(store.flat[flat], new)
        self.replace(store, np.broadcast_to(flat, new.shape) if new.ndim else flat, new)

    def replace(self, store: Store, flat: Any, new: Nodes) -> None:
        if store.depth < self.knowledge.doubts:
            self.log.append((store, flat, store.flat[flat]))
        store.flat[flat] = new

    def undo(self, start: int) -> dict[Store, tuple[Any, Nodes]]:
        """Take back the writes from some point in the log on. Return their places and effects."""
        entries, self.log = self.log[start:], self.log[:start]
        touched: dict[Store, list[Any]] = {}
        for store, flat, _ in entries:
            touched.setdefault(store, []).append(np.ravel(flat))
        places = {store: np.unique(np.concatenate(parts)) for store, parts in touched.items()}
        changes = {store: (flat, store.flat[flat]) for store, flat in places.items()}
        for store, flat, old in reversed(entries):
            store.flat[flat] = old
        return changes
