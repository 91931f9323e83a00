"""The record for a special function, and steps that their derivative formulas share."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from fastad.ir import Value
from fastad.primitives.elementwise import add
from fastad.primitives.pointwise import TABLE, Elementwise, Term, _times

# The special functions by name. Those in `TABLE` match NumPy to a few ulps, and these cannot be
# held to that, since SciPy's own errors are far larger.
SPECIAL: dict[str, "Special"] = {}


class Special(Elementwise):
    """An elementwise primitive of floats. The interpreter calls `function`, or else SciPy.

    A partial may be a function of no arguments, which is called only if its operand has a tangent.
    """

    def __init__(
        self, name: str, function: Callable[..., Any] | None = None, **record: Any
    ) -> None:
        def evaluate(*operands: Any) -> Any:
            return (function or from_scipy(name))(*operands)

        evaluate.__name__ = name
        super().__init__(evaluate, **record)
        del TABLE[name]
        SPECIAL[name] = self

    def _jvp(self, primals: list[Value], tangents: list[Value | None], out: Value) -> Value | None:
        assert self.partials is not None
        partials = self.partials(*map(Term, primals), Term(out))
        terms = [
            _times(tangent, partial() if callable(partial) else partial)
            for tangent, partial in zip(tangents, partials, strict=True)
            if tangent is not None
        ]
        return functools.reduce(add, terms) if terms else None


def from_scipy(name: str) -> Any:
    """Return a function of `scipy.special`, which is too slow to import with fastad."""
    return getattr(importlib.import_module("scipy.special"), name)


def series(x: Term, coefficients: Sequence[float]) -> Term:
    """Evaluate a polynomial, whose constant term comes first."""
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total
