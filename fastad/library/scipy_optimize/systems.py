"""Roots of systems of equations: `fsolve` and `root`."""

from __future__ import annotations

import warnings
from typing import Any

import scipy.optimize

from fastad.capture.tracer import Kind, Tracer
from fastad.ir import FLOAT, ArrayType
from fastad.library.operands import value_as
from fastad.library.scipy_optimize.implicit import implicit
from fastad.library.solvers.calls import Declined, Recipe, replaces_solver, run_for_user
from fastad.library.solvers.messages import TEXT
from fastad.library.solvers.programs import (
    Function,
    fixed_floats,
    optional,
    size_of,
    traced,
    traced_outputs,
)
from fastad.library.solvers.results import COUNT, FLAG, constant_if, diagnostics, floats
from fastad.library.solvers.slopes import flat


def _square_size(function: Function, start: Tracer) -> int:
    if size_of(function.result) != start.size:
        raise Declined("with more or fewer equations than unknowns")
    return start.size


def _hybrid_fields(size: int, has_jacobian: bool) -> dict[str, ArrayType]:
    counts = {"nfev": COUNT, **({"njev": COUNT} if has_jacobian else {})}
    factors = {"fjac": floats(size, size), "r": floats(size * (size + 1) // 2), "qtf": floats(size)}
    return counts | factors


def _fsolve(func: Any, fprime: Any, options: dict[str, Any]) -> dict[str, Any]:
    x, info, status, message = scipy.optimize.fsolve(
        func, fprime=fprime, **options | {"full_output": True}
    )
    # The status is needed either way, so this does what SciPy does without `full_output`.
    if status != 1 and not options["full_output"]:
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return info | {"x": x, "success": status == 1, "status": status, "message": message}


@replaces_solver(scipy.optimize.fsolve)
def fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    col_deriv: Any = 0,
    xtol: Any = 1.49012e-8,
    maxfev: Any = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Any = 100,
    diag: Any = None,
) -> Any:
    args = args if isinstance(args, tuple) else (args,)
    start, full_output = Tracer(flat(fixed_floats(x0))), bool(full_output)
    function = traced(func, [start], args)
    size = _square_size(function, start)
    options = Recipe.keywords(
        x0=x0,
        full_output=full_output,
        col_deriv=col_deriv,
        xtol=xtol,
        maxfev=maxfev,
        band=band,
        epsfcn=epsfcn,
        factor=factor,
        diag=diag,
    )
    arguments = [function, optional(fprime, [start], args), options]
    types = {"x": floats(size), "success": FLAG}
    if full_output:
        types |= {"status": COUNT, "message": TEXT, **_hybrid_fields(size, fprime is not None)}
        types["fvec"] = floats(size)
    found = run_for_user("scipy.optimize.fsolve", _fsolve, arguments, types)
    success, tolerance = found.pop("success"), value_as(xtol, FLOAT)
    x = Tracer(implicit(found.pop("x"), function, success, tolerance, [options], False))
    if not full_output:
        return x
    residual = Tracer(constant_if(success, found.pop("fvec"), arguments))
    info = diagnostics(found, arguments)
    status, message = info.pop("status"), info.pop("message")
    return x, info | {"fvec": residual}, status, message


def _root(fun: Any, jac: Any, options: dict[str, Any]) -> Any:
    return scipy.optimize.root(fun, jac=jac, **options)


@replaces_solver(scipy.optimize.root)
def root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: Any = "hybr",
    jac: Any = None,
    tol: Any = None,
    callback: Any = None,
    options: Any = None,
) -> Any:
    if callback is not None:
        raise Declined("with a callback")
    args, name = args if isinstance(args, tuple) else (args,), method.lower()
    is_minpack, initial = name in ("hybr", "lm"), fixed_floats(x0)
    start = Tracer(flat(initial) if is_minpack else initial, Kind.ARRAY)
    has_jacobian = callable(jac) or bool(jac)
    if is_minpack and has_jacobian and not callable(jac):
        function = traced_outputs(fun, lambda x: fun(x, *args), [start], args)
    else:
        function = traced(fun, [start], args)
    size = _square_size(function, start)
    settings = Recipe.keywords(x0=x0, method=method, tol=tol, options=options)
    arguments = [function, optional(jac, [start], args), settings]
    types = {"x": floats(*start.extents), "fun": floats(size), "success": FLAG, "message": TEXT}
    types |= {"nfev": COUNT} | ({} if name == "df-sane" else {"status": COUNT})
    if name == "hybr":
        types |= _hybrid_fields(size, has_jacobian)
    elif name != "lm" or has_jacobian:
        types["njev" if name == "lm" else "nit"] = COUNT
    found = run_for_user("scipy.optimize.root", _root, arguments, types)
    success, tolerance = found["success"], value_as(0.0 if tol is None else tol, FLOAT)
    x = implicit(found.pop("x"), function, success, tolerance, [settings], False)
    residual = constant_if(success, found.pop("fun"), arguments)
    return scipy.optimize.OptimizeResult(
        x=Tracer(x, Kind.ARRAY), fun=Tracer(residual), method=name, **diagnostics(found, arguments)
    )
