"""Write the special functions' polynomials. Run: python scripts/make_special_coefficients.py

Each is a Chebyshev interpolant, cut off where the rest is below rounding, and written in powers
of its variable. A long interval is first folded by t = (x - pivot) / (x + pivot), which sends the
negative axis, where most of these functions are singular, far away.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.prec = 200

OUTPUT = Path(__file__).parents[1] / "kernels/fastad_kernels/mathlib/special/coefficients.py"
NODES = 48
TOLERANCE = 2.0**-54


@dataclass
class Fit:
    """P(x) is near `target` on `interval`. It is written in x - `centre`, or folded at `pivot`."""

    name: str
    identity: str
    target: Callable
    interval: tuple
    pivot: float | None = None
    centre: float = 0.0
    # The size that errors are relative to, if not the target's own least size.
    size: float | None = None

    def variable(self, x):
        x = mp.mpf(x)
        if self.pivot is None:
            return x - self.centre
        return 1 - 2 * self.pivot / (x + self.pivot)

    def argument(self, t):
        return t + self.centre if self.pivot is None else self.pivot * (1 + t) / (1 - t)


def of_root(function):
    return lambda square: function(mp.sqrt(square))


def of_inverse_root(function):
    return lambda inverse_square: function(1 / mp.sqrt(inverse_square))


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w):
    y = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(y) / y


def erfcinv_ratio(s):
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) + s * s, 0.9 * s) / s


def stirling_rest(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
ROOTS = {"DIGAMMA_ROOT": DIGAMMA_ROOT}

FITS = [
    Fit(
        "GAMMALN",
        "gammaln(x) = (x - 1) (x - 2) P(x)",
        lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)),
        (1, 6),
        pivot=2.5,
    ),
    Fit(
        "STIRLING",
        "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        of_inverse_root(lambda x: x * stirling_rest(x)),
        (0, 1 / 36),
        size=6,
    ),
    Fit("GAMMA", "gamma(2 + x) = 1 + x P(x)", lambda x: (mp.gamma(2 + x) - 1) / x, (-0.5, 0.5)),
    Fit(
        "DIGAMMA",
        "digamma(x) = (x - root) P(x)",
        lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT),
        (1, 6),
        pivot=2.5,
    ),
    Fit(
        "DIGAMMA_TAIL",
        "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2",
        of_inverse_root(lambda x: x * x * (mp.digamma(x) - mp.log(x) + 0.5 / x)),
        (0, 1 / 36),
        size=36,
    ),
    Fit(
        "TRIGAMMA",
        "polygamma(1, x + 1) = P(x) / (x + 2)",
        lambda x: mp.psi(1, x + 1) * (x + 2),
        (0, mp.inf),
        pivot=2,
    ),
    Fit("ERF", "erf(x) = x P(x^2)", of_root(lambda x: mp.erf(x) / x), (0, 0.75**2)),
    Fit("ERFCX", "erfcx(x) = P(x) / (x + 4)", lambda x: erfcx(x) * (x + 4), (0, mp.inf), pivot=4),
    Fit("ERFINV", "erfinv(y) = y P(-log(1 - y^2))", erfinv_ratio, (0, 6.25), centre=3.125),
    Fit(
        "ERFINV_TAIL",
        "erfinv(y) = s P(s), where s^2 = -log(1 - y)",
        erfcinv_ratio,
        (2.6, 27.3),
        pivot=8,
    ),
]


def polynomial(fit: Fit) -> list[float]:
    low, high = map(fit.variable, fit.interval)
    middle, radius = (low + high) / 2, (high - low) / 2
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [fit.target(fit.argument(middle + radius * mp.cos(angle))) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    allowed, dropped = TOLERANCE * (fit.size or min(map(abs, values))), 0
    while (dropped := dropped + abs(series[-1])) < allowed:
        series.pop()
    if len(series) > NODES - 4:
        raise ArithmeticError(f"{fit.name} converges too slowly")

    def times_variable(powers: list) -> list:
        return [(a - middle * b) / radius for a, b in zip([0, *powers], powers, strict=False)]

    current = [1] + [0] * (len(series) - 1)
    previous, total = times_variable(current), [0] * len(series)
    for weight in series:
        total = [a + weight * b for a, b in zip(total, current, strict=True)]
        following = [2 * a - b for a, b in zip(times_variable(current), previous, strict=True)]
        previous, current = current, following
    return [float(coefficient) for coefficient in total]


def numbers(values, indent: int) -> Iterator[str]:
    return (f"{' ' * indent}{float(value)!r},".replace("e+", "e") for value in values)


def lines() -> Iterator[str]:
    yield '"""Written by scripts/make_special_coefficients.py."""'
    yield "\nfrom fastad_kernels.mathlib.special.tools import Polynomial"
    for fit in FITS:
        yield f"\n# {fit.identity}, on [{fit.interval[0]:.4g}, {float(fit.interval[1]):.4g}]"
        yield f"{fit.name} = Polynomial(\n    ("
        yield from numbers(polynomial(fit), 8)
        yield "    ),"
        if fit.pivot is not None or fit.centre:
            yield f"    pivot={fit.pivot}," if fit.pivot else f"    centre={fit.centre},"
        yield ")"
    yield "\n# The positive roots of functions, each as a rounded value and the rest."
    for name, root in ROOTS.items():
        yield f"{name} = {float(root)!r}, {float(root - float(root))!r}"
    yield "\n# The Bernoulli numbers B(2), B(4), and so on."
    yield "BERNOULLI = ("
    yield from numbers((mp.bernoulli(2 * k) for k in range(1, 13)), 4)
    yield ")"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
