"""`solve_ivp` with events or dense output, in terms of solves that have neither."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.integrate
import scipy.optimize

from fastad.library.held_calls import held
from fastad.library.on_demand import expect, reals, traced, valued_as


def _search(events: list[Any], marks: list[dict], *args: Any, **options: Any) -> dict[str, Any]:
    marked = [functools.partial(event) for event in events]
    for event, attributes in zip(marked, marks, strict=True):
        vars(event).update(attributes)
    return dict(scipy.integrate.solve_ivp(*args, events=marked or None, **options))


def with_events(
    fun: Any, t_span: Any, y0: Any, t_eval: Any, dense: Any, events: Any, **options: Any
) -> Any:
    """SciPy finds the events. Each is then a root in time, whose function is a solve."""
    events = [] if events is None else [events] if callable(events) else list(events)
    names = ("terminal", "direction")
    marks = [{name: getattr(x, name) for name in names if hasattr(x, name)} for x in events]
    name, (start, end) = "scipy.integrate.solve_ivp", t_span
    found = held(name, _search, events, marks, fun, t_span, y0, t_eval=t_eval, **options)
    sign = np.where(reals(end) < start, -1.0, 1.0)

    def states(times: Any, last: Any) -> Any:
        return traced(scipy.integrate.solve_ivp, fun, (start, last), y0, t_eval=times, **options).y

    def state(t: Any) -> Any:
        return states(reals([t]), t)[:, 0]

    def crossing(event: Any, guess: Any) -> Any:
        gap = lambda t: event(t, state(t), *(options.get("args") or ()))
        ahead, tolerance = guess + 1e-6 * (guess - start), 1e-8 * abs(guess - start)
        root = traced(scipy.optimize.newton, gap, guess, x1=ahead, tol=tolerance, disp=False)
        return valued_as(guess, root)

    expect(found["status"] >= 0, "solve_ivp with events or dense output must succeed")
    stop: Any = start if found["status"] == 1 else end
    for k, event in enumerate(events):
        guesses = found["t_events"][k]
        if not len(guesses):
            continue
        times = found["t_events"][k] = reals([crossing(event, guess) for guess in guesses])
        found["y_events"][k] = valued_as(found["y_events"][k], reals([state(t) for t in times]))
        if found["status"] == 1 and marks[k].get("terminal"):
            # The event that ended the solve is the latest.
            stop = np.where(sign * (times[-1] - stop) > 0, times[-1], stop)[()]

    if count := len(found["t"]):
        if t_eval is None:
            found["t"] = np.concatenate([reals([start]), found["t"][1:-1], reals([stop])])
        else:
            found["t"] = reals(t_eval)[:count]
        found["y"] = valued_as(found["y"], states(found["t"], stop))

    def at_any_time(t: Any) -> Any:
        times = np.atleast_1d(reals(t))
        is_inside = (sign * (times - start) >= 0) & (sign * (stop - times) >= 0)
        expect(is_inside, "dense output must be read within the interval")
        order = np.argsort(sign * times)
        expect(np.diff(times[order]) != 0, "dense output must be read at distinct times")
        y = states(times[order], stop)[:, np.argsort(order)]
        return y if reals(t).ndim else y[:, 0]

    return scipy.optimize.OptimizeResult(found | {"sol": at_any_time if dense else None})
