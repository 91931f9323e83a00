"""`quad`. Its tangent is f(b) db - f(a) da, plus the integral of the integrand's tangent."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.integrate

from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import UnsupportedError, unsupported
from fastad.ir import FLOAT, ArrayType, Value, build
from fastad.ir.builder import current_location
from fastad.library.operands import value_as
from fastad.library.scipy_integrate.jumps import is_continuous
from fastad.library.solvers.calls import (
    Argument,
    Declined,
    Recipe,
    replaces_solver,
    run_for_user,
    run_solver,
    with_rule,
)
from fastad.library.solvers.messages import TEXT
from fastad.library.solvers.programs import Function, closed, size_of, traced
from fastad.library.solvers.results import (
    COUNT,
    FLAG,
    NUMBER,
    diagnostics,
    floats,
    nan_unless,
    present,
)
from fastad.library.solvers.slopes import Slope, flat
from fastad.primitives import elementwise as ew
from fastad.primitives.effects import check
from fastad.primitives.indexing import concatenate
from fastad.primitives.reduction import reduce
from fastad.primitives.shape import broadcast, full, reshape


def _each_element(
    integrand: Callable[..., Any], a: Any, b: Any, options: dict, wvar: Any, size: int
) -> dict[str, Any]:
    """Integrate an array's elements one by one. They mostly ask for the same points."""
    shared = functools.cache(lambda t: np.ravel(integrand(t)))
    integrals, converged = np.zeros(size), np.ones(size, bool)
    for k in range(size):
        seen: list[float] = []

        def element(t: float, k: int = k, seen: list[float] = seen) -> float:
            seen.append(shared(t)[k])
            return seen[-1]

        integrals[k], error, _, *trouble = scipy.integrate.quad(
            element, float(a), float(b), full_output=1, wvar=wvar, **options
        )
        if trouble:
            # An integral that cancels to zero meets no relative tolerance, and yet is right.
            noise = 1e-10 * max(np.median(np.abs(seen)), abs(integrals[k]))
            converged[k] = "roundoff" in trouble[0].lower() and error <= noise
    return {"integral": integrals, "converged": converged & np.isfinite(integrals)}


def _tangent(out: Value, primals: Sequence[Any], tangents: Sequence[Any], weighted: bool) -> Value:
    integrand, a, b, options, wvar, converged = primals
    moved, size = present(tangents[0]), size_of(out)
    if weighted and present([*tangents[1:3], tangents[4]]):
        raise unsupported(
            "scipy.integrate.quad with a weight has no derivative in its limits or in wvar",
            "Make the weight a factor of the integrand.",
            current_location(),
        )
    change, holds = full((size,), 0, FLOAT), reshape(converged, (size,))
    for limit, tangent, combine in ((a, tangents[1], ew.subtract), (b, tangents[2], ew.add)):
        if tangent is not None:
            height = ew.where(broadcast(ew.isinf(limit), (size,)), 0, flat(integrand(limit)))
            change = combine(change, ew.scale(broadcast(tangent, (size,)), height))
    if moved:
        slopes = closed(
            build([NUMBER], lambda t: [Slope.in_parameters(integrand, [t], tangents[0]).rows()])
        )
        rows = _integral(slopes, [a, b, options, wvar], weighted)
        direction = broadcast(concatenate([flat(t) for t in moved], 0), rows.shape, (0,))
        change = ew.add(change, reduce(ew.scale(direction, rows), (0,)))
        moving = [t is not None for t in tangents[0]]
        solver = functools.partial(_each_element, size=size)
        smooth = is_continuous(integrand, moving, solver, [a, b, options, wvar])
        holds = ew.bitwise_and(holds, broadcast(smooth, (size,)))
    return reshape(nan_unless(holds, change, tangents), out.shape)


