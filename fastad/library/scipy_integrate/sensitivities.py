"""The derivative of an initial value problem's solution, from its sensitivity equations.

With y' = f(t, y, p), each column s of dy/dp obeys s' = (df/dy) s + df/dp. These are solved beside
y, in a run of their own, so that the solution itself takes the steps that plain SciPy takes. That
larger system is an initial value problem too, which gives the next order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastad import autodiff
from fastad.ir import FLOAT, Span, Value, build
from fastad.library.scipy_integrate.jumps import is_continuous
from fastad.library.solvers.calls import Recipe, run_solver, with_rule
from fastad.library.solvers.programs import Function, closed, size_of
from fastad.library.solvers.results import FLAG, NUMBER, floats, nan_unless, present
from fastad.library.solvers.slopes import Slope, flat, identity
from fastad.primitives import elementwise as ew
from fastad.primitives.indexing import along, concatenate, take
from fastad.primitives.reduction import reduce
from fastad.primitives.rules import Batched
from fastad.primitives.shape import broadcast, full, reshape

# Given a rate, a start, a state, times and options: a row for each time, or None on failure.
Integrator = Callable[[Callable[..., Any], float, np.ndarray, np.ndarray, dict], np.ndarray | None]


def _integrate(
    integrator: Integrator, rate: Any, start: Any, initial: Any, times: Any, options: dict, go: Any
) -> dict[str, Any]:
    states = None
    if go and times[-1] == start:
        states = np.tile(initial, (len(times), 1))
    elif go:
        # A sensitivity has the tolerance of its own component of the state.
        for name in ("rtol", "atol"):
            if np.ndim(options.get(name, 0)):
                options[name] = np.resize(options[name], initial.shape)
        # SciPy's choice of a first step turns a NaN into a loop that never ends.
        if np.isfinite(rate(start, initial)).all():
            states = integrator(rate, float(start), initial, times, options)
    if states is None or not np.isfinite(states).all():
        return {"states": np.full((len(times), initial.size), np.nan), "success": False}
    return {"states": states, "success": True}


def _part(x: Value, axis: int, start: int, length: int) -> Value:
    return take(x, along(x.shape, axis, Span(start, length)))


def _augmented(rate: Function, tangents: Sequence[Value | None], size: int, count: int) -> Function:
    """Return the rate of the state and `count` sensitivities. The parameters' come last."""

    def rates(t: Value, joint: Value) -> list[Value]:
        point = [t, _part(joint, 0, 0, size)]
        slope = Slope.in_last_variable(rate, point)
        change = slope.push_rows(reshape(_part(joint, 0, size, count * size), (count, size)))
        if present(tangents):
            forcing = Slope.in_parameters(rate, point, tangents).rows()
            blank = full((count - size_of(forcing) // size, size), 0, FLOAT)
            change = ew.add(change, concatenate([blank, forcing], 0))
        return [concatenate([slope.value, flat(change)], 0)]

    return closed(build([NUMBER, floats((1 + count) * size)], rates))


def _tangent(
    states: Value, primals: Sequence[Any], tangents: Sequence[Any], integrator: Integrator
) -> Value:
    rate, start, initial, times, options, holds = primals
    of_rate, of_start, of_initial, of_times = tangents[:4]
    length, size = states.shape[0], size_of(initial)
    if of_start is not None:
        # Starting later is like starting from where the solution would have been before.
        shift = ew.scale(broadcast(of_start, (size,)), flat(rate(start, initial)))
        of_initial = ew.negative(shift) if of_initial is None else ew.subtract(of_initial, shift)
    change = full(states.shape, 0, FLOAT)
    if moved := present([of_initial, of_rate]):
        count = sum(map(size_of, moved))
        seeds = [initial] if of_initial is None else [initial, flat(identity(size))]
        rest = full(((1 + count) * size - sum(map(size_of, seeds)),), 0, FLOAT)
        system = _augmented(rate, of_rate, size, count)
        arguments = [system, start, concatenate([*seeds, rest], 0), times, options]
        solver = functools.partial(_integrate, integrator)
        moving = [*(t is not None for t in of_rate), False, True]
        holds = ew.bitwise_and(holds, is_continuous(rate, moving, solver, primals[1:]))
        types = {"states": floats(length, (1 + count) * size), "success": FLAG}
        joint, holds = run_solver("sensitivities", solver, [*arguments, holds], types).values()
        joint = with_rule(joint, _tangent, *arguments, holds, integrator=integrator)
        slopes = reshape(_part(joint, 1, size, count * size), (length, count, size))
        direction = broadcast(concatenate([flat(t) for t in moved], 0), slopes.shape, (1,))
        change = reduce(ew.scale(direction, slopes), (1,))
    if of_times is not None:
        at_point = build([NUMBER, initial.type], lambda t, y: [flat(rate(t, y))])
        (rates,) = autodiff.batch(at_point, length, [Batched(times), Batched(states)])
        change = ew.add(change, ew.scale(broadcast(of_times, states.shape, (0,)), rates))
    return nan_unless(holds, change, tangents)


def with_sensitivities(
    states: Value,
    success: Value,
    integrator: Integrator,
    problem: tuple[Function, Value, Value, Value, Recipe],
) -> Value:
    """Give a solution its derivative. A problem is a rate, a start, a state, times and options."""
    return with_rule(states, _tangent, *problem, success, integrator=integrator)
