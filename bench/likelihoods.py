"""The timed functions that call `scipy.stats`, `scipy.special` and `scipy.linalg`.

JAX runs this same text with those names bound to its own modules. The functions are kept apart
from the other objectives, so that those are timed without importing `scipy.stats`.
"""

import numpy as np
from scipy import linalg, special, stats


def censored_regression(p, X, y):
    mean, sigma = X @ p[:-1], np.exp(p[-1])
    observed = stats.norm.logpdf(y, loc=mean, scale=sigma)
    censored = stats.norm.logcdf(0.0, loc=mean, scale=sigma)
    return -np.sum(np.where(y > 0, observed, censored))


def negative_binomial(p, X, y):
    mean, size = np.exp(X @ p[:-1]), np.exp(p[-1])
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    return -np.sum(
        ways + size * np.log(size / (size + mean)) + special.xlogy(y, mean / (size + mean))
    )


def gaussian_process(p, X, y):
    scaled = X * np.exp(-p[2:])
    distances = np.sum((scaled[:, None, :] - scaled[None, :, :]) ** 2, axis=2)
    covariance = np.exp(p[0] - 0.5 * distances) + np.exp(p[1]) * np.eye(len(y))
    factor = linalg.cholesky(covariance, lower=True)
    return 0.5 * y @ linalg.cho_solve((factor, True), y) + np.sum(np.log(np.diag(factor)))
