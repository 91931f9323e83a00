"""Forward mode: compute a tangent beside each value that needs one.

b = sin a        ->      b = sin a
                         c = cos a
                         db = scale da c
"""

from collections.abc import Sequence

from fastad.errors import InDerivative, unsupported
from fastad.ir import Block, Copier, Op, Value, at, bind_all, free_values, walk
from fastad.ir.analysis import FLOWS, edges, live_ops, reachable
from fastad.primitives import control, memory
from fastad.primitives.custom import CUSTOM
from fastad.primitives.effects import CALLBACK, FROZEN
from fastad.primitives.shape import zeros_like

Tangent = Value | None


def jvp(
    block: Block, primals: Sequence[Value], tangents: Sequence[Tangent]
) -> tuple[list[Value], list[Tangent]]:
    """Emit the block's outputs and their tangents. `None` is a zero tangent."""
    return Forward().run(block, primals, tangents)


def _forbids_tangents(op: Op) -> bool:
    return op.primitive is FROZEN or (op.primitive is CALLBACK and op.params["callback"].remembers)


def _active_values(block: Block, seeds: list[Value]) -> set[Value]:
    """Return the values that both depend on the seeds and matter to an output."""
    pairs, ends = [], list(block.outputs)
    for op in walk(block):
        if op.primitive.jvp or op.primitive in FLOWS or op.primitive is memory.READ:
            pairs += [(a, b) for a, b in edges(op) if a.is_float and b.is_float]
        if _forbids_tangents(op):
            ends += op.operands
    return reachable(seeds, pairs) & reachable(ends, ((b, a) for a, b in pairs))


class _RuleCopier(Copier):
    """Marks the part of a user's rule that its first outputs, the values, do not need."""

    def __init__(self, values: dict[Value, Value], rule: Block, count: int) -> None:
        super().__init__(values)
        self.of_value = set(walk(Block(ops=live_ops(rule.ops, rule.outputs[:count]))))

    def copy(self, op: Op) -> Sequence[Value]:
        with at(op.location if op in self.of_value else InDerivative(*op.location)):
            return super().copy(op)


class Forward(Copier):
    def run(
        self, block: Block, primals: Sequence[Value], tangents: Sequence[Tangent]
    ) -> tuple[list[Value], list[Tangent]]:
        self.tangents = {x: t for x, t in zip(block.inputs, tangents, strict=True) if t is not None}
        self.active = _active_values(block, list(self.tangents))
        return self.inline(block, primals), [self.tangents.get(y) for y in block.outputs]

    def dense(self, value: Value) -> Value:
        return self.tangents.get(value) or zeros_like(self[value])

    def copy(self, op: Op) -> Sequence[Value]:
        if op.primitive is CUSTOM:
            return self.custom(op)
        if op.primitive is control.IF:
            return self.branch(op)
        if op.primitive in (control.FOR, control.WHILE):
            return self.loop(op)
        results = super().copy(op)
        if op.primitive in (memory.ALLOCATE, memory.READ, memory.WRITE):
            self.mirror(op)
        elif any(x in self.tangents for x in op.operands) and (
            not self.active.isdisjoint(op.results) or _forbids_tangents(op)
        ):
            assert op.primitive.jvp is not None
            tangents = [self.tangents.get(x) for x in op.operands]
            out = results[0] if results else None
            with at(InDerivative(*op.location)):
                tangent = op.primitive.jvp(self.all(op.operands), tangents, out, **self.params(op))
            if tangent is not None:
                self.tangents[op.result] = tangent
        return results

    def mirror(self, op: Op) -> None:
        """Repeat an operation on a buffer on that buffer's tangent."""
        buffer = op.operands[0] if op.operands else op.result
        if buffer not in self.active:
            return
        if op.params.get("combine") and op.operands[1] not in self.tangents:
            return
        tangents = bind_all(op.primitive, *map(self.dense, op.operands), **self.params(op))
        self.tangents.update(zip(op.results, tangents, strict=True))

    def pack(self, values: Sequence[Value], slots: list[int]) -> list[Value]:
        return self.all(values) + [self.dense(values[k]) for k in slots]

    def unpack(self, values: Sequence[Value], packed: Sequence[Value], slots: list[int]) -> None:
        self.values.update(zip(values, packed, strict=False))
        self.tangents.update(zip((values[k] for k in slots), packed[len(values) :], strict=True))

    def body(self, block: Block, slots: list[int]) -> list[Value]:
        self.copy_all(block.ops)
        return self.pack(block.outputs, slots)

    def slots(self, op: Op) -> list[int]:
        return [k for k, result in enumerate(op.results) if result in self.active]

    def branch(self, op: Op) -> list[Value]:
        slots = self.slots(op)
        packed = control.branch(
            self[op.operands[0]],
            lambda: self.body(op.params["then"], slots),
            lambda: self.body(op.params["otherwise"], slots),
        )
        self.unpack(op.results, packed, slots)
        return self.all(op.results)

    def loop(self, op: Op) -> list[Value]:
        slots, block = self.slots(op), op.params["body"]
        initial, inputs = control.carries_of(op)

        def step(*carries: Value) -> list[Value]:
            self.unpack(inputs, carries, slots)
            return self.body(block, slots)

        def counted_step(index: Value, *carries: Value) -> list[Value]:
            self.values[block.inputs[0]] = index
            return step(*carries)

        def condition(*carries: Value) -> Value:
            return self.inline(op.params["condition"], carries[: len(inputs)])[0]

        start = self.pack(initial, slots)
        if op.primitive is control.FOR:
            count = self[op.operands[0]]
            packed = control.for_loop(count, start, counted_step, op.params["reverse"])
        else:
            packed = control.while_loop(start, condition, step)
        self.unpack(op.results, packed, slots)
        return self.all(op.results)

    def custom(self, op: Op) -> list[Value]:
        """Replace the call by its rule, or by its body if it is not being differentiated."""
        name, body, rule = op.params["name"], op.params["body"], op.params["rule"]
        needed = not self.active.isdisjoint(op.results)
        if needed and any(value in self.tangents for value in free_values(body)):
            raise unsupported(
                f"{name} has a custom rule, but reads a differentiated value from outside",
                "Pass that value as an argument, so that the rule can account for it.",
                op.location,
            )
        # A plain copy keeps the calls inside, whose rules serve the outer differentiations.
        plain = Copier(self.values)
        if not needed or not any(x in self.tangents for x in op.operands):
            return plain.inline(body, self.all(op.operands))
        if isinstance(rule, str):
            cause, _, remedy = rule.partition("\n")
            raise unsupported(cause, remedy, op.location)
        arguments = self.pack(op.operands, list(range(len(op.operands))))
        packed = _RuleCopier(self.values, rule, len(op.results)).inline(rule, arguments)
        for result, tangent in zip(op.results, packed[len(op.results) :], strict=True):
            if result.is_float:
                self.tangents[result] = tangent
        return packed[: len(op.results)]
