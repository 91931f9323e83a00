"""Finding a jump, in an integrand or a rate, whose place moves with what is differentiated.

Differentiating under the integral sign misses what such a jump contributes. A comparison alone
proves nothing, since `t if t < a else a` is continuous. So the solver runs once more while the
outcomes of the comparisons are noted, and each change of outcome is examined by bisection.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad.ir import FLOAT, Block, Copier, Op, Value, build, constant, walk
from fastad.ir.analysis import dependents
from fastad.library.solvers.calls import Argument, run_solver
from fastad.library.solvers.programs import Function, closed
from fastad.library.solvers.results import FLAG
from fastad.primitives import elementwise as ew
from fastad.primitives import memory
from fastad.primitives.control import WHILE
from fastad.primitives.pointwise import Elementwise
from fastad.primitives.reduction import reduce

# A step counts as a jump from this share of the function's largest value.
_SMALLEST_JUMP = 1e-6
_HALVINGS = 60
_MOST_CHANGES_PER_STEP = 8


def _switches(block: Block, moving: Sequence[Value], variables: Sequence[Value]) -> set[Op]:
    """Return the operations that make something discrete of both the variables and what moves."""
    moved, varied = dependents(block, moving), dependents(block, variables)
    tests = [op.params["condition"] for op in walk(block) if op.primitive is WHILE]

    def is_switch(op: Op) -> bool:
        if op.regions or not op.is_pure or len(op.results) != 1:
            return False
        rounds = isinstance(op.primitive, Elementwise) and op.primitive.jvp is None
        is_moved = any(x.is_float and x in moved for x in op.operands)
        return (rounds or not op.result.is_float) and is_moved and op.result in varied

    # A loop's condition may not write, so its outcome cannot be noted.
    return set(filter(is_switch, walk(block))).difference(*map(walk, tests))


class _Noting(Copier):
    """Adds each switch's outcome, with a weight of its own, into one number."""

    def __init__(self, switches: set[Op]) -> None:
        super().__init__()
        self.switches, self.signature, self.count = switches, memory.allocate(FLOAT), 0

    def copy(self, op: Op) -> Sequence[Value]:
        results = super().copy(op)
        if op in self.switches:
            self.count += 1
            outcome = reduce(ew.cast(results[0], FLOAT))
            memory.accumulate(self.signature, ew.multiply(outcome, math.log(self.count + 1.5)))
        return results


def _has_jump(function: Callable[..., Any], points: Sequence[tuple]) -> bool:
    """Search the straight segments between successive points."""
    samples = [(point, *function(*point)) for point in points]
    values = np.abs([value for _, value, _ in samples])
    smallest = _SMALLEST_JUMP * np.max(values, axis=0, initial=0, where=np.isfinite(values))
    for (start, _, before), (end, _, last) in itertools.pairwise(samples):

        def between(share: float, start: tuple = start, end: tuple = end) -> Any:
            pairs = zip(start, end, strict=True)
            return function(*(a * (1 - share) + b * share for a, b in pairs))

        low = 0.0
        for _ in range(_MOST_CHANGES_PER_STEP):
            if before == last:
                break
            high = 1.0
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                low, high = (middle, high) if between(middle)[1] == before else (low, middle)
            after, before = between(high)
            if np.any(np.abs(np.subtract(after, between(low)[0], dtype=float)) > smallest):
                return True
            low = high
    return False


def is_continuous(
    function: Function,
    moving: Sequence[bool],
    solver: Callable[..., Any],
    arguments: Sequence[Argument],
) -> Value:
    """Whether `solver(function, *arguments)` meets no jump that moves with the flagged inputs."""
    block = function.block
    variables = block.inputs[len(function.values) :]
    switches = _switches(block, list(itertools.compress(block.inputs, moving)), variables)
    if not switches:
        return constant(True)

    def noted(*point: Value) -> list[Value]:
        noting = _Noting(switches)
        (result,) = noting.inline(block, [*function.values, *point])
        return [result, memory.read(noting.signature)]

    def search(noted: Callable[..., Any], *rest: Any) -> dict[str, bool]:
        points = []

        def recording(*point: Any) -> Any:
            points.append(tuple(map(np.array, point)))
            return noted(*point)[0][()]

        solver(recording, *rest)
        points.sort(key=lambda point: point[0])
        with np.errstate(all="ignore"):
            return {"is_continuous": not _has_jump(noted, points)}

    operands = [closed(build([x.type for x in variables], noted)), *arguments]
    (found,) = run_solver("search for jumps", search, operands, {"is_continuous": FLAG}).values()
    return found
