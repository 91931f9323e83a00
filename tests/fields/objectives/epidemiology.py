"""An objective from epidemiology."""

import numpy as np
import pandas as pd
from scipy import (
    interpolate,
    special,
    stats,
)

rng = np.random.default_rng(3)
days = pd.date_range("2020-03-01", periods=35)
reported = pd.Series(rng.poisson(20 * np.exp(0.04 * np.arange(35))), index=days, name="cases")


def discretise(mean, sd, n):
    shape = (mean / sd) ** 2
    w = np.diff(stats.gamma.cdf(np.arange(n + 1), a=shape, scale=sd**2 / mean))
    return w / w.sum()


def renewal_nll(par, cases=reported):
    logR, (log_seed, gen_mean, weekend, log_k) = par[:4], par[4:]
    T = len(cases)
    Rt = np.exp(
        interpolate.CubicSpline(np.linspace(0, T - 1, 4), logR, bc_type="natural")(np.arange(T))
    )
    g = discretise(gen_mean, 2.0, 10)
    infections = [np.exp(log_seed)] * 10
    for t in range(T):
        infections.append(Rt[t] * np.dot(infections[-10:], g[::-1]))
    delay = discretise(4.0, 2.0, 8)
    expected = pd.Series(np.convolve(infections, delay)[10 : 10 + T], index=cases.index)
    expected[expected.index.dayofweek >= 5] *= special.expit(weekend)
    smooth = expected.rolling(3, min_periods=1).mean()
    k = np.exp(log_k)
    ll = stats.nbinom.logpmf(cases, k, k / (k + smooth))
    return -ll.sum() + 5 * np.sum(np.diff(logR) ** 2)


CASE = (renewal_nll, np.array([0.2, 0.25, 0.15, 0.2, 3.0, 5.0, 1.5, 2.5]))
