"""`solve_ivp` and `odeint`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate
import scipy.optimize

from fastad.capture.dependence import is_differentiated
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, ArrayType, Value
from fastad.library.operands import as_array, value_as
from fastad.library.scipy_integrate.events import with_events
from fastad.library.scipy_integrate.sensitivities import with_sensitivities
from fastad.library.solvers.calls import (
    ANY_LENGTH,
    Argument,
    Declined,
    Recipe,
    replaces_solver,
    run_for_user,
)
from fastad.library.solvers.messages import TEXT
from fastad.library.solvers.programs import (
    Function,
    fixed_floats,
    optional,
    size_of,
    traced_outputs,
)
from fastad.library.solvers.results import COUNT, FLAG, diagnostics, floats
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.indexing import along, take
from fastad.primitives.shape import broadcast, iota, reshape

# These describe the user's Jacobian or interval, and do not fit the sensitivity equations.
_NOT_FOR_SENSITIVITIES = ("jac_sparsity", "lband", "uband", "first_step", "ml", "mu", "printmessg")


def _general(options: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in options.items() if name not in _NOT_FOR_SENSITIVITIES}


def _solve_ivp(
    fun: Any, jac: Any, start: Any, end: Any, y0: Any, options: dict, t_eval: Any = None
) -> dict[str, Any]:
    options |= {} if jac is None else {"jac": jac}
    found = scipy.integrate.solve_ivp(fun, (start, end), y0, t_eval=t_eval, **options)
    rows = np.column_stack([found.t, np.reshape(found.y, (len(y0), len(found.t))).T])
    if t_eval is not None:
        rows = np.pad(rows, [(0, len(t_eval) - len(rows)), (0, 0)], constant_values=np.nan)
    return {**found, "rows": rows}


def _by_solve_ivp(rate: Any, start: float, initial: Any, times: Any, options: dict) -> Any:
    span = start, times[-1]
    found = scipy.integrate.solve_ivp(rate, span, initial, t_eval=times, **_general(options))
    return found.y.T if found.success else None


def _rate(fun: Any, point: list[Tracer], args: Any, vectorized: Any) -> Function:
    def call(t: Tracer, y: Tracer) -> list[Any]:
        if vectorized:
            return [as_array(fun(t, y[:, None], *args)).ravel()]
        rate = as_array(fun(t, y, *args))
        return [np.broadcast_to(rate, y.shape) if rate.ndim < 2 else rate]

    return traced_outputs(fun, call, point, args)


def _steps_between(steps: Value, start: Value, end: Value, success: Value) -> Value:
    """Return the times that the solver chose. The first and last move with the interval."""
    spread = functools.partial(broadcast, shape=steps.shape)
    position, last = iota(steps.shape), extents.as_value(extents.plus(steps.shape[0], -1))
    is_end = ew.bitwise_and(ew.equal(position, spread(last)), spread(success))
    return ew.where(ew.equal(position, 0), spread(start), ew.where(is_end, spread(end), steps))


@replaces_solver(scipy.integrate.solve_ivp)
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    **options: Any,
) -> Any:
    if events is not None or dense_output:
        options |= {"method": method, "vectorized": vectorized, "args": args}
        if is_differentiated(fun, t_span, y0, t_eval, events, options):
            return with_events(fun, t_span, y0, t_eval, dense_output, events, **options)
        raise Declined("with dense_output" if events is None else "with events")
    start, end = (value_as(t, FLOAT) for t in t_span)
    initial, wanted = fixed_floats(y0), [] if t_eval is None else [fixed_floats(t_eval)]
    if start.shape or end.shape or any(x.ndim != 1 or not size_of(x) for x in (initial, *wanted)):
        raise Declined("with times or a state of this shape")
    args, point = () if args is None else tuple(args), [Tracer(start), Tracer(initial)]
    rate, size = _rate(fun, point, args, vectorized), size_of(initial)
    if size_of(rate.result) != size:
        raise Declined("of a function whose result is not shaped like y0")
    jacobian = optional(options.pop("jac", None), point, args)
    settings = Recipe.of(options | {"method": method})
    types = {"rows": floats(size_of(wanted[0]) if wanted else ANY_LENGTH, 1 + size)}
    types |= dict.fromkeys(["nfev", "njev", "nlu", "status"], COUNT)
    types |= {"message": TEXT, "success": FLAG}
    arguments: list[Argument] = [rate, jacobian, start, end, initial, settings, *wanted]
    found = run_for_user("scipy.integrate.solve_ivp", _solve_ivp, arguments, types)

    rows, success = Tracer(found.pop("rows")), found["success"]
    reached = rows[:, 0].value
    if wanted:
        times = ew.where(ew.isnan(reached), np.nan, wanted[0])
    else:
        times = _steps_between(reached, start, end, success)
    problem = rate, start, initial, times, settings
    states = Tracer(with_sensitivities(rows[:, 1:].value, success, _by_solve_ivp, problem))
    return scipy.optimize.OptimizeResult(
        t=Tracer(times),
        y=states.T,
        sol=None,
        t_events=None,
        y_events=None,
        **diagnostics(found, []),
    )


def _odeint(func: Any, jacobian: Any, y0: Any, t: Any, options: dict) -> dict[str, Any]:
    states, info = scipy.integrate.odeint(
        func, y0, t, Dfun=jacobian, full_output=True, tfirst=True, **options
    )
    success = info["message"].startswith(("Integration successful", "Nothing was done"))
    return info | {"states": states, "success": success}


def _by_odeint(rate: Any, start: float, initial: Any, times: Any, options: dict) -> Any:
    # The larger system may need more steps than the one for which the limit was chosen.
    options = _general(options) | {"mxstep": min(10 * (options["mxstep"] or 500), 2**31 - 1)}
    found = _odeint(rate, None, initial, times, options)
    return found["states"] if found["success"] else None


@replaces_solver(scipy.integrate.odeint)
def odeint(
    func: Any,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Any = None,
    atol: Any = None,
    tcrit: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    hmin: Any = 0.0,
    ixpr: Any = 0,
    mxstep: Any = 0,
    mxhnil: Any = 0,
    mxordn: Any = 12,
    mxords: Any = 5,
    printmessg: Any = 0,
    tfirst: Any = False,
) -> Any:
    initial, times = fixed_floats(y0), fixed_floats(t)
    size, length = size_of(initial), size_of(times)
    if initial.ndim > 1 or times.ndim != 1 or not size * length or not isinstance(args, tuple):
        raise Declined("with times, a state or args of this form")
    initial, start = reshape(initial, (size,)), take(times, along(times.shape, 0, 0))

    def time_first(function: Callable[..., Any]) -> Function:
        def call(t: Tracer, y: Tracer) -> list[Any]:
            return [function(t, y, *args) if tfirst else function(y, t, *args)]

        point = [Tracer(start, Kind.PYTHON_SCALAR), Tracer(initial)]
        return traced_outputs(function, call, point, args)

    rate, jacobian = time_first(func), Recipe.of(None) if Dfun is None else time_first(Dfun)
    if size_of(rate.result) != size:
        raise Declined("of a function whose result is not shaped like y0")
    settings = Recipe.keywords(
        col_deriv=col_deriv,
        ml=ml,
        mu=mu,
        rtol=rtol,
        atol=atol,
        tcrit=tcrit,
        h0=h0,
        hmax=hmax,
        hmin=hmin,
        ixpr=ixpr,
        mxstep=mxstep,
        mxhnil=mxhnil,
        mxordn=mxordn,
        mxords=mxords,
        printmessg=printmessg,
    )
    types = {"states": floats(length, size), "success": FLAG}
    if full_output:
        counts = ArrayType(np.dtype(np.intc), (length - 1,))
        types |= dict.fromkeys(["hu", "tcur", "tolsf", "tsw"], floats(length - 1))
        types |= dict.fromkeys(["nst", "nfe", "nje", "nqu", "mused"], counts)
        types |= dict.fromkeys(["imxer", "lenrw", "leniw"], COUNT) | {"message": TEXT}
    arguments: list[Argument] = [rate, jacobian, initial, times, settings]
    found = run_for_user("scipy.integrate.odeint", _odeint, arguments, types)
    problem = rate, start, initial, times, settings
    states = with_sensitivities(found.pop("states"), found.pop("success"), _by_odeint, problem)
    return (Tracer(states), diagnostics(found, arguments)) if full_output else Tracer(states)
