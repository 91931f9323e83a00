"""Functions that choose a branch: `np.emath`, `unwrap` and `real_if_close`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fastad.library.on_demand import constant_call, differentiates, floats, reals
from fastad.library.operands import held_constant


def _widened(x: Any, is_outside: Any) -> Any:
    x = floats(x)
    return x.astype(complex) if x.dtype.kind == "f" and np.any(is_outside(x)) else x


def _negative(x: Any) -> Any:
    return x < 0


def _beyond_one(x: Any) -> Any:
    return abs(x) > 1


def _apply(function: Any, is_outside: Any, x: Any) -> Any:
    return function(_widened(x, is_outside))


for _test, _names in ((_negative, "sqrt log log2 log10"), (_beyond_one, "arccos arcsin arctanh")):
    for _name in _names.split():
        differentiates(getattr(np.emath, _name))(
            functools.partial(_apply, getattr(np, _name), _test)
        )
differentiates(np.emath.power)(lambda x, p: np.power(_widened(x, _negative), floats(p)))
differentiates(np.emath.logn)(
    lambda n, x: np.log(_widened(x, _negative)) / np.log(_widened(n, _negative))
)


@differentiates(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    x = reals(p)
    turns = np.rint((constant_call(np.unwrap, x, discont, axis, period=period) - x) / period)
    return x + held_constant(turns) * period


@differentiates(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    x = floats(a)
    limit = tol * np.finfo(float).eps if tol > 1 else tol
    return x.real if x.dtype.kind == "c" and np.all(abs(x.imag) < limit) else x
