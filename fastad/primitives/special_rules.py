"""The record for a special function, and steps that their derivative formulas share."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from fastad.primitives.pointwise import Elementwise, Term

# The special functions by name. Those in `TABLE` match NumPy to a few ulps, and these cannot be
# held to that, since SciPy's own errors are far larger.
SPECIAL: dict[str, "Special"] = {}


class Special(Elementwise):
    """An elementwise primitive of floats. The interpreter calls `function`, or else SciPy."""

    def __init__(
        self, name: str, function: Callable[..., Any] | None = None, **record: Any
    ) -> None:
        def evaluate(*operands: Any) -> Any:
            return (function or from_scipy(name))(*operands)

        evaluate.__name__ = name
        super().__init__(evaluate, table=SPECIAL, **record)


def from_scipy(name: str) -> Any:
    """Return a function of `scipy.special`, which is too slow to import with fastad."""
    return getattr(importlib.import_module("scipy.special"), name)


def series(x: Term, coefficients: Sequence[float]) -> Term:
    """Evaluate a polynomial, whose constant term comes first."""
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total
