"""Write mathlib's polynomials and split constants. Run: python scripts/make_coefficients.py

Each polynomial is the shortest weighted minimax fit that meets its tolerance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path

import mpmath as mp

mp.mp.prec = 256

OUTPUT = Path(__file__).parents[1] / "kernels/fastad_kernels/mathlib/coefficients.py"
PRECISIONS = {32: 24, 64: 53}  # Significant bits, by the width of the float.
GRID_POINTS = 240
TWO_OVER_PI_BITS = 1184
TWO_OVER_PI_WORDS = 41


@dataclass
class Fit:
    """P is near `target` on `interval`; `weight` turns its error into the result's."""

    name: str
    identity: str
    target: Callable
    weight: Callable
    interval: tuple
    tolerance: Callable[[int], float]  # The exponent of two, given the precision.


def odd_series(name, identity, function, end, tolerance) -> Fit:
    """A fit of function(x) = x + x^3 P(x^2) for |x| <= end."""
    target = lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z
    return Fit(name, identity, target, lambda z: z, (0, end**2), tolerance)


def log_ratio(s):
    return 2 * mp.atanh(s / 2)


HALF_LN2 = 1.001 * mp.ln2 / 2
QUARTER_PI = 1.02 * mp.pi / 4  # The quadrant of a large float32 is found only roughly.
LOG_END = 2.001 * (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)

FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        abs,
        (-HALF_LN2, HALF_LN2),
        lambda precision: -precision - 1.5,
    ),
    odd_series("LOG", "2 atanh(s/2) = s + s^3 P(s^2)", log_ratio, LOG_END, lambda p: -p - 2),
    Fit(
        "PRECISE_LOG",
        "2 atanh(s/2) = s + s^3/12 + s^5 P(s^2)",
        lambda z: (log_ratio(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 12) / z**2,
        lambda z: z**2,
        (0, LOG_END**2),
        lambda precision: -precision - (12 if precision > 24 else 9),
    ),
    odd_series("SIN", "sin(r) = r + r^3 P(r^2)", mp.sin, QUARTER_PI, lambda p: -p - 2),
    Fit(
        "COS",
        "cos(r) = 1 + r^2 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        (0, QUARTER_PI**2),
        lambda precision: -precision - 2,
    ),
    odd_series("ARCSIN", "asin(x) = x + x^3 P(x^2)", mp.asin, 0.5, lambda p: -p - 2),
    odd_series("ARCTAN", "atan(x) = x + x^3 P(x^2)", mp.atan, 0.5, lambda p: -p - 2),
    Fit(
        "CBRT",
        "cbrt(1 + f) = P(f), to a third of the precision",
        lambda f: mp.cbrt(1 + f),
        lambda f: 1,
        (mp.sqrt(0.5) - 1, mp.sqrt(2) - 1),
        lambda precision: -precision / 3 - 3,
    ),
]

# Name, value, parts, and how many low bits of the first part are zero, by the width of the float.
# Those zeros make its product with a whole number of that many bits exact.
CONSTANTS = [
    ("LN2", mp.ln2, 2, {32: 8, 64: 11}),
    ("LOG10_2", mp.log10(2), 2, {32: 8, 64: 11}),
    ("LOG2_E", 1 / mp.ln2, 2, {32: 0, 64: 0}),
    ("LOG10_E", 1 / mp.ln10, 2, {32: 0, 64: 0}),
    ("TWELFTH", mp.mpf(1) / 12, 2, {32: 0, 64: 0}),
    ("QUARTER_PI", mp.pi / 4, 2, {32: 2, 64: 2}),
    ("HALF_PI", mp.pi / 2, 3, {32: 0, 64: 0}),
]


def minimax(points: list, targets: list, weights: list, terms: int) -> tuple[list, mp.mpf]:
    """Remez's exchange on a grid: coefficients, constant first, and the largest weighted error."""
    nodes = [int((k + 0.5) * len(points) / (terms + 1)) for k in range(terms + 1)]
    for _ in range(30):
        rows = [
            [points[node] ** power for power in range(terms)] + [(-1) ** k / weights[node]]
            for k, node in enumerate(nodes)
        ]
        *coefficients, level = mp.lu_solve(rows, [targets[node] for node in nodes])
        errors = [
            weight * (target - mp.polyval(coefficients[::-1], point))
            for point, target, weight in zip(points, targets, weights, strict=True)
        ]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.01 * abs(level):
            return coefficients, max(sizes)
        peaks = [index for index, size in enumerate(sizes) if size > 0.999 * abs(level)]
        runs = groupby(peaks, key=[error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)
    raise ArithmeticError("the exchange did not converge")


def polynomial(fit: Fit, precision: int) -> list[float]:
    low, high = fit.interval
    angles = [mp.pi * (k + 0.5) / GRID_POINTS for k in range(GRID_POINTS)]
    points = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(point) for point in points]
    weights = [mp.mpf(fit.weight(point)) for point in points]
    tolerance = 2.0 ** fit.tolerance(precision)
    terms = next(n for n in count(2) if minimax(points, targets, weights, n)[1] < tolerance)

    # Round one coefficient at a time, and let the later ones absorb its rounding error.
    rounded = []
    for remaining in range(terms, 0, -1):
        coefficients, _ = minimax(points, targets, weights, remaining)
        rounded.append(float(mp.fadd(coefficients[0], 0, prec=precision)))
        targets = [(t - rounded[-1]) / point for t, point in zip(targets, points, strict=True)]
        weights = [weight * abs(point) for weight, point in zip(weights, points, strict=True)]
    return rounded


def split(value: mp.mpf, parts: int, precision: int, zeros: int) -> Iterator[float]:
    """Parts that sum to `value`. All are positive, so infinities and zeros keep their signs."""
    for index in range(parts):
        part = mp.fadd(value, 0, prec=precision - (zeros if index == 0 else 0), rounding="d")
        value -= part
        yield float(part)


def table(name: str, rows: dict[int, list[float]]) -> Iterator[str]:
    yield f"{name} = {{"
    for width, numbers in rows.items():
        yield f"    {width}: ("
        yield from (f"        {number!r},".replace("e+", "e") for number in numbers)
        yield "    ),"
    yield "}"


def lines() -> Iterator[str]:
    yield '"""Written by scripts/make_coefficients.py. Tables are keyed by the float\'s width."""'
    for fit in FITS:
        yield f"\n# {fit.identity}"
        yield from table(fit.name, {w: polynomial(fit, p) for w, p in PRECISIONS.items()})
    yield "\n# Constants as sums of positive parts, largest first."
    for name, value, parts, zeros in CONSTANTS:
        rows = {w: list(split(value, parts, p, zeros[w])) for w, p in PRECISIONS.items()}
        yield from table(name, rows)
    with mp.workprec(TWO_OVER_PI_BITS + 64):
        digits = int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_BITS))
    yield "\n# floor(2 / pi * 2^TWO_OVER_PI_BITS) in 32-bit words, least significant first."
    yield f"TWO_OVER_PI_BITS = {TWO_OVER_PI_BITS}"
    yield "TWO_OVER_PI_WORDS = ("
    yield from (f"    0x{digits >> 32 * k & 0xFFFFFFFF:08X}," for k in range(TWO_OVER_PI_WORDS))
    yield ")"


if __name__ == "__main__":
    OUTPUT.write_text("\n".join(lines()) + "\n")
