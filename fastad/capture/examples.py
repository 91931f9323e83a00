"""The values that traced operations take on the call being traced, computed only on demand."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastad.capture.sites import Site
from fastad.compiler.slicing import evaluate_compiled
from fastad.ir import Block, Op, Value
from fastad.ir.interpreter import Interpreter
from fastad.primitives.effects import CALLBACK

# Why a value may differ from its example: in words, or the loop that changes it.
Origin = str | Site


# The interpreter gets through about this many operations in the time that one compile takes.
MOST_INTERPRETED = 30_000


class _TooLong(Exception):
    """The loops that an example needs are better compiled."""


class Examples(Interpreter):
    def __init__(self, catch_up: Callable[[], None]) -> None:
        """`catch_up` makes the calls into Python that have been put off, in their order."""
        super().__init__()
        self._catch_up, self._budget = catch_up, MOST_INTERPRETED
        self.blocks: list[Block] = []
        # For each input of an inner block, the outer value that is its example.
        self.sources: dict[Value, Value] = {}
        # Inputs that lie on a GPU, each with what copies it here if its value is ever needed.
        self.remote: dict[Value, Callable[[], Any]] = {}
        # Inputs whose example is not the only value they take, each with the reason.
        self.varying: dict[Value, Origin] = {}
        self.before_each: Callable[[], None] = lambda: None
        # The first error that an operation raised. Compiled code could not recover from it.
        self.failure: Exception | None = None
        self._executed: set[Op] = set()
        self._origins: dict[Value, frozenset[Origin]] = {}

    def _needs(self, value: Value) -> tuple[Value, ...]:
        if value.op is not None:
            return value.op.uses
        return (self.sources[value],) if value in self.sources else ()

    def _in_order(self, value: Value, done: Any) -> list[Value]:
        """Return what the value needs and is not done, each after what it needs in turn."""
        order, seen, pending = [], set(), [(value, False)]
        while pending:
            value, ready = pending.pop()
            if ready:
                order.append(value)
            elif value not in done and value not in seen:
                seen.add(value)
                pending += [(value, True), *((x, False) for x in self._needs(value))]
        return order

    def __getitem__(self, value: Value) -> Any:
        if value not in self.values:
            order = self._in_order(value, self.values)
            if any(x.op and _is_stateful(x.op) for x in order):
                self._catch_up()
            self._find(order, value)
        return self.values[value]

    def _find(self, order: list[Value], value: Value) -> None:
        with contextlib.suppress(_TooLong):
            for needed in order:
                if needed in self.remote:
                    self.values[needed] = self.remote.pop(needed)()
                elif needed in self.values:
                    continue
                elif needed.op is None:
                    self.values[needed] = self.values[self.sources[needed]]
                else:
                    self._interpret(needed.op)
            return
        self._compile([value], None)

    def force(self, op: Op) -> None:
        """Execute an operation once, after all that came before it on any buffer."""
        with contextlib.suppress(_TooLong):
            return self._interpret(op)
        self._compile(op.results, op)
        self._executed.add(op)

    def run(self, block: Block, *arguments: Any) -> list[Any]:
        self._budget -= len(block.ops) + 1
        if self._budget < 0:
            raise _TooLong
        return super().run(block, *arguments)

    def _interpret(self, op: Op) -> None:
        ops = [op]
        if _touches_buffer(op):
            block = next(block for block in self.blocks if op in block.ops)
            ops = [*filter(_touches_buffer, block.ops[: block.ops.index(op)]), op]
        self._check_budget(op)
        for each in ops:
            if each in self._executed:
                continue
            # Finding one of these in the middle of a loop would restart its count of callbacks.
            for value in each.uses if each.regions else ():
                if not value.is_buffer:
                    self[value]
            self._check_budget(each)
            self._executed.add(each)
            with self._running():
                self.execute(each)

    def _check_budget(self, op: Op) -> None:
        # A loop that was cut short has left its buffers half written.
        if self._budget < 0 and _is_stateful(op):
            raise _TooLong

    def _compile(self, values: Sequence[Value], effect: Op | None) -> None:
        ops = [op for block in self.blocks for op in block.ops]
        for value in list(self.remote):
            self.values[value] = self.remote.pop(value)()
        with self._running():
            results = evaluate_compiled(ops, values, effect, self.values, self.sources)
        self.values.update(zip(values, results, strict=True))

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self.before_each()
        try:
            yield
        except _TooLong:
            raise
        except Exception as error:
            self.failure = self.failure or error
            raise

    def declare(self, value: Value, origins: frozenset[Origin]) -> None:
        """State the origins of a buffer, into which values flow by writes."""
        self._origins[value] = origins

    def origins(self, value: Value) -> frozenset[Origin]:
        """Return why the value may differ from its example. "call" stands for another call."""
        for each in self._in_order(value, self._origins):
            found = frozenset().union(*(self._origins[x] for x in self._needs(each)))
            if each in self.varying:
                found |= {self.varying[each]}
            if each.op is None:
                found |= frozenset() if each in self.sources else {"call"}
            elif each.op.primitive is CALLBACK or each.op.regions or each.is_buffer:
                found |= {"call"}
            self._origins[each] = found
        return self._origins[value]


def _is_stateful(op: Op) -> bool:
    return bool(op.regions) or _touches_buffer(op)


def _touches_buffer(op: Op) -> bool:
    return any(value.is_buffer for value in op.uses + op.results)
