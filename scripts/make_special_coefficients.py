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
    """P(x) is near `target` on `interval`. It is in x, folded at any `pivot`, less `centre`."""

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
        return (x if self.pivot is None else 1 - 2 * self.pivot / (x + self.pivot)) - self.centre

    def argument(self, t):
        t += self.centre
        return t if self.pivot is None else self.pivot * (1 + t) / (1 - t)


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


def dawson(x):
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def scaled_ei(x):
    return x * mp.exp(-x) * mp.ei(x)


def fresnel_envelope(x):
    """g + i f, for the auxiliary functions f and g."""
    rest = mp.mpc(0.5 - mp.fresnelc(x), 0.5 - mp.fresnels(x))
    return rest * mp.expjpi(-x * x / 2)


def bessel_fits(n: int) -> Iterator[Fit]:
    """Near zero, order one has a factor x, and the second kinds have singular terms."""
    factor = "x " * n

    def near(name, identity, function, end, size=None):
        return Fit(name, identity, of_root(lambda x: function(x) / x**n), (0, end**2), size=size)

    def k_rest(x):
        return mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x

    def y_rest(x):
        return mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)

    def envelope(x):
        phase = mp.expj(-x) * mp.expjpi(mp.mpf(2 * n + 1) / 4)
        return mp.mpc(mp.besselj(n, x), mp.bessely(n, x)) * phase * mp.sqrt(mp.pi * x / 2)

    for name, end in ((f"I{n}", 20), (f"SHORT_I{n}", 1)):
        yield near(name, f"i{n}(x) = {factor}P(x^2)", lambda x: mp.besseli(n, x), end, size=0.1)
    yield Fit(
        f"I{n}_TAIL",
        f"i{n}e(x) = P(1 / x) / sqrt(x)",
        lambda u: mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u),
        (0, 1 / 20),
    )
    yield near(f"K{n}", f"k{n}(x) = {factor}P(x^2) + singular terms", k_rest, 1)
    yield Fit(
        f"K{n}_TAIL",
        f"k{n}e(x) = P(x) / sqrt(x)",
        lambda x: mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x),
        (1, mp.inf),
        pivot=2,
        centre=0.375,
    )
    yield near(f"J{n}", f"j{n}(x) = {factor}P(x^2)", lambda x: mp.besselj(n, x), 3, size=0.1)
    yield near(f"Y{n}", f"y{n}(x) = {factor}P(x^2) + singular terms", y_rest, 3, size=0.1)
    waves = {"interval": (3, mp.inf), "pivot": 3, "centre": 0.5, "size": 1}
    yield Fit(f"P{n}", f"Hankel's P of order {n}", lambda x: envelope(x).real, **waves)
    yield Fit(f"Q{n}", f"x times Hankel's Q of order {n}", lambda x: x * envelope(x).imag, **waves)


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
EXPI_ROOT = mp.findroot(mp.ei, 0.37)
ROOTS = {"DIGAMMA_ROOT": DIGAMMA_ROOT, "EXPI_ROOT": EXPI_ROOT}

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
    Fit("DAWSON", "dawsn(x) = x P(x^2)", of_root(lambda x: dawson(x) / x), (0, 4), centre=2),
    Fit("DAWSON_NEAR", "dawsn(x) = P(x) / x", lambda x: x * dawson(x), (2, 4), centre=3),
    Fit("DAWSON_FAR", "dawsn(x) = P(x) / x", lambda x: x * dawson(x), (4, 7), centre=5.5),
    Fit(
        "DAWSON_TAIL",
        "dawsn(x) = P(1 / x^2) / x",
        of_inverse_root(lambda x: x * dawson(x)),
        (0, 1 / 49),
    ),
    Fit("EXP1", "exp1(x) = P(x) - log(x)", lambda x: mp.e1(x) + mp.log(x), (0, 1), size=0.2),
    Fit(
        "EXP1_TAIL",
        "exp1(x) = P(x) exp(-x) / x",
        lambda x: scaled_ei(-x),
        (1, mp.inf),
        pivot=4,
        centre=0.25,
    ),
    Fit(
        "EXPI",
        "expi(x) = log(x / root) + (x - root) P(x)",
        lambda x: (mp.ei(x) - mp.log(x / EXPI_ROOT)) / (x - EXPI_ROOT),
        (0, 8),
    ),
    Fit("EXPI_FAR", "expi(x) = P(x) exp(x) / x", scaled_ei, (8, 44), pivot=19),
    Fit("EXPI_TAIL", "expi(x) = P(1 / x) exp(x) / x", lambda u: scaled_ei(1 / u), (0, 1 / 44)),
    Fit(
        "FRESNEL_SINE",
        "S(x) = x^3 P(x^4)",
        of_root(of_root(lambda x: mp.fresnels(x) / x**3)),
        (0, 1.5**4),
    ),
    Fit(
        "FRESNEL_COSINE",
        "C(x) = x P(x^4)",
        of_root(of_root(lambda x: mp.fresnelc(x) / x)),
        (0, 1.5**4),
    ),
    Fit(
        "FRESNEL_F",
        "Fresnel's f(x) = P(x) / x",
        lambda x: x * fresnel_envelope(x).imag,
        (1.5, mp.inf),
        pivot=1.5,
        centre=0.5,
    ),
    Fit(
        "FRESNEL_G",
        "Fresnel's g(x) = P(x) / x^3",
        lambda x: x**3 * fresnel_envelope(x).real,
        (1.5, mp.inf),
        pivot=1.5,
        centre=0.5,
        size=1,
    ),
    *bessel_fits(0),
    *bessel_fits(1),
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
        options = {"pivot": fit.pivot, "centre": fit.centre}
        yield from (f"    {name}={value}," for name, value in options.items() if value)
        yield ")"
    yield "\n# Roots of functions, each as a rounded value and the rest."
    for name, root in ROOTS.items():
        yield f"{name} = {float(root)!r}, {float(root - float(root))!r}"
    yield "\n# The Bernoulli numbers B(2), B(4), and so on."
    yield "BERNOULLI = ("
    yield from numbers((mp.bernoulli(2 * k) for k in range(1, 13)), 4)
    yield ")"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
