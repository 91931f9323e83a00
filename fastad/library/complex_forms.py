"""Functions whose form for complex numbers is made from the real one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture.table import FUNCTIONS
from fastad.capture.tracer import Tracer
from fastad.library.complex_numbers import conjugate, imaginary_part, real_part
from fastad.library.operands import as_array, is_numeric
from fastad.primitives.complex_parts import from_parts

_PARTS = (real_part, imaginary_part)


def _conjugating(original: Any) -> Callable[..., Any]:
    def product(a: Any, b: Any, *args: Any, **options: Any) -> Any:
        return FUNCTIONS[original](conjugate(as_array(a)), b, *args, **options)

    return product


def _joined(real: Any, imag: Any) -> Tracer:
    return Tracer(from_parts(real.value, imag.value))


def _variance(original: Any, takes_root: bool) -> Callable[..., Any]:
    def variance(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
        if args or options.keys() - {"ddof", "correction", "keepdims", "where"}:
            return NotImplemented
        z = as_array(a)
        if original is np.nanvar:
            z = as_array(np.where(np.isnan(z), complex(np.nan, np.nan), z))
        real, imag = (original(part(z), axis, **options) for part in _PARTS)
        return np.sqrt(real + imag) if takes_root else real + imag

    return variance


def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if out is not None:
        return NotImplemented
    return _joined(*(np.round(part(as_array(a)), decimals) for part in _PARTS))


def _nan_to_num(x: Any, copy: Any = True, *args: Any, **options: Any) -> Any:
    if not copy or any(map(np.iscomplexobj, (*args, *options.values()))):
        return NotImplemented
    return _joined(*(np.nan_to_num(part(as_array(x)), True, *args, **options) for part in _PARTS))


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if not is_numeric(x, xp, fp):
        return NotImplemented
    if [as_array(each).dtype.kind == "c" for each in (x, xp, fp)] != [False, False, True]:
        return NotImplemented

    def of(part: Callable[[Tracer], Tracer]) -> Any:
        heights = (y if y is None else part(as_array(y)) for y in (fp, left, right))
        return FUNCTIONS[np.interp](x, xp, *heights, period)

    return _joined(*map(of, _PARTS))


# By name, so that each entry serves the function and the method.
FORMS: dict[str, Callable[..., Any]] = {
    "vdot": _conjugating(np.vdot),
    "vecdot": _conjugating(np.vecdot),
    "vecmat": _conjugating(np.vecmat),
    "var": _variance(np.var, takes_root=False),
    "std": _variance(np.var, takes_root=True),
    "nanvar": _variance(np.nanvar, takes_root=False),
    "nanstd": _variance(np.nanvar, takes_root=True),
    "round": _round,
    "around": _round,
    "nan_to_num": _nan_to_num,
    "interp": _interp,
}
