"""Banded solves."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import scipy.linalg

from fastad.library.linalg import banded
from fastad.library.on_demand import differentiates, floats, require
from fastad.library.scipy_linalg.arguments import checked, result
from fastad.primitives.effects import check


def _system(ab: Any, b: Any, check_finite: Any) -> tuple[Any, Any]:
    bands, right = floats(ab), floats(b)
    require(bands.ndim == 2 and right.ndim in (1, 2))
    require(bands.shape[1] == len(right) and bands.size != 0 and right.size != 0)
    return checked(bands, check_finite), checked(right, check_finite)


@differentiates(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    (bands, right), (lower, upper) = _system(ab, b, check_finite), map(operator.index, l_and_u)
    require(min(lower, upper) >= 0 and lower + upper + 1 == len(bands))
    # SciPy divides by a single element, even by zero.
    x = right / bands[upper, 0] if len(right) == 1 else banded.solve(bands, upper, right)
    return result(x.value, x.dtype)


@differentiates(scipy.linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Any:
    half, right = _system(ab, b, check_finite)
    diagonal, *lines = half if lower else half[::-1]
    mirrored = [np.roll(line.conj(), k if lower else -k) for k, line in enumerate(lines, 1)]
    above, below = (mirrored, lines) if lower else (lines, mirrored)
    bands = np.stack([*above[::-1], diagonal.real, *below])
    # With no exchanges, each pivot is the ratio of a leading minor to the one before it.
    factors = banded.factorise(bands, len(lines), exchanges=False)
    fails = factors.pivots.real <= 0
    order: Any = np.argmax(fails) + 1
    message = "{}th leading minor not positive definite"
    check((~fails).value, np.linalg.LinAlgError, message, order.value)
    x = banded.substitute(factors, right)
    return result(x.value, x.dtype)