def _integral(integrand: Function, settings: list[Any], weighted: bool) -> Value:
    """Integrate an array. An element that does not converge is NaN."""
    shape, arguments = integrand.result.shape, [integrand, *settings]
    solver = functools.partial(_each_element, size=size_of(integrand.result))
    types = {"integral": floats(*shape), "converged": ArrayType(FLAG.dtype, shape)}
    integral, converged = run_solver("derivative of quad", solver, arguments, types).values()
    checked = ew.where(converged, integral, np.nan)
    return with_rule(checked, _tangent, *arguments, converged, weighted=weighted)


def _quad(func: Any, a: Any, b: Any, options: dict, wvar: Any, warns: bool) -> dict[str, Any]:
    integral, error, info, *trouble = scipy.integrate.quad(
        func, float(a), float(b), full_output=1, wvar=wvar, **options
    )
    message = trouble[0] if trouble else ""
    # The status is needed either way, so this does what SciPy does without `full_output`.
    if trouble and warns:
        warnings.warn(message, scipy.integrate.IntegrationWarning, stacklevel=2)
    info |= {"integral": integral, "error": error, "warned": bool(trouble), "message": message}
    return info | {"converged": not trouble and np.isfinite(integral)}


def _interior(a: Value, b: Value) -> Tracer:
    """Return a point at which tracing may call the integrand, which can be singular at a limit."""
    middle = ew.multiply(ew.add(a, b), 0.5)
    low, high = ew.add(ew.minimum(a, b), 1), ew.subtract(ew.maximum(a, b), 1)
    point = ew.where(ew.isfinite(middle), middle, ew.minimum(ew.maximum(low, 0), high))
    return Tracer(point, Kind.PYTHON_SCALAR)


def _has_message(warned: Tracer) -> bool:
    """Whether `full_output` has a fourth item. Under vmap, one answer must serve every element."""
    if not any(
        isinstance(x, str) and x != "call" for x in current().examples.origins(warned.value)
    ):
        return bool(warned)
    text = "scipy.integrate.quad did not converge, and here its full_output cannot take the message"
    check(ew.invert(warned.value), UnsupportedError, f"{text}. Leave full_output out.")
    return False


@replaces_solver(scipy.integrate.quad)
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: Any = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: Any = 50,
    limlst: Any = 50,
    complex_func: Any = False,
) -> Any:
    if complex_func or wopts is not None:
        raise Declined("with complex_func or wopts")
    if full_output and weight is not None:
        raise Declined("with both a weight and full_output")
    limits = [value_as(a, FLOAT), value_as(b, FLOAT)]
    if any(x.shape for x in limits):
        raise Declined("with an array for a limit")
    integrand = traced(func, [_interior(*limits)], args if isinstance(args, tuple) else (args,))
    if size_of(integrand.result) != 1:
        raise Declined("of a function that returns an array")
    options = Recipe.keywords(
        epsabs=epsabs,
        epsrel=epsrel,
        limit=limit,
        points=points,
        weight=weight,
        maxp1=maxp1,
        limlst=limlst,
    )
    arguments: list[Argument] = [integrand, *limits, options, Recipe.of(wvar)]
    types = {"integral": NUMBER, "converged": FLAG, "error": NUMBER}
    if full_output:
        types |= {"message": TEXT, "neval": COUNT, "last": COUNT, "warned": FLAG}
        types["iord"] = ArrayType(np.dtype(np.intc), (int(limit),))
        types |= dict.fromkeys(["alist", "blist", "rlist", "elist"], floats(int(limit)))
    solver = functools.partial(_quad, warns=not full_output)
    found = run_for_user("scipy.integrate.quad", solver, arguments, types)
    integral = with_rule(
        found.pop("integral"),
        _tangent,
        *arguments,
        found.pop("converged"),
        weighted=weight is not None,
    )
    info = diagnostics(found, arguments)
    pair = Tracer(integral, Kind.PYTHON_SCALAR), info.pop("error")
    if not full_output:
        return pair
    message = info.pop("message")
    return (*pair, info, message) if _has_message(info.pop("warned")) else (*pair, info)
