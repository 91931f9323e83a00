"""Does paying more for care keep people from the doctor? A maximum-likelihood fit with SciPy.

The data are 20,190 yearly counts of visits from the RAND Corporation's Health Insurance
Experiment, in the public-domain extract that ships with statsmodels. That extract comes from
Cameron and Trivedi, Microeconometrics: Methods and Applications (Cambridge, 2005).

The model is a zero-inflated Poisson regression: some people would not go whatever happened, and
the rest go at a rate of their own. Both parts depend on the insurance plan and on health.
"""

import importlib.util
import time
import types

import numpy as np
import scipy.optimize
from statsmodels.datasets import randhie

import fastad

COVARIATES = {
    "lncoins": "log coinsurance rate",
    "idp": "individual deductible",
    "lpi": "log incentive payment",
    "fmde": "log spending cap",
    "physlm": "physical limitation",
    "disea": "chronic diseases",
    "hlthg": "good health",
    "hlthf": "fair health",
    "hlthp": "poor health",
}


def loss(params, X, visits):
    """The negative log-likelihood, less a constant. It is plain NumPy."""
    columns = X.shape[1]
    log_rate, log_odds = X @ params[:columns], X @ params[columns:]
    poisson = visits * log_rate - np.exp(log_rate)
    either = np.where(visits == 0, np.logaddexp(log_odds, poisson), poisson)
    return np.sum(np.logaddexp(0.0, log_odds) - either)


def load():
    table = randhie.load_pandas().data
    X = np.column_stack([np.ones(len(table)), table[list(COVARIATES)]])
    return np.ascontiguousarray(X), table["mdvis"].to_numpy(float)


def with_jax(X, visits):
    """Return JAX's value and gradient of the same text, with the data already in its arrays."""
    import jax

    jax.config.update("jax_enable_x64", True)
    in_jax = types.FunctionType(loss.__code__, {"np": jax.numpy})
    compiled = jax.jit(jax.value_and_grad(in_jax))
    data = jax.numpy.asarray(X), jax.numpy.asarray(visits)
    return lambda params, *_: tuple(map(np.asarray, compiled(params, *data)))


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def fit(objective, X, visits, has_gradient):
    """Return SciPy's result, the seconds of a first call, and the seconds of the fit after it."""
    start = np.zeros(2 * X.shape[1])
    _, first_call = timed(objective, start, X, visits)
    # A wild trial step can overflow. The line search backs away from it unharmed.
    with np.errstate(over="ignore", invalid="ignore"):
        result, seconds = timed(
            scipy.optimize.minimize,
            objective,
            start,
            args=(X, visits),
            jac=has_gradient,
            method="BFGS",
            options={"gtol": 1e-2},
        )
    return result, first_call, seconds


def print_estimates(params, errors):
    print(f"{'':24}{'log rate of visits':>22}{'log odds of never going':>28}")
    rows = zip(params.reshape(2, -1).T, errors.reshape(2, -1).T, strict=True)
    for name, row in zip(["intercept", *COVARIATES.values()], rows, strict=True):
        rate, odds = (f"{value:.4f} ({error:.4f})" for value, error in zip(*row, strict=True))
        print(f"{name:24}{rate:>22}{odds:>28}")
    print("Standard errors, in brackets, come from fastad.hessian and assume independent rows.")


def print_costs(fits):
    print(f"{'gradient by':20}{'first call':>12}{'fit':>12}{'evaluations':>13}{'final loss':>16}")
    for name, (result, first_call, seconds) in fits.items():
        times = f"{first_call * 1e3:9,.0f} ms{seconds * 1e3:9,.1f} ms"
        note = "" if result.success else f"  {result.message}"
        print(f"{name:20}{times}{result.nfev:13,}{result.fun:16.6f}{note}")
    print("The first call includes any compiling, and is not part of the fit's time.")


def main():
    X, visits = load()
    print(f"Zero-inflated Poisson regression on {len(visits):,} yearly counts of doctor visits")
    print("Data: RAND Health Insurance Experiment, by way of Cameron and Trivedi (2005)\n")

    fits = {
        "fastad": fit(fastad.value_and_grad(loss), X, visits, has_gradient=True),
        "finite differences": fit(loss, X, visits, has_gradient=False),
    }
    if importlib.util.find_spec("jax"):
        fits["JAX"] = fit(with_jax(X, visits), X, visits, has_gradient=True)

    params = fits["fastad"][0].x
    covariance = np.linalg.inv(fastad.hessian(loss)(params, X, visits))
    print_estimates(params, np.sqrt(np.diag(covariance)))
    print()
    print_costs(fits)


if __name__ == "__main__":
    main()
