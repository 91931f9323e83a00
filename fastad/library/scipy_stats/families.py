"""The record for a distribution of one variable, and the methods that follow from it."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastad.capture.tracer import Tracer, unlabelled
from fastad.ir import FLOAT
from fastad.library.operands import as_array, held_constant
from fastad.primitives.elementwise import cast

Formula = Callable[..., Any]


def as_real(x: Any) -> Any:
    """Return an argument in float64, in which SciPy's distributions give every result."""
    array = as_array(unlabelled(x))
    if array.dtype.kind == "c":
        raise TypeError("a distribution's arguments must be real")
    return Tracer(cast(array.value, FLOAT))


def _all_positive(*shapes: Any) -> Any:
    return functools.reduce(np.logical_and, (shape > 0 for shape in shapes), True)


@dataclass(frozen=True, kw_only=True)
class Family:
    """A distribution in standard form. Each formula takes the point, and then the shapes.

    A formula need only hold within the `support`, which is a function of the shapes, and where
    they are `valid`. `sf` must keep its digits where `cdf` is near one. `logcdf`, `logsf` and
    `density` have defaults, and SciPy is called back for any other method that is left out.
    """

    shapes: tuple[str, ...] = ()
    is_discrete: bool = False
    support: Formula = lambda *shapes: (-math.inf, math.inf)
    valid: Formula = _all_positive
    log_density: Formula
    cdf: Formula | None = None
    sf: Formula | None = None
    density: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None

    @property
    def methods(self) -> list[str]:
        density = "pmf" if self.is_discrete else "pdf"
        inverses = [name for name in ("ppf", "isf") if getattr(self, name)]
        tails = ["cdf", "logcdf", "sf", "logsf"] if self.cdf else []
        return [density, f"log{density}", *tails, *inverses]

    def parameters(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Return the shapes, then `loc` and `scale`, from arguments as SciPy takes them."""
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        defaults = dict.fromkeys(self.shapes, empty) | {"loc": 0, "scale": 1}
        names = list(defaults)[: -1 if self.is_discrete else None]
        signature = inspect.Signature(
            [inspect.Parameter(name, kind, default=defaults[name]) for name in names]
        )
        return list((defaults | signature.bind(*args, **kwargs).arguments).values())

    def evaluate(self, method: str, point: Any, parameters: list[Any]) -> Tracer:
        x, *shapes, loc, scale = map(as_real, (point, *parameters))
        if method in ("ppf", "isf"):
            result = self._quantile(method, x, shapes) * scale + loc
            is_valid = self.valid(*shapes) & (scale > 0) & (x >= 0) & (x <= 1)
        else:
            z = held_constant(x - loc) if self.is_discrete else (x - loc) / scale
            is_density = method.endswith(("pdf", "pmf"))
            result = (
                self._density(method, z, scale, shapes)
                if is_density
                else self._tail(method, z, shapes)
            )
            is_valid = self.valid(*shapes) & (scale > 0)
        # A product, so that the derivative is NaN too. Beside a constant result it stays zero.
        return Tracer((result * as_array(np.where(is_valid, 1.0, np.nan))).value)

    def _density(self, method: str, z: Any, scale: Any, shapes: list[Any]) -> Any:
        if method.startswith("log"):
            result, outside = self.log_density(z, *shapes) - np.log(scale), -math.inf
        else:
            own = self.density(z, *shapes) if self.density else np.exp(self.log_density(z, *shapes))
            result, outside = own / scale, 0.0
        low, high = self.support(*shapes)
        if self.is_discrete:
            result = np.where(z > np.floor(z), outside, result)
        if isinstance(high, Tracer) or high < math.inf:
            result = np.where(z > high, outside, result)
        is_bounded = isinstance(low, Tracer) or low > -math.inf
        return np.where(z < low, outside, result) if is_bounded else result

    def _tail(self, method: str, z: Any, shapes: list[Any]) -> Any:
        z, (low, high) = np.floor(z) if self.is_discrete else z, self.support(*shapes)
        is_lower, is_log = method.endswith("cdf"), method.startswith("log")
        if formula := getattr(self, method):
            result = formula(z, *shapes)
        else:
            assert self.cdf and self.sf
            own, other = (f(z, *shapes) for f in (self.cdf, self.sf)[:: 1 if is_lower else -1])
            result = np.where(own < 0.5, np.log(own), np.log1p(-other))
        ends = (-math.inf, 0.0) if is_log else (0.0, 1.0)
        below, above = ends if is_lower else ends[::-1]
        is_below = z < low if self.is_discrete else z <= low
        return np.where(is_below, below, np.where(z >= high, above, result))

    def _quantile(self, method: str, q: Any, shapes: list[Any]) -> Any:
        first, last = self.support(*shapes)[:: 1 if method == "ppf" else -1]
        formula = getattr(self, method)(q, *shapes)
        # Where the formula reaches the end by itself, it keeps its slope.
        is_first, is_last = (q == 0) & (formula != first), (q == 1) & (formula != last)
        return np.where(is_first, first, np.where(is_last, last, formula))
