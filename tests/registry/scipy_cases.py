"""SciPy's special functions that are not ufuncs, its distributions and its solvers."""

import numpy as np
from scipy import stats

from fastad.library.scipy_stats.univariate import FAMILIES
from registry.cases import add, cases

SPECIAL = {
    "logsumexp softmax log_softmax": lambda f, x: f(x, axis=1),
    "polygamma zeta": lambda f, p: f(2, p),
    "multigammaln": lambda f, p: f(p + 2, 3),
    "softplus": lambda f, x: f(x),
}
ROOTS = {
    "brentq brenth bisect ridder": lambda f, s: f(lambda e: e**3 + e - s, 0, 1, xtol=1e-15),
    "newton": lambda f, s: f(lambda e: e**3 + e - s, 0.5, tol=1e-14),
    "fsolve": lambda f, q: f(lambda e: e**3 + e - q, np.ones(4), xtol=1e-12),
    "root": lambda f, q: f(lambda e: e**3 + e - q, np.ones(4), tol=1e-12).x,
}
# Fixed or tiny steps keep the solver's own error out of the finite differences.
INTEGRALS = {
    "quad": lambda f, s, t: f(lambda e: np.sin(s * e), 0, t)[0],
    "odeint": lambda f, s, t: f(lambda e, _: -s * e, [t], [0, 0.1], rtol=1e-13, atol=1e-13),
    "solve_ivp": lambda f, s, t: f(lambda _, e: -s * e, (0, 0.1), [t], "DOP853", [0.1]).y,
}
cases("scipy.special", SPECIAL)
cases("scipy.optimize", ROOTS | {"rosen rosen_der": lambda f, q: f(q)})
cases("scipy.integrate", INTEGRALS)


def simplex(q):
    return q / q.sum()


# A distribution's method is registered unbound, on whichever of SciPy's classes defines it. So its
# case is found by the function, and has no use for `f`.
def _family_call(dist, name):
    if isinstance(dist, stats.rv_continuous):
        shapes = range(dist.numargs)
        return lambda f, p, q, s, t: getattr(dist, name)(
            p, *[1 + k + q for k in shapes], loc=s / 8, scale=1 + t
        )
    # A Bernoulli variable has nothing above 1, so no logarithm of that tail.
    counts, span = (
        (5,) * (dist.numargs - 1),
        3 if dist is not stats.bernoulli else 1 + ("sf" not in name),
    )
    return lambda f, i, q: getattr(dist, name)(i % span, *counts, q)


def _frozen_call(name, is_discrete):
    if is_discrete:
        return lambda f, i, q: getattr(stats.poisson(q), name)(i)
    return lambda f, p, s, t: getattr(stats.norm(s, t), name)(p)


def _multivariate(name):
    normal, dirichlet = stats.multivariate_normal, stats.dirichlet
    return {
        type(normal): lambda f, a, b: getattr(normal, name)(b[:2], b[2], a @ a.T),
        type(normal()): lambda f, a, b: getattr(normal(b[2], a @ a.T), name)(b[:2]),
        type(dirichlet): lambda f, q, r: getattr(dirichlet, name)(simplex(q), r),
        type(dirichlet([1])): lambda f, q, r: getattr(dirichlet(r), name)(simplex(q)),
    }


def _add_distributions():
    unbound = {}
    for family_name, family in FAMILIES.items():
        dist = getattr(stats, family_name)
        frozen = stats.poisson(1) if family.is_discrete else stats.norm()
        for name in family.methods:
            add(getattr(dist, name), _family_call(dist, name))
            unbound.setdefault(getattr(type(dist), name), _family_call(dist, name))
            unbound.setdefault(getattr(type(frozen), name), _frozen_call(name, family.is_discrete))
    for name in ("pdf", "logpdf"):
        for kind, call in _multivariate(name).items():
            unbound[getattr(kind, name)] = call
            for dist in (stats.multivariate_normal, stats.dirichlet):
                if kind is type(dist):
                    add(getattr(dist, name), call)
    calls = _multivariate("logpdf")
    unbound[type(stats.multivariate_normal).__call__] = calls[type(stats.multivariate_normal())]
    unbound[type(stats.dirichlet).__call__] = calls[type(stats.dirichlet([1]))]
    unbound[type(stats.gamma).__call__] = lambda f, p, s: stats.gamma(s).logpdf(p)
    unbound[type(stats.gamma).freeze] = lambda f, p, s: stats.gamma.freeze(s).logpdf(p)
    for function, call in unbound.items():
        add(function, call)


_add_distributions()
