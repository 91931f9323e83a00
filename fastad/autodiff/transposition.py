"""Reverse mode: run a linear block backwards, adding each cotangent into its operands'.

db = scale da c          ->      ca += scale cb c
dv = read dbuffer[i]     ->      cbuffer[i] += cv
"""

from __future__ import annotations

from collections.abc import Sequence

from fastad.errors import unsupported
from fastad.ir import Access, ArrayType, Block, Copier, Op, Value, at, bind
from fastad.ir.analysis import dependents
from fastad.primitives import control, memory
from fastad.primitives.custom import PULLBACK
from fastad.primitives.elementwise import add
from fastad.primitives.indexing import put, surviving
from fastad.primitives.rules import NotLinear
from fastad.primitives.shape import zeros_like


def transpose(block: Block, cotangents: Sequence[Value | None]) -> list[Value]:
    """Emit the cotangents of a linear block's inputs, given those of its outputs."""
    return _Transposer(dependents(block, block.inputs)).sweep(block, block.inputs, cotangents)


def transpose_into(
    block: Block, cotangents: Sequence[Value | None], buffers: Sequence[Value]
) -> None:
    """As `transpose`, but add the inputs' cotangents into buffers."""
    transposer = _Transposer(dependents(block, block.inputs))
    transposer.accumulators.update(zip(block.inputs, map(_InBuffer, buffers), strict=True))
    transposer.sweep(block, [], cotangents)


def _not_linear(op: Op) -> Exception:
    culprit = getattr(op.params.get("callback"), "name", op.primitive.name)
    return unsupported(
        f"reverse mode cannot run a JVP rule backwards: it applies {culprit} to a tangent, and "
        "that is not known to be linear",
        "Make the rule linear in its tangents, or give a rule with defvjp.",
        op.location,
    )


class _Sum:
    """Collects a cotangent as values, which the compiler is free to fuse."""

    def __init__(self, type: ArrayType) -> None:
        self.type = type
        self.dense: Value | None = None
        self.parts: dict[Access, Value] = {}

    def add(self, cotangent: Value, access: Access | None = None) -> None:
        if access is not None:
            earlier = self.parts.get(access)
            self.parts[access] = cotangent if earlier is None else add(earlier, cotangent)
        else:
            self.dense = cotangent if self.dense is None else add(self.dense, cotangent)

    def total(self) -> Value | None:
        total = self.dense
        for access, part in self.parts.items():
            total = put(total or zeros_like(self.type), part, access, "add")
        return total


class _InBuffer:
    """Collects a cotangent from inside a region, at a cost that follows what is added."""

    def __init__(self, buffer: Value) -> None:
        self.type, self.buffer = ArrayType(buffer.dtype, buffer.shape), buffer

    def add(self, cotangent: Value, access: Access | None = None) -> None:
        memory.accumulate(self.buffer, cotangent, access)


class _Transposer(Copier):
    """Maps each primal value to its copy, and each linear buffer to its cotangent buffer."""

    def __init__(self, linear: set[Value]) -> None:
        super().__init__()
        self.linear = linear
        self.accumulators: dict[Value, _Sum | _InBuffer] = {}

    def accumulator(self, value: Value) -> _Sum | _InBuffer:
        if value not in self.accumulators:
            self.accumulators[value] = _Sum(self.type(value))
        return self.accumulators[value]

    def give(self, values: Sequence[Value], cotangents: Sequence[Value | None]) -> None:
        for value, cotangent in zip(values, cotangents, strict=True):
            if value in self.linear and cotangent is not None:
                self.accumulator(value).add(cotangent)

    def collect(self, value: Value) -> Value | None:
        accumulator = self.accumulators.pop(value, None)
        assert not isinstance(accumulator, _InBuffer)
        return accumulator.total() if accumulator else None

    def dense(self, values: Sequence[Value]) -> list[Value]:
        return [self.collect(value) or zeros_like(self.type(value)) for value in values]

    def sweep(
        self, block: Block, inputs: Sequence[Value], cotangents: Sequence[Value | None]
    ) -> list[Value]:
        linear_ops = []
        for op in block.ops:
            if self.linear.isdisjoint(op.uses + op.results):
                self.copy_all([op])
            elif op.primitive is memory.ALLOCATE:
                # Cotangents are added into it, so it must start as zeros.
                with at(op.location):
                    params = self.params(op) | {"blank": False}
                    self.values[op.result] = bind(memory.ALLOCATE, **params)
            else:
                linear_ops.append(op)
        self.give(block.outputs, cotangents)
        for op in reversed(linear_ops):
            with at(op.location):
                self.pull_back(op)
        return self.dense(inputs)

    def pull_back(self, op: Op) -> None:
        is_wanted = op.regions or any(result in self.accumulators for result in op.results)
        if is_wanted and any(value in self.linear and not value.is_float for value in op.uses):
            raise _not_linear(op)
        if op.primitive in (control.FOR, control.IF):
            self.control_flow(op)
        elif op.primitive is memory.WRITE:
            self.write(op)
        elif not any(result in self.accumulators for result in op.results):
            return
        elif op.primitive is memory.READ:
            (cotangent,) = self.dense(op.results)
            memory.accumulate(self[op.operands[0]], cotangent, self.params(op)["access"])
        elif op.primitive is PULLBACK:
            self.give(op.operands, self.inline(op.params["body"], self.dense(op.results)))
        else:
            operands = [self.accumulator(x) if x in self.linear else self[x] for x in op.operands]
            try:
                if op.primitive.transpose is None:
                    raise NotLinear
                op.primitive.transpose(*self.dense(op.results), *operands, **self.params(op))
            except NotLinear:
                raise _not_linear(op) from None

    def write(self, op: Op) -> None:
        buffer, new, access = self[op.operands[0]], op.operands[1], self.params(op)["access"]
        part = memory.read(buffer, access)
        if op.params["combine"] is None:
            memory.write(buffer, zeros_like(part), access)
            part = surviving(part, buffer.shape, access)
        self.give([new], [part])

    def control_flow(self, op: Op) -> None:
        inside = dict.fromkeys(op.uses[len(op.operands) :])
        outer = {
            value: self.accumulator(value)
            for value in inside
            if value in self.linear
            and not value.is_buffer
            and isinstance(self.accumulator(value), _Sum)
        }
        buffers = {
            value: _InBuffer(memory.allocate(accumulator.type.dtype, accumulator.type.shape))
            for value, accumulator in outer.items()
        }
        self.accumulators.update(buffers)
        cotangents = self.dense(op.results)
        if op.primitive is control.IF:
            control.branch(
                self[op.operands[0]],
                lambda: self.sweep(op.params["then"], [], cotangents),
                lambda: self.sweep(op.params["otherwise"], [], cotangents),
            )
        else:
            body = op.params["body"]

            def step(index: Value, *carries: Value) -> list[Value]:
                self.values[body.inputs[0]] = index
                return self.sweep(body, body.inputs[1:], carries)

            count, reverse = self[op.operands[0]], not op.params["reverse"]
            self.give(op.operands[1:], control.for_loop(count, cotangents, step, reverse))
        self.accumulators.update(outer)
        self.give(list(buffers), [memory.read(each.buffer) for each in buffers.values()])
