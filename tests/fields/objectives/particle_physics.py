"""An objective from particle physics."""

import numpy as np
from scipy import (
    stats,
)

rng = np.random.default_rng(3)

edges = np.linspace(100, 160, 13)
observed = rng.poisson(
    200 * np.exp(-(edges[1:] - 100) / 30) + 30 * stats.norm.pdf(edges[1:], 127, 3) * 5
)
mc_mass = rng.exponential(30, 300) + 100


def binned_nll(mu, mass, width, slope, nuisance):
    signal_shape = np.diff(stats.crystalball.cdf(edges, 1.5, 3, loc=mass, scale=width))
    weights = np.exp(-slope * (mc_mass - 100) / 100)
    background, _ = np.histogram(mc_mass, bins=edges, weights=weights)
    expected = 30 * mu * signal_shape + 4 * background * 1.1**nuisance
    return -stats.poisson.logpmf(observed, expected).sum() - stats.norm.logpdf(nuisance)


CASE = (lambda v: binned_nll(*v), np.array([1.0, 125.0, 3.0, 0.1, 0.2]))
