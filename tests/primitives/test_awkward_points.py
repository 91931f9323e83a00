"""The documented derivatives at kinks, ties, zeros and extreme arguments."""

import contextlib
import functools
import math

import mpmath
import numpy as np
import pytest

import fastad

INF, NAN = np.inf, np.nan

# Each rule: a function of two scalars, a point, and both partial derivatives there.
RULES = {
    "untaken sqrt": (lambda x, y: np.where(x > 0, np.sqrt(x), 2 * y), (-1, 1), (0, 2)),
    "untaken log": (lambda x, y: np.where(x > 0, y * np.log(x), y), (0, 1), (0, 1)),
    "untaken NaN": (lambda x, y: np.where(np.isnan(x), y, x * y), (NAN, 1), (0, 1)),
    "taken NaN": (lambda x, y: np.where(y > 0, x * y, 0.0), (NAN, 1), (1, NAN)),
    "unselected": (lambda x, y: np.select([x > 0, y > 0], [y / x, y]), (0, 1), (0, 1)),
    "replaced NaN": (lambda x, y: np.nan_to_num(x / y), (0, 0), (0, 0)),
    "replaced inf": (lambda x, y: np.nan_to_num(x / y, posinf=1.0), (1, 0), (0, 0)),
    "maximum tie": (np.maximum, (2, 2), (1, 0)),
    "minimum tie": (np.minimum, (2, 2), (1, 0)),
    "fmax tie": (np.fmax, (2, 2), (1, 0)),
    "fmin tie": (np.fmin, (2, 2), (1, 0)),
    "fmax NaN": (np.fmax, (NAN, 2), (0, 1)),
    "fmin NaN": (np.fmin, (2, NAN), (1, 0)),
    "max tie": (max, (2, 2), (1, 0)),
    "min tie": (min, (2, 2), (1, 0)),
    "max tie in an array": (lambda x, y: max(np.array([0.0, x, y])), (2, 2), (1, 0)),
    "min tie in an array": (lambda x, y: min(np.array([9.0, x, y])), (2, 2), (1, 0)),
    "clip at its lower bound": (lambda x, y: np.clip(x, y, 5), (2, 2), (1, 0)),
    "clip at its upper bound": (lambda x, y: np.clip(x, 0, y), (2, 2), (1, 0)),
    "clip past its bound": (lambda x, y: np.clip(x, 0, y), (3, 2), (0, 1)),
    "abs": (lambda x, y: np.abs(x) + abs(y) + math.fabs(x), (0.0, -0.0), (0, 0)),
    "hypot": (np.hypot, (0, 0), (0, 0)),
    "math.hypot": (math.hypot, (0, 0), (0, 0)),
    "math.dist": (lambda x, y: math.dist([x, y], [1, 2]), (1, 2), (0, 0)),
    "zero base": (np.power, (0, 2), (0, 0)),
    "zero base, first power": (np.power, (0, 1), (1, 0)),
    "zero exponent": (np.power, (2, 0), (0, math.log(2))),
    "zero base and exponent": (lambda x, y: x ** fastad.stop_gradient(y), (0, 0), (0, 0)),
    "negative base": (lambda x, y: x**3.0 * y, (-2, 1), (12, -8)),
    "float_power": (np.float_power, (0, 2), (0, 0)),
    "zero times infinity": (lambda x, y: np.sqrt(x) ** 2 + y, (0, 1), (0, 1)),
    "rounding": (lambda x, y: np.floor(x) + np.ceil(y) + np.rint(x) + np.trunc(y), (1, 2), (0, 0)),
    "decimals": (lambda x, y: np.round(x, 1) + round(y, 1) + round(x), (1, 2), (0, 0)),
    "steps": (lambda x, y: np.sign(x) + (x >= y) + x // 1, (0, 0), (0, 0)),
    "heaviside": (np.heaviside, (0, 0.5), (0, 1)),
    "modf": (lambda x, y: np.modf(x)[0] + np.modf(y)[0], (2, -2), (1, 1)),
    "logaddexp tie": (np.logaddexp, (1000, 1000), (0.5, 0.5)),
    "logaddexp2 tie": (np.logaddexp2, (2000, 2000), (0.5, 0.5)),
    "logaddexp of -inf": (np.logaddexp, (-INF, 2), (0, 1)),
    "huge hypot": (np.hypot, (3e200, 4e200), (0.6, 0.8)),
    "tiny hypot": (np.hypot, (3e-200, 4e-200), (0.6, 0.8)),
    "huge arctan2": (np.arctan2, (3e200, 4e200), (1.6e-201, -1.2e-201)),
    "tiny arctan2": (np.arctan2, (3e-200, 4e-200), (1.6e199, -1.2e199)),
    "huge quotient": (np.divide, (1e200, 1e200), (1e-200, -1e-200)),
}

# Points where the textbook formula overflows or cancels, with the function in mpmath.
EXTREMES = {
    "tanh": (mpmath.tanh, [-20, 1e-9, 20, 300]),
    "expm1": (mpmath.expm1, [-50, 1e-20]),
    "log1p": (mpmath.log1p, [1e-20, -1 + 2**-40, 1e100]),
    "arcsin": (mpmath.asin, [1 - 2**-40, -1 + 2**-40]),
    "arccos": (mpmath.acos, [1 - 2**-40, -1 + 2**-40]),
    "arctanh": (mpmath.atanh, [1 - 2**-40, -1 + 2**-40]),
    "arcsinh": (mpmath.asinh, [1e100, -1e100, 1e-9]),
    "arccosh": (mpmath.acosh, [1e100, 1 + 2**-40]),
    "arctan": (mpmath.atan, [1e50, 1e-9]),
    "cbrt": (mpmath.cbrt, [1e-100, 1e100]),
    "reciprocal": (lambda x: 1 / x, [1e-100, 1e100]),
    "sinc": (mpmath.sincpi, [0, 1e-9, 1e-4, 0.1, 0.318, 0.319, 2.25]),
}

modes = pytest.mark.parametrize("compiled", [False, True], ids=["interpreted", "compiled"])


def run(function, argument, compiled):
    with contextlib.nullcontext() if compiled else fastad.disable_jit():
        return fastad.jit(function)(argument)


def both_modes(f, x, y):
    forward = [fastad.jvp(f, (x, y), along)[1] for along in [(1.0, 0.0), (0.0, 1.0)]]
    return forward, list(fastad.grad(f, argnums=(0, 1))(x, y))


@functools.cache
def rule_results(compiled):
    points = np.array([point for _, point, _ in RULES.values()], float)
    functions = {name: rule[0] for name, rule in RULES.items()}

    def everything(points):
        pairs = zip(functions.items(), points, strict=True)
        return {name: both_modes(f, *point) for (name, f), point in pairs}

    return run(everything, points, compiled)


@modes
@pytest.mark.parametrize("name", RULES)
def test_rule_holds_in_both_modes(name, compiled):
    for partials in rule_results(compiled)[name]:
        np.testing.assert_allclose(partials, RULES[name][2], rtol=1e-14, atol=0)


@functools.cache
def extreme_results(compiled):
    def everything(points):
        slopes = {name: fastad.grad(getattr(np, name)) for name in points}
        return {
            name: (fastad.vmap(slopes[name])(x), fastad.vmap(fastad.grad(slopes[name]))(x))
            for name, x in points.items()
        }

    return run(everything, {k: np.array(xs, float) for k, (_, xs) in EXTREMES.items()}, compiled)


@modes
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", EXTREMES)
def test_derivative_keeps_its_digits_at_extreme_arguments(name, order, compiled):
    reference, points = EXTREMES[name]
    with mpmath.workdps(600):
        expected = [float(mpmath.diff(reference, mpmath.mpf(x), order)) for x in points]
    np.testing.assert_allclose(extreme_results(compiled)[name][order - 1], expected, rtol=1e-13)


@modes
def test_untaken_branch_contributes_nothing_at_third_order(compiled):
    f = lambda x: np.where(x > 0, np.sqrt(x) * np.log(x), x**4)
    third = fastad.vmap(fastad.grad(fastad.grad(fastad.grad(f))))
    np.testing.assert_allclose(run(third, np.array([-2.0, 0.0]), compiled), [-48, 0], rtol=1e-14)
