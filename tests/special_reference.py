"""The special functions and their slopes by mpmath, and seeded arguments over their domains."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import scipy.special

import fastad

PRECISION = 256
TINY, HUGE = np.finfo(float).tiny, np.finfo(float).max


def between(low, high):
    return lambda rng, n: rng.uniform(low, high, n)


def decades(low, high, sign=1, start=0):
    return lambda rng, n: start + sign * 10 ** rng.uniform(low, high, n)


def both_signs(region):
    return lambda rng, n: region(rng, n) * rng.choice([-1, 1], n)


def together(*regions):
    return lambda rng, n: [region(rng, n) for region in regions]


@dataclass
class Case:
    """`slopes` has a formula for each operand, or None to take differences of `exact`."""

    function: Callable
    exact: Callable
    slopes: dict[str, Callable | None]
    regions: list[Callable]

    def arguments(self, count, seed=0):
        rng, each = np.random.default_rng(seed), -(-count // len(self.regions))
        return list(np.hstack([np.atleast_2d(region(rng, each)) for region in self.regions]))

    def traced(self, *operands):
        """The value and each slope, by fastad."""
        results = [self.function(*operands)]
        for k, name in enumerate(self.slopes):
            if not name.startswith("_"):
                along = lambda x, k=k: self.function(*operands[:k], x, *operands[k + 1 :])
                results.append(fastad.jvp(along, (operands[k],), (np.ones_like(operands[k]),))[1])
        return results

    def references(self):
        """What `traced` should give, by column. An operand named `_n` is not differentiated."""
        slopes = {
            name: formula or difference(self.exact, k)
            for k, (name, formula) in enumerate(self.slopes.items())
            if not name.startswith("_")
        }
        return {"value": self.exact, **slopes}


def difference(function, position):
    def slope(*point):
        step = abs(point[position]) * mp.mpf(2) ** -50

        def at(offset):
            return function(*(x + offset * (k == position) for k, x in enumerate(point)))

        return mp.fsub(at(step), at(-step), exact=True) / (2 * step)

    return slope


def _size_beside_zero(exact, x):
    step = min(abs(x), 1) / 10
    try:
        before, after = exact(x - step), exact(x + step)
        return min(abs(before), abs(after)) if before * after < 0 else 0
    except (TypeError, ValueError):  # The step left the domain.
        return 0


def errors(exact, operands, *candidates):
    """Each candidate's relative errors. Results beyond the normal floats only have to be so too.

    Beside a zero of a function of one operand, errors are relative to its size a little way off.
    """
    found = np.zeros((len(candidates), len(operands[0])))
    with mp.workprec(PRECISION):
        for k, point in enumerate(zip(*operands, strict=True)):
            point = [mp.mpf(x) for x in point]
            wanted = exact(*point)
            gaps = [abs(mp.mpf(values[k]) - wanted) for values in candidates]
            size = max(abs(wanted), TINY * 2**52)
            if len(point) == 1 and max(gaps) > 1e-15 * size:
                size = max(size, _size_beside_zero(exact, *point))
            for row, (values, gap) in enumerate(zip(candidates, gaps, strict=True)):
                overflows = size > HUGE and values[k] == mp.sign(wanted) * math.inf
                found[row, k] = 0 if overflows else gap / size
    return np.where(np.isnan(found), np.inf, found)


def _erfcx(x):
    return mp.exp(x * x) * mp.erfc(x)


def _dawsn(x):
    return mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x)


def _ndtri(p):
    if p >= 1:
        raise ValueError("not a probability")
    if p > 0.5:
        return -_ndtri(1 - p)
    return mp.findroot(
        lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(2 * p)), solver="newton"
    )


def _spence(x):
    # mpmath's series is slow near one, so that end is reflected.
    if x < 0.5:
        return mp.pi**2 / 6 - mp.log(x) * mp.log1p(-x) - _spence(mp.fsub(1, x, exact=True))
    if x > 1.5:
        return -_spence(1 / x) - mp.log(x) ** 2 / 2
    rest = mp.fsub(1, x, exact=True)
    return rest * mp.hyp3f2(1, 1, 1, 2, 2, rest)


def _gammaln(x):
    return mp.loggamma(x).real


def _zeta(s, q):
    # mpmath's tolerance is absolute, so it needs as many more bits as the result is small.
    with mp.workprec(80 + int(max(0, s * mp.log(abs(q), 2)))):
        return mp.zeta(s, q)


def _polygamma(n, x):
    return (-1) ** (n + 1) * mp.factorial(n) * _zeta(n + 1, x)


def _tails(small, is_lower):
    """Both tails from the smaller. The other is exact, so that differences keep its digits."""
    rest = mp.fsub(1, small, exact=True) if small > mp.mpf(2) ** -1200 else mp.mpf(1)
    return (small, rest) if is_lower else (rest, small)


@functools.lru_cache(maxsize=4096)
def gamma_tails(a, x):
    if x < a + 1:
        weight = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))
        return _tails(weight * mp.hyp1f1(1, a + 1, x, maxterms=10**6), True)
    if x > 2 * a + 300:
        weight = mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))
        return _tails(weight * mp.hyp2f0(1, 1 - a, -1 / x), False)
    with mp.extraprec(int(1.5 * (x - a - a * mp.log(x / a)))):
        weight = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))
        return _tails(1 - weight * mp.hyp1f1(1, a + 1, x, maxterms=10**6), False)


def _gamma_density(a, x):
    return mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


def _beta_density(a, b, x):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)


@functools.lru_cache(maxsize=4096)
def beta_tails(a, b, x):
    """By the plain continued fraction, since mpmath's own series fails for large shapes."""
    if x * (a + b + 2) > a + 1:
        return beta_tails(b, a, 1 - x)[::-1]
    fraction, upper, lower, k = mp.mpf(1), mp.mpf(1), mp.mpf(0), 0
    while k < 2 or abs(upper * lower - 1) > mp.mpf(2) ** -150:
        k += 1
        m = k // 2
        top = x * (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) / ((a + k - 1) * (a + k))
        upper, lower = 1 + top / upper, 1 / (1 + top * lower)
        fraction *= upper * lower
    return _tails(_beta_density(a, b, x) * x * (1 - x) / a / fraction, True)


