"""Follows a program in forward mode, with nodes in place of its tangents.

Where the path depends on the point, all paths are taken: both arms of a branch are joined, and a
loop's carries are tied to what its body makes of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fastad.ir import INDEX, Block, Op, Value, walk
from fastad.ir.analysis import dependents, written_buffers
from fastad.primitives import control, memory
from fastad.primitives.custom import CUSTOM, PULLBACK
from fastad.primitives.indexing import POSITIONS
from fastad.sparsity.elements import Elements, Store
from fastad.sparsity.graph import NOTHING, Graph, Nodes
from fastad.sparsity.knowledge import Knowledge, Known, Source
from fastad.sparsity.rules import propagate

# Checks are not run here, so a `while` that only an error ends must be given up on.
MOST_ITERATIONS = 1 << 20

Changes = dict[Store, tuple[Any, Nodes]]


def find_pattern(block: Block, knowledge: Knowledge) -> scipy.sparse.csr_array:
    """The block's inputs are a point and then its tangents, and its outputs are tangents."""
    tangents = block.inputs[len(block.inputs) // 2 :]
    with np.errstate(all="ignore"):
        return _Analysis(block, tangents, knowledge).pattern(block, tangents)


class _Analysis:
    def __init__(self, block: Block, tangents: list[Value], knowledge: Knowledge) -> None:
        bodies = (op.params["body"] for op in walk(block) if op.primitive is PULLBACK)
        self.linear = dependents(block, [*tangents, *(x for body in bodies for x in body.inputs)])
        # A mask's positions have a stand-in, even where the mask itself is unknown.
        positions = [op.result for op in walk(block) if op.primitive is POSITIONS]
        self.unknown = dependents(block, block.inputs) - self.linear - dependents(block, positions)
        self.knowledge, self.elements = knowledge, Elements(Graph(0), knowledge)
        self.nodes: dict[Value, Nodes] = {}
        self.stores: dict[Value, Store] = {}
        self._ops: dict[Block, list[Op]] = {}

    def pattern(self, block: Block, inputs: list[Value]) -> scipy.sparse.csr_array:
        shapes, outer = [self.knowledge.shape(x.shape) for x in inputs], self.elements
        self.elements = Elements(Graph(sum(map(math.prod, shapes))), self.knowledge)
        self.nodes.update(zip(inputs, self.elements.graph.inputs(shapes), strict=True))
        self.run(block)
        pattern = self.elements.graph.pattern([self.nodes_of(y) for y in block.outputs])
        self.elements = outer
        return pattern

    def nodes_of(self, value: Value) -> Nodes:
        if value in self.nodes:
            return self.nodes[value]
        return (
            np.broadcast_to(NOTHING, self.knowledge.shape(value.shape)) if value.shape else NOTHING
        )

    def states(self, values: Sequence[Value], like: Sequence[Value]) -> list[Any]:
        pairs = zip(values, like, strict=True)
        return [self.nodes_of(x) if y in self.linear else self.knowledge.get(x) for x, y in pairs]

    def assign(self, values: Sequence[Value], states: Sequence[Any]) -> None:
        for value, state in zip(values, states, strict=True):
            if value in self.linear:
                self.nodes[value] = state
            elif value not in self.unknown:
                self.knowledge.set(value, state)

    def _matters(self, op: Op) -> bool:
        changed = {*op.results, *written_buffers(op)} - self.unknown
        return not self.knowledge.given.keys() >= changed

    def run(self, block: Block) -> None:
        if block not in self._ops:
            self._ops[block] = list(filter(self._matters, block.ops))
        for op in self._ops[block]:
            if op.primitive is control.IF:
                self.branch(op)
            elif op.primitive in (control.FOR, control.WHILE):
                self.loop(op)
            elif op.primitive is CUSTOM:
                self.assign(op.results, self.call(op.params["body"], op.operands, op.results))
            elif op.primitive is PULLBACK:
                self.pullback(op)
            elif (op.results or op.operands)[0] not in self.linear:
                self.knowledge.execute(op)
            elif op.primitive in (memory.ALLOCATE, memory.READ, memory.WRITE):
                self.access(op)
            else:
                operands = [self.nodes_of(x) for x in op.operands]
                self.assign(op.results, propagate(self.elements, op, operands))

    def call(self, block: Block, arguments: Sequence[Value], like: Sequence[Value]) -> list[Any]:
        self.assign(block.inputs, self.states(arguments, block.inputs))
        self.run(block)
        return self.states(block.outputs, like)

    def access(self, op: Op) -> None:
        if op.primitive is memory.ALLOCATE:
            shape, is_tape = self.knowledge.shape(op.result.shape), op.params["growable"]
            nodes = np.zeros((1, *shape[1:]) if is_tape else shape, np.int64)
            self.stores[op.result] = Store(nodes, op.result.shape, is_tape, self.knowledge.doubts)
            return
        store, access = self.stores[op.operands[0]], op.params["access"]
        if op.primitive is memory.READ:
            self.nodes[op.result] = self.elements.read(store, access)
        else:
            new = self.nodes_of(op.operands[1])
            self.elements.write(store, new, access, bool(op.params["combine"]))

    def pullback(self, op: Op) -> None:
        """Only its transpose can be followed, so that one's pattern is found and turned round."""
        body = op.params["body"]
        turned = self.pattern(body, body.inputs).tocoo()
        operands = np.concatenate([np.ravel(self.nodes_of(x)) for x in op.operands])
        places, joined = self.elements.graph.collect(turned.col, operands[turned.row])
        nodes = np.zeros(turned.shape[1], np.int64)
        nodes[places] = joined
        for y in op.results:
            shape = self.knowledge.shape(y.shape)
            self.nodes[y], nodes = (
                nodes[: math.prod(shape)].reshape(shape),
                nodes[math.prod(shape) :],
            )

    def doubtfully(self, run: Callable[[], list[Any]]) -> tuple[list[Any], Changes]:
        """Follow what may not happen, and return its writes instead of making them."""
        start = len(self.elements.log)
        self.knowledge.doubts += 1
        outputs = run()
        self.knowledge.doubts -= 1
        return outputs, self.elements.undo(start)

    def branch(self, op: Op) -> None:
        arms = [lambda arm=arm: self.call(arm, (), op.results) for arm in op.regions]
        if (taken := self.knowledge.use_if_steady(op.operands[0])) is not None:
            arm = op.params["then" if taken else "otherwise"]
            return self.assign(op.results, self.call(arm, (), op.results))
        (first, changes), (second, others) = map(self.doubtfully, arms)
        join = self.elements.graph.join
        states = zip(op.results, first, second, strict=True)
        self.assign(op.results, [join(a, b) if y in self.linear else None for y, a, b in states])
        for store in changes | others:
            writes = [each.get(store, _NO_WRITES) for each in (changes, others)]
            places = np.union1d(writes[0][0], writes[1][0])
            outcomes = store.flat[places], store.flat[places]
            for outcome, (written, nodes) in zip(outcomes, writes, strict=True):
                outcome[np.searchsorted(places, written)] = nodes
            self.elements.replace(store, places, join(*outcomes))

    def loop(self, op: Op) -> None:
        (initial, inputs), body = control.carries_of(op), op.params["body"]

        def step(carries: list[Any], index: int | None = None) -> list[Any]:
            if op.primitive is control.FOR:
                known = None if index is None else Known(np.asarray(index, INDEX), Source())
                self.knowledge.set(body.inputs[0], known)
            self.assign(inputs, carries)
            self.run(body)
            return self.states(body.outputs, inputs)

        carries, is_over = self.states(initial, inputs), False
        if op.primitive is control.WHILE:
            test = op.params["condition"]
            for _ in range(MOST_ITERATIONS):
                self.assign(test.inputs, carries)
                self.run(test)
                if not (goes_on := self.knowledge.use_if_steady(test.outputs[0])):
                    is_over = goes_on is not None
                    break
                carries = step(carries)
        elif (count := self.knowledge.use(op.operands[0])) is not None:
            for index in range(int(count))[:: -1 if op.params["reverse"] else 1]:
                carries = step(carries, index)
            is_over = True
        self.assign(op.results, carries if is_over else self.any_number_of(step, op, carries))

    def any_number_of(self, step: Callable[..., list[Any]], op: Op, start: list[Any]) -> list[Any]:
        """Each pass may find more places that the body writes, which then act as carries too."""
        graph, buffers = self.elements.graph, written_buffers(op)
        pairs = zip(op.results, start, strict=True)
        carries = [graph.fresh(x) if y in self.linear else None for y, x in pairs]
        carried: dict[Store, Any] = {}

        def progress() -> tuple[int, int]:
            return sum(map(len, carried.values())), sum(not self.knowledge.get(x) for x in buffers)

        while True:
            before = progress()
            for store, places in carried.items():
                self.elements.replace(store, places, graph.fresh(store.flat[places]))
            outputs, changes = self.doubtfully(lambda: step(carries))
            for store, (places, _) in changes.items():
                carried[store] = np.union1d(places, carried.get(store, places))
            if progress() == before:
                break
        for carry, output in zip(carries, outputs, strict=True):
            if carry is not None:
                graph.extend(carry, output)
        for store, (places, nodes) in changes.items():
            graph.extend(store.flat[places], nodes)
        return carries


_NO_WRITES = np.zeros(0, np.int64), np.zeros(0, np.int64)
