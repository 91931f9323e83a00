"""Which inputs an element depends on, as a node in a graph.

An array's dependencies are an array of node numbers, so moving elements about is plain NumPy.
Node 0 depends on nothing, and any other on whatever its children do. No set is written out until
the end, so a running sum over n inputs takes O(n) memory.
"""

from __future__ import annotations

import array
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from fastad.sparsity.loops import reached_leaves, run
from fastad_kernels.cpu.limits import available_bytes

Nodes: TypeAlias = Any
NOTHING = np.int64(0)
# What one entry of a pattern comes to cost, with its copies, its colouring and its value.
BYTES_PER_ENTRY = 64


class Graph:
    """Nodes 1 to `leaves` are the inputs."""

    def __init__(self, leaves: int) -> None:
        self.leaves, self.count, self._has_cycles = leaves, leaves + 1, False
        self._parents, self._children = array.array("q"), array.array("q")

    def inputs(self, shapes: Sequence[tuple[int, ...]]) -> list[Nodes]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        parts = np.split(np.arange(1, self.leaves + 1), ends)
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]

    def _new(self, count: int) -> Nodes:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _link(self, parents: Nodes, children: Nodes) -> None:
        parents, children = np.broadcast_arrays(parents, children)
        counts = children != 0
        self._parents.frombytes(parents[counts].tobytes())
        self._children.frombytes(children[counts].tobytes())

    def join(self, a: Nodes, b: Nodes) -> Nodes:
        if not a.ndim and not b.ndim:
            # Loops over single elements spend most of their time here.
            if not a or not b or a == b:
                return a or b
            self._parents.extend((self.count, self.count))
            self._children.extend((int(a), int(b)))
            self.count += 1
            return np.int64(self.count - 1)
        a, b = np.broadcast_arrays(a, b)
        joined, differ = np.maximum(a, b), (a != b) & (a != 0) & (b != 0)
        joined[differ] = new = self._new(int(np.count_nonzero(differ)))
        self._link(new, a[differ])
        self._link(new, b[differ])
        return joined

    def merge(self, x: Nodes, axes: Sequence[int]) -> Nodes:
        """Join along some axes, which keep a length of one."""
        highest = np.asarray(np.max(x, tuple(axes), keepdims=True, initial=0))
        differ = np.asarray(np.any((x != highest) & (x != 0), tuple(axes), keepdims=True))
        highest[differ] = self._new(int(np.count_nonzero(differ)))
        self._link(highest, np.where(differ, x, 0))
        return highest

    def collect(self, places: Any, x: Nodes) -> tuple[Any, Nodes]:
        """Return the distinct places, and for each the join of all that goes to it."""
        places, x = (each.ravel() for each in np.broadcast_arrays(places, x))
        distinct, groups = np.unique(places, return_inverse=True)
        joined = np.zeros(len(distinct), np.int64)
        if len(distinct) == len(places):
            joined[groups] = x
        else:
            joined = self._new(len(distinct))
            self._link(joined[groups], x)
        return distinct, joined

    def running(self, x: Nodes, axis: int) -> Nodes:
        """Join each element with all before it on an axis."""
        new = self.fresh(x)
        along = np.moveaxis(new, axis, 0)
        self._link(along[1:], along[:-1])
        return new

    def fresh(self, x: Nodes) -> Nodes:
        """Return nodes like these that nothing else shares, so that they can be extended."""
        new = self._new(x.size).reshape(x.shape)
        self._link(new, x)
        return new

    def extend(self, fresh: Nodes, later: Nodes) -> None:
        """Make nodes depend on ones that may depend on them, as a loop's carries do."""
        self._has_cycles = True
        self._link(fresh, later)

    def pattern(self, outputs: Sequence[Nodes]) -> scipy.sparse.csr_array:
        """A row for each element of the outputs, which marks the inputs that it depends on."""
        rows = np.concatenate([np.zeros(0, np.int64), *map(np.ravel, outputs)])
        edges = tuple(np.frombuffer(x, np.int64) for x in (self._parents, self._children))
        columns = np.full(self.count, -1)
        columns[1 : self.leaves + 1] = np.arange(self.leaves)
        links = _matrix(edges[0], edges[1], self.count)
        if self._has_cycles:
            count, labels = connected_components(links, connection="strong")
            parents, children = labels[edges[0]], labels[edges[1]]
            links = _matrix(parents[parents != children], children[parents != children], count)
            rows, columns = labels[rows].astype(np.int64), np.full(count, -1)
            columns[labels[1 : self.leaves + 1]] = np.arange(self.leaves)
        room = int(min(available_bytes() / BYTES_PER_ENTRY, 2**31 - 1))
        work = len(edges[0]) + len(rows)
        starts, found = run(reached_leaves, work, links.indptr, links.indices, columns, rows, room)
        if not len(starts):
            raise MemoryError(
                "this derivative is not sparse enough to fit in memory: it has more than "
                f"{room:,} entries that can be other than zero. Use fastad.jvp, fastad.vjp or "
                "fastad.hvp to multiply by it instead."
            )
        marks = np.ones(len(found), bool)
        matrix = scipy.sparse.csr_array((marks, found, starts), (len(rows), self.leaves))
        matrix.sort_indices()
        return matrix


def _matrix(parents: Any, children: Any, count: int) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(parents), bool), (parents, children)), (count,) * 2)
