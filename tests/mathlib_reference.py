"""Exact values of mathlib's functions, and arguments that stress them."""

import mpmath as mp
import numpy as np

from fastad_kernels import mathlib

BINARY = ("arctan2", "hypot", "logaddexp", "power")

_EXACT = {
    "arccos": mp.acos,
    "arccosh": mp.acosh,
    "arcsin": mp.asin,
    "arcsinh": mp.asinh,
    "arctan": mp.atan,
    "arctan2": mp.atan2,
    "arctanh": mp.atanh,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "logaddexp": lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b))),
    "sech_squared": lambda x: mp.sech(x) ** 2,
}
NAMES = sorted(mathlib.__all__)


def numpy_version(name):
    return (lambda x: 1 / np.cosh(x) ** 2) if name == "sech_squared" else getattr(np, name)


def arguments(name, dtype, count, seed=0):
    """`count` or so points with finite results, drawn equally from each hard region."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    size = count // 4
    lowest, highest = info.minexp - info.nmant, info.maxexp - 0.001
    overflow, underflow = highest * np.log(2), lowest * np.log(2)

    def uniform(low, high):
        return random.uniform(low, high, size)

    def binades(low, high):
        return 2.0 ** uniform(low, high)

    def signed(values):
        return values * random.choice([-1, 1], size)

    def anywhere():
        return binades(lowest, highest)

    def near_zero():
        return signed(binades(-info.nmant, -1))

    match name:
        case "exp" | "expm1":
            regions = [uniform(-2, 2), uniform(-40, 40), near_zero(), uniform(underflow, overflow)]
        case "exp2":
            regions = [uniform(-2, 2), uniform(-40, 40), near_zero(), uniform(lowest, highest)]
        case "sinh" | "cosh" | "tanh" | "sech_squared":
            end = overflow + np.log(2) if name in ("sinh", "cosh") else -underflow / 2 + 1
            regions = [uniform(-1, 1), uniform(-20, 20), near_zero(), uniform(-end, end)]
        case "log" | "log2" | "log10":
            regions = [uniform(0.5, 2), binades(-8, 8), 1 + near_zero(), anywhere()]
        case "log1p":
            regions = [uniform(-0.99, 2), near_zero(), abs(near_zero()) - 1, anywhere()]
        case "sin" | "cos" | "tan":
            multiples = np.rint(binades(0, 45)) * (np.pi / 2)
            regions = [uniform(-7, 7), signed(binades(-10, 45)), multiples, signed(anywhere())]
        case "arcsin" | "arccos" | "arctanh":
            near_one = signed(1 - abs(near_zero()))
            regions = [uniform(-0.999, 0.999), uniform(0.4, 0.6), near_zero(), near_one]
        case "arccosh":
            regions = [uniform(1, 1.2), binades(0, 60), 1 + abs(near_zero()), binades(0, highest)]
        case "arctan" | "arcsinh" | "cbrt":
            regions = [uniform(-1, 1), uniform(-4, 4), binades(-30, 60), signed(anywhere())]
        case "arctan2" | "hypot":
            shared = binades(lowest + 2, highest - 1)
            regions = [
                (uniform(-1, 1), uniform(-1, 1)),
                (signed(binades(-20, 20)), signed(binades(-20, 20))),
                (signed(shared * uniform(0.3, 1.4)), signed(shared)),
                [signed(binades(lowest, highest - 1)) for _ in range(2)],
            ]
        case "logaddexp":
            regions = [(uniform(-end, end), uniform(-end, end)) for end in (1, 100)]
            regions.append((uniform(-40, 0), near_zero()))
            regions.append((np.zeros(size), uniform(underflow, 0)))
        case "power":
            # A base near one with a huge exponent magnifies the logarithm's error most.
            bases = [base.astype(dtype).astype(float) for base in (uniform(0.5, 2), anywhere())]
            regions = [(base, uniform(lowest, highest) / np.log2(base)) for base in bases]
            regions.append((uniform(0, 10), uniform(-5, 5)))
            regions.append((-uniform(0.1, 10), np.rint(uniform(-30, 30))))
    return list(np.atleast_2d(np.concatenate(regions, axis=-1)).astype(dtype))


def errors_in_ulps(name, operands, results):
    """Each result's distance from the exact value, in units of the floats' spacing there."""
    exact_function = _EXACT.get(name) or getattr(mp, name)
    info = np.finfo(results.dtype)
    errors = []
    with mp.workprec(100):
        for result, *point in zip(*(array.tolist() for array in (results, *operands)), strict=True):
            exact = exact_function(*map(mp.mpf, point))
            size = max(abs(exact), mp.mpf(float(info.tiny)))
            if name == "logaddexp":
                # Its two terms can cancel, so measure against the larger of them.
                size = max(size, abs(max(point)), exact - max(point))
            spacing = mp.ldexp(1, mp.frexp(size)[1] - 1 - info.nmant)
            errors.append(float(abs(result - exact) / spacing))
    return np.array(errors)