def _about_gamma_mean(rng, n):
    a = 10 ** rng.uniform(1, 6, n)
    return [a, a * np.exp(rng.normal(size=n) * rng.choice([1, 8], n) / np.sqrt(a))]


def _about_beta_mean(rng, n):
    a, b = 10 ** rng.uniform(0, 6, (2, n))
    spread = rng.normal(size=n) * rng.choice([1, 4], n) * np.sqrt(1 / a + 1 / b)
    return [a, b, scipy.special.expit(np.log(a / b) + spread)]


def _whole(low, high):
    return lambda rng, n: rng.integers(low, high, n).astype(float)


def _unary(name, exact, slope, *regions):
    return name, Case(getattr(scipy.special, name), exact, {"x": slope}, list(regions))


def _bell(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


_SMALL, _NEAR_ONE = decades(-300, 0), decades(-15, -0.1, -1, 1)
_REAL = between(-4, 4), between(-38, 38), both_signs(_SMALL), both_signs(decades(0, 12))
_POSITIVE = between(0, 4), between(0, 50), _SMALL, decades(0, 3), decades(0, 12)
_WIDE = *_REAL, between(-712, 712)
_GAMMA = between(0, 8), between(-30, 0), between(-170, 171), both_signs(_SMALL), decades(0, 300)
_UNIT = between(0, 1), _SMALL, _NEAR_ONE
_i, _j, _y = (functools.cache(f) for f in (mp.besseli, mp.besselj, mp.bessely))


@functools.cache
def _k(order, x):
    # mpmath is slow until its asymptotic series is good enough, and there little cancels.
    with mp.workprec(70 if x < 200 else PRECISION):
        return mp.besselk(order, x)


def _sigmoid(x):
    return 1 / (1 + mp.exp(-x))


CASES = dict(
    [
        _unary("expit", _sigmoid, lambda x: _sigmoid(x) * _sigmoid(-x), *_WIDE),
        _unary("log_expit", lambda x: -mp.log1p(mp.exp(-x)), lambda x: _sigmoid(-x), *_WIDE),
        _unary("logit", lambda p: mp.log(p / (1 - p)), lambda p: 1 / (p * (1 - p)), *_UNIT),
        _unary("entr", lambda x: -x * mp.log(x), lambda x: -1 - mp.log(x), *_POSITIVE),
        _unary("erf", mp.erf, _bell, *_REAL),
        _unary("erfc", mp.erfc, lambda x: -_bell(x), *_REAL),
        _unary("erfcx", _erfcx, lambda x: 2 * x * _erfcx(x) - _bell(0), *_REAL),
        _unary("erfinv", mp.erfinv, lambda y: 1 / _bell(mp.erfinv(y)), *map(both_signs, _UNIT)),
        _unary("ndtr", mp.ncdf, mp.npdf, *_REAL),
        _unary(
            "log_ndtr",
            lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
            lambda x: mp.npdf(x) / mp.ncdf(x),
            *_REAL,
        ),
        _unary("ndtri", _ndtri, lambda p: 1 / mp.npdf(_ndtri(p)), *_UNIT),
        _unary("gamma", mp.gamma, lambda x: mp.gamma(x) * mp.digamma(x), *_GAMMA[:4]),
        _unary("gammaln", _gammaln, mp.digamma, *_GAMMA),
        _unary("digamma", mp.digamma, lambda x: mp.psi(1, x), *_GAMMA),
        _unary("dawsn", _dawsn, lambda x: 1 - 2 * x * _dawsn(x), between(-8, 8), *_REAL),
        _unary("expi", mp.ei, lambda x: mp.exp(x) / x, *_WIDE),
        _unary("exp1", mp.e1, lambda x: -mp.exp(-x) / x, *_POSITIVE),
        _unary("spence", _spence, lambda x: mp.log(x) / (1 - x), *_POSITIVE, _NEAR_ONE),
        _unary("i0", lambda x: _i(0, x), lambda x: _i(1, x), *_WIDE),
        _unary("i1", lambda x: _i(1, x), lambda x: (_i(0, x) + _i(2, x)) / 2, *_WIDE),
        _unary(
            "i0e",
            lambda x: _i(0, x) / mp.exp(abs(x)),
            lambda x: (_i(1, x) - mp.sign(x) * _i(0, x)) / mp.exp(abs(x)),
            *_WIDE,
        ),
        _unary(
            "i1e",
            lambda x: _i(1, x) / mp.exp(abs(x)),
            lambda x: ((_i(0, x) + _i(2, x)) / 2 - mp.sign(x) * _i(1, x)) / mp.exp(abs(x)),
            *_WIDE,
        ),
        _unary("k0", lambda x: _k(0, x), lambda x: -_k(1, x), *_POSITIVE),
        _unary("k1", lambda x: _k(1, x), lambda x: -_k(0, x) - _k(1, x) / x, *_POSITIVE),
        _unary(
            "k0e",
            lambda x: _k(0, x) * mp.exp(x),
            lambda x: (_k(0, x) - _k(1, x)) * mp.exp(x),
            *_POSITIVE,
        ),
        _unary(
            "k1e",
            lambda x: _k(1, x) * mp.exp(x),
            lambda x: (_k(1, x) - _k(0, x) - _k(1, x) / x) * mp.exp(x),
            *_POSITIVE,
        ),
        _unary("j0", lambda x: _j(0, x), lambda x: -_j(1, x), *_REAL),
        _unary("j1", lambda x: _j(1, x), lambda x: (_j(0, x) - _j(2, x)) / 2, *_REAL),
        _unary("y0", lambda x: _y(0, x), lambda x: -_y(1, x), *_POSITIVE),
        _unary("y1", lambda x: _y(1, x), lambda x: _y(0, x) - _y(1, x) / x, *_POSITIVE),
    ]
)
_SHAPES = decades(-8, 1), between(0, 30), decades(0, 4)
_GAMMA_PLANE = [
    together(decades(-8, 1), decades(-6, 2)),
    together(between(0, 3), between(0, 3)),
    together(between(0, 30), between(0, 50)),
    together(decades(-1, 3), decades(-30, 3)),
    _about_gamma_mean,
]
_BETA_SPACE = [
    together(between(0, 3), between(0, 3), between(0, 1)),
    together(between(0, 50), between(0, 50), between(0, 1)),
    together(decades(-8, 3), decades(-8, 3), between(0, 1)),
    together(decades(-3, 3), decades(-3, 6), decades(-20, 0)),
    together(decades(-3, 6), decades(-3, 3), _NEAR_ONE),
    _about_beta_mean,
]
CASES |= {
    "fresnel, S": Case(
        lambda x: scipy.special.fresnel(x)[0],
        mp.fresnels,
        {"x": lambda x: mp.sinpi(x * x / 2)},
        list(_REAL),
    ),
    "fresnel, C": Case(
        lambda x: scipy.special.fresnel(x)[1],
        mp.fresnelc,
        {"x": lambda x: mp.cospi(x * x / 2)},
        list(_REAL),
    ),
    "xlogy": Case(
        scipy.special.xlogy,
        lambda x, y: x * mp.log(y),
        {"x": None, "y": None},
        [together(between(-9, 9), region) for region in (*_POSITIVE, _NEAR_ONE)],
    ),
    "xlog1py": Case(
        scipy.special.xlog1py,
        lambda x, y: x * mp.log1p(y),
        {"x": None, "y": None},
        [together(between(-9, 9), region) for region in (*_POSITIVE, between(-1, 0))],
    ),
    "rel_entr": Case(
        scipy.special.rel_entr,
        lambda x, y: x * mp.log(x / y),
        {"x": None, "y": None},
        [together(region, region) for region in (*_POSITIVE, _NEAR_ONE)],
    ),
    "polygamma": Case(
        scipy.special.polygamma,
        _polygamma,
        {"_n": None, "x": lambda n, x: _polygamma(n + 1, x)},
        [together(_whole(1, 9), x) for x in (between(0, 30), between(-9, 0), decades(-9, 9))],
    ),
    "zeta": Case(
        scipy.special.zeta,
        _zeta,
        {"_s": None, "q": lambda s, q: -s * _zeta(s + 1, q)},
        [together(s, q) for s in (decades(-6, 1, 1, 1), between(1, 60)) for q in _SHAPES],
    ),
    "betaln": Case(
        scipy.special.betaln,
        lambda a, b: _gammaln(a) + _gammaln(b) - _gammaln(a + b),
        {"a": None, "b": None},
        [together(x, x) for x in (between(1, 30), decades(-12, -0.1), decades(0, 15))]
        + [together(decades(-12, -2), decades(0, 15))],
    ),
    "gammainc": Case(
        scipy.special.gammainc,
        lambda a, x: gamma_tails(a, x)[0],
        {"a": None, "x": _gamma_density},
        _GAMMA_PLANE,
    ),
    "gammaincc": Case(
        scipy.special.gammaincc,
        lambda a, x: gamma_tails(a, x)[1],
        {"a": None, "x": lambda a, x: -_gamma_density(a, x)},
        _GAMMA_PLANE,
    ),
    "betainc": Case(
        scipy.special.betainc,
        lambda a, b, x: beta_tails(a, b, x)[0],
        {"a": None, "b": None, "x": _beta_density},
        _BETA_SPACE,
    ),
    "betaincc": Case(
        scipy.special.betaincc,
        lambda a, b, x: beta_tails(a, b, x)[1],
        {"a": None, "b": None, "x": lambda a, b, x: -_beta_density(a, b, x)},
        _BETA_SPACE,
    ),
}
