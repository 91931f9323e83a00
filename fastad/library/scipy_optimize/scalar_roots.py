"""Roots of functions of one variable: the bracketing methods, and `newton`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from fastad.capture.mirrors import new_dict
from fastad.capture.table import name_of
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.ir import BOOL, FLOAT, ArrayType, Value
from fastad.library.operands import as_array, value_as
from fastad.library.scipy_optimize.implicit import implicit
from fastad.library.solvers.calls import Declined, Recipe, replaces_solver, run_for_user
from fastad.library.solvers.messages import TEXT
from fastad.library.solvers.programs import fixed_floats, optional, traced
from fastad.library.solvers.results import COUNT, FLAG, NUMBER, diagnostics

_REPORT = {"iterations": COUNT, "function_calls": COUNT, "converged": FLAG}
_TEXTS = {"flag": TEXT, "method": TEXT}


class Roots(NamedTuple):
    """What `newton` reports for an array."""

    root: Any
    converged: Any
    zero_der: Any


def _reported(root: Tracer, found: dict[str, Value], full_output: Any) -> Any:
    if not full_output:
        return root
    fields = {"root": root, **diagnostics(found, [])}
    return root, new_dict(scipy.optimize.RootResults, None, fields.items())


@contextmanager
def _nan_as_value_error() -> Iterator[None]:
    """Allow Python arithmetic within `try ... except ValueError`, the usual test of a bracket.

    Where Python would raise that error, compiled code gives NaN, for which SciPy raises it too.
    """
    trace, others = current(), (ZeroDivisionError, OverflowError, FloatingPointError)
    enclosing, named = trace.handlers, [kind for each in trace.tries for kind in each]
    if not any(kind is None or issubclass(error, kind) for kind in named for error in others):
        trace.handlers = []
    try:
        yield
    finally:
        trace.handlers = enclosing


def _bracketing(original: Callable[..., Any]) -> None:
    defaults = {name: x.default for name, x in inspect.signature(original).parameters.items()}

    def solve(f: Any, options: dict[str, Any]) -> Any:
        return original(f, full_output=True, **options)[1]

    @replaces_solver(original)
    def replacement(
        f: Any,
        a: Any,
        b: Any,
        args: Any = (),
        xtol: Any = defaults["xtol"],
        rtol: Any = defaults["rtol"],
        maxiter: Any = defaults["maxiter"],
        full_output: Any = False,
        disp: Any = True,
    ) -> Any:
        example = Tracer(value_as(a, FLOAT), Kind.PYTHON_SCALAR)
        if example.ndim:
            raise Declined("with an array for a bracket")
        with _nan_as_value_error():
            function = traced(f, [example], args if isinstance(args, tuple) else (args,))
        options = Recipe.keywords(a=a, b=b, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp)
        types = {"root": NUMBER, **_REPORT, **(_TEXTS if full_output else {})}
        found = run_for_user(name_of(original), solve, [function, options], types)
        tolerance = value_as(xtol, FLOAT)
        root = implicit(found.pop("root"), function, found["converged"], tolerance, [options], True)
        return _reported(Tracer(root, Kind.PYTHON_SCALAR), found, full_output)


for _name in ("brentq", "brenth", "bisect", "ridder"):
    _bracketing(getattr(scipy.optimize, _name))


def _newton(func: Any, fprime: Any, fprime2: Any, options: dict[str, Any]) -> Any:
    found = scipy.optimize.newton(func, fprime=fprime, fprime2=fprime2, full_output=True, **options)
    return found._asdict() if np.size(options["x0"]) > 1 else found[1]


@replaces_solver(scipy.optimize.newton)
def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: Any = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> Any:
    start = Tracer(fixed_floats(x0))
    is_array = start.size > 1
    # SciPy iterates on a scalar in single precision for as long as nothing widens it.
    is_single = not is_array and as_array(x0).dtype == np.float32
    if is_single and traced(func, [as_array(x0)], args).result.dtype == np.float32:
        start = start.astype(np.float32)
    function = traced(func, [start], args)
    if function.result.shape != start.extents:
        raise Declined("of a function whose result is not shaped like x0")
    options = Recipe.keywords(x0=x0, tol=tol, maxiter=maxiter, x1=x1, rtol=rtol, disp=disp)
    slopes = [optional(each, [start], args) for each in (fprime, fprime2)]
    flags = dict.fromkeys(["converged", "zero_der"], ArrayType(BOOL, start.extents))
    report = flags if is_array else {**_REPORT, **(_TEXTS if full_output else {})}
    types = {"root": ArrayType(start.dtype, start.extents), **report}
    found = run_for_user("scipy.optimize.newton", _newton, [function, *slopes, options], types)
    tolerance = value_as(np.max(as_array(tol)), FLOAT)
    root = implicit(found.pop("root"), function, found["converged"], tolerance, [options], True)
    if is_array and full_output:
        return Roots(Tracer(root), **diagnostics(found, []))
    return _reported(Tracer(root), found, full_output)
