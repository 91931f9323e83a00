"""Steps that the special functions share: precision, fitted polynomials, loops and branches."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from fastad_kernels.arithmetic import rint
from fastad_kernels.mathlib.floats import polynomial
from fastad_kernels.mathlib.trigonometric import sin
from fastad_kernels.vector import Emitter, Vector


@dataclass(frozen=True)
class Polynomial:
    """A polynomial in t - centre, where t is x or, with a pivot, (x - pivot) / (x + pivot)."""

    coefficients: Sequence[float]
    pivot: float | None = None
    centre: float = 0.0

    def __call__(self, x: Vector) -> Vector:
        if self.pivot is not None:
            # Written so that infinity folds to one.
            x = (1 / (x + self.pivot)).multiply_add(-2 * self.pivot, 1 - self.centre)
        elif self.centre:
            x = x - self.centre
        return polynomial(x, {64: self.coefficients})


def in_double(emit: Emitter) -> Emitter:
    """Let a function of float64 Vectors take float32 too."""

    @functools.wraps(emit)
    def call(*operands: Vector) -> Vector:
        return emit(*(x.astype(np.float64) for x in operands)).astype(operands[0].dtype)

    return cast(Emitter, call)


def patched(usual: Vector, condition: Vector, repair: Callable[[], Vector]) -> Vector:
    """`usual`, but `repair()` where the condition holds. That runs only if some lane needs it."""
    return condition.rarely(lambda: [repair()], usual)[0]


def piecewise(x: Vector, *pieces: Any) -> Vector:
    """Given `first, bound, second, bound, third`, call the one whose interval holds x.

    Each bound starts an interval. A piece runs only if some lane needs it, and NaN needs none.
    """
    bounds, result = pieces[1::2], x
    for index, piece in enumerate(pieces[::2]):
        above = x >= (bounds[index - 1] if index else -np.inf)
        result = patched(result, above & (x < bounds[index]) if bounds[index:] else above, piece)
    return result


def repeat(active: Vector, step: Callable[..., Sequence[Any]], *state: Vector) -> list[Vector]:
    """Run `going, *state = step(*state)` in each active lane, until its `going` is false.

    A lane that has finished keeps its state, so its neighbours cannot change its result.
    """
    builder, initial = active.builder, (active, *state)
    entry = builder.block
    test, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)

    builder.position_at_end(test)
    phis = [Vector(builder, builder.phi(x.value.type), x.dtype, x.lanes) for x in initial]
    going, *current = phis
    builder.cbranch(going.any().value, body, done)

    builder.position_at_end(body)
    for phi, first, later in zip(phis, initial, step(*current), strict=True):
        phi.value.add_incoming(first.value, entry)
        phi.value.add_incoming(going.select(later, phi).value, builder.block)
    builder.branch(test)

    builder.position_at_end(done)
    return current


def is_odd(whole: Vector) -> Vector:
    return rint(whole * 0.5) * 2 != whole


def sin_pi(x: Vector) -> Vector:
    """sin(pi x), which is exactly zero at whole numbers."""
    whole = rint(x)
    sine = sin((x - whole) * math.pi)
    return is_odd(whole).select(-sine, sine)


def cos_pi(x: Vector) -> Vector:
    whole = rint(x)
    cosine = sin((0.5 - abs(x - whole)) * math.pi)
    return is_odd(whole).select(-cosine, cosine)
