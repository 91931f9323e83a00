"""Do falls in a price raise its volatility more than rises do? A maximum-likelihood fit.

The model is GJR-GARCH(1, 1), and the returns are simulated from it. Each day's variance follows
from the day before, so the likelihood is a plain loop with a branch, compiled with its derivatives.
"""

import math

import numpy as np
import scipy.optimize

import fastad

TRUTH = {"floor": 0.05, "shock": 0.04, "leverage": 0.10, "persistence": 0.85}


def next_variance(parameters, variance, change):
    floor, shock, leverage, persistence = parameters
    if change < 0:
        shock = shock + leverage
    return floor + shock * change**2 + persistence * variance


def negative_log_likelihood(parameters, returns):
    variance, total = 1.0, 0.0
    for change in returns:
        total += 0.5 * (math.log(2 * math.pi * variance) + change**2 / variance)
        variance = next_variance(parameters, variance, change)
    return total


def simulate(days):
    variance, returns = 1.0, []
    for draw in np.random.default_rng(0).normal(size=days):
        returns.append(math.sqrt(variance) * draw)
        variance = next_variance(TRUTH.values(), variance, returns[-1])
    return np.array(returns)


def main():
    returns = simulate(20_000)
    fit = scipy.optimize.minimize(
        fastad.value_and_grad(negative_log_likelihood),
        [0.2, 0.1, 0.1, 0.6],
        args=(returns,),
        jac=True,
        bounds=[(1e-6, 1)] * 4,
        tol=1e-13,
    )
    information = fastad.hessian(negative_log_likelihood)(fit.x, returns)
    errors = np.sqrt(np.diag(np.linalg.inv(information)))

    print(f"{'':12}{'true':>10}{'fitted':>10}{'std. error':>12}")
    for (name, true), fitted, error in zip(TRUTH.items(), fit.x, errors, strict=True):
        print(f"{name:12}{true:10.5f}{fitted:10.5f}{error:12.5f}")


if __name__ == "__main__":
    main()
