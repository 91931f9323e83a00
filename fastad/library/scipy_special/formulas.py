"""Special functions that are short formulas in others."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from fastad.capture.tracer import Tracer
from fastad.library.on_demand import (
    differentiates,
    expect,
    reals,
    require,
    scalar_if_0d,
    sparse_product,
    traced,
)
from fastad.library.operands import broadcast_values, held_constant
from fastad.library.scipy_special.called_back import apply, call
from fastad.primitives.pointwise import Term


def _gamma_ratio(found: Any, above: list[Any], below: list[Any]) -> Any:
    """Give SciPy's value of a quotient of gamma functions its derivatives.

    The logarithms of large ones cancel, so their sum would not serve for the value.
    """
    total = reals(0)
    for power, x in [*((1, x) for x in above), *((-1, x) for x in below)]:
        expect(
            (x > 0) | (x != np.floor(x)) | np.isnan(x), "gamma functions must keep off their poles"
        )
        total = total + power * traced(special.gammaln, x)
    return found * np.exp(np.where(np.isfinite(total), total - held_constant(total), 0))


def _values(name: str, *operands: Any) -> Any:
    values = broadcast_values(*(held_constant(x).value for x in operands))
    return Tracer(call(name, *map(Term, values)).value)


def _binomial(n: Any, k: Any) -> Any:
    return _gamma_ratio(_values("binom", n, k), [n + 1], [k + 1, n - k + 1])


def _relative(function: Any, x: Any, power: Any) -> Any:
    """Return `function(power * x) / power`, for expm1 or log1p, with its limit at power 0."""
    z = power * x
    if function is np.expm1:
        weights = [1 / math.factorial(k + 1) for k in range(12)]
    else:
        weights = [(-1) ** k / (k + 1) for k in range(12)]
    found = np.where(abs(z) < 0.02, x * np.polyval(weights[::-1], z), function(z) / power)
    return np.where((power == 0) & np.isinf(x), x, found)


def relative_growth(x: Any, power: Any) -> Any:
    return _relative(np.expm1, x, power)


def relative_log(x: Any, power: Any) -> Any:
    return _relative(np.log1p, x, power)


def _huber(delta: Any, r: Any) -> Any:
    inside = np.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, inside)


def _pseudo_huber(delta: Any, r: Any) -> Any:
    return np.where(delta < 0, np.inf, r * r / (1 + np.hypot(1, sparse_product(r, 1 / delta))))


def _kl_div(x: Any, y: Any) -> Any:
    return traced(special.rel_entr, x, y) - x + y


def _voigt(x: Any, sigma: Any, gamma: Any) -> Any:
    expect(sigma > 0, "voigt_profile needs a positive sigma")
    width = sigma * math.sqrt(2)
    return apply("wofz", (x + 1j * gamma) / width).real / (width * math.sqrt(math.pi))


def _rgamma(x: Any) -> Any:
    # The reflected form is smooth through the poles.
    whole = np.rint(x)
    sine = np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2))
    reflected = sparse_product(traced(special.gamma, 1 - x), sine) / np.pi
    return np.where(x < 0.5, reflected, 1 / traced(special.gamma, x))


FORMULAS = {
    "beta": lambda a, b: _gamma_ratio(_values("beta", a, b), [a, b], [a + b]),
    "binom": _binomial,
    "poch": lambda z, m: _gamma_ratio(_values("poch", z, m), [z + m], [z]),
    "rgamma": _rgamma,
    "loggamma": lambda x: np.where(x >= 0, traced(special.gammaln, x), np.nan),
    "boxcox": lambda x, power: relative_growth(np.log(x), power),
    "boxcox1p": lambda x, power: relative_growth(np.log1p(x), power),
    "inv_boxcox": lambda y, power: np.exp(relative_log(y, power)),
    "inv_boxcox1p": lambda y, power: np.expm1(relative_log(y, power)),
    "huber": _huber,
    "pseudo_huber": _pseudo_huber,
    "kl_div": _kl_div,
    "voigt_profile": _voigt,
    "log1p": lambda x: np.log1p(x),
    "expm1": lambda x: np.expm1(x),
    "exp2": lambda x: np.exp2(x),
    "cbrt": lambda x: np.cbrt(x),
    "cosm1": lambda x: -2 * np.sin(x / 2) ** 2,
}


def _register(original: Any, formula: Any) -> None:
    @differentiates(original)
    def replacement(*operands: Any) -> Any:
        require(len(operands) == original.nin)
        return scalar_if_0d(formula(*map(reals, operands)))


for _name, _formula in FORMULAS.items():
    _register(getattr(special, _name), _formula)


@differentiates(special.factorial)
def factorial(n: Any) -> Any:
    return scalar_if_0d(np.where(reals(n) < 0, 0, traced(special.gamma, reals(n) + 1)))


@differentiates(special.comb)
def comb(N: Any, k: Any) -> Any:
    is_possible = (reals(k) <= reals(N)) & (reals(k) >= 0)
    safe = [np.where(is_possible, reals(x), 0) for x in (N, k)]
    return scalar_if_0d(np.where(is_possible, _binomial(*safe), 0))
