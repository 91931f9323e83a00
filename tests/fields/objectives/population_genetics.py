"""An objective from population genetics."""

import numpy as np
from scipy import stats

# Wright-Fisher HMM for selection and dominance from evolve-and-resequence read counts.
TWO_N = 60
STATES = np.arange(TWO_N + 1)
FREQ = STATES / TWO_N
SEQ_ERROR = 0.005


def after_selection(p, s, h, mu=1e-4):
    q = 1 - p
    w_bar = p * p * (1 + s) + 2 * p * q * (1 + h * s) + q * q
    p = (p * p * (1 + s) + p * q * (1 + h * s)) / w_bar
    return p * (1 - mu) + (1 - p) * mu


def neg_loglik(params, replicates, interval):
    s, h, log_a, log_b = params
    if s <= -1:
        return np.inf
    T = stats.binom.pmf(STATES[None, :], TWO_N, after_selection(FREQ, s, h)[:, None])
    T = np.linalg.matrix_power(T, interval)
    founder = stats.betabinom.pmf(STATES, TWO_N, np.exp(log_a), np.exp(log_b))
    p_read = FREQ * (1 - SEQ_ERROR) + (1 - FREQ) * SEQ_ERROR
    ll = 0.0
    for series in replicates:
        fwd = founder.copy()
        for alt, depth in series:
            fwd *= stats.binom.pmf(alt, depth, p_read)
            scale = fwd.sum()
            ll += np.log(scale)
            fwd = (fwd / scale) @ T
    return -ll


rng = np.random.default_rng(1931)
replicates = []
for _ in range(6):
    p, series = rng.beta(4, 12), []
    for gen in range(26):
        if gen % 5 == 0:
            depth = int(rng.poisson(50))
            series.append((int(rng.binomial(depth, p)), depth))
        p = rng.binomial(TWO_N, after_selection(p, 0.15, 0.6)) / TWO_N
    replicates.append(series)

CASE = (neg_loglik, np.array([0.05, 0.5, 1.0, 2.0]), replicates, 5)
