"""An objective from psychometrics."""

import numpy as np
from scipy import (
    special,
    stats,
)

rng = np.random.default_rng(8)
answers = np.ma.masked_less(rng.integers(0, 4, (30, 4)) - 5 * (rng.random((30, 4)) < 0.08), 0)


class GradedResponse:
    n_cat = 4

    def __init__(self, responses, n_quad=11):
        self.y = responses.filled(0)
        self.missing = responses.mask
        self.nodes, w = np.polynomial.hermite_e.hermegauss(n_quad)
        self.logw = np.log(w / w.sum())

    def unpack(self, v):
        J = self.y.shape[1]
        a, raw = np.split(v, [J])
        raw = raw.reshape(J, -1)
        b = np.cumsum(np.column_stack([raw[:, 0], np.log1p(np.exp(raw[:, 1:]))]), axis=1)
        return np.exp(a), b

    def deviance(self, v):
        a, b = self.unpack(v)
        cum = special.ndtr(a[:, None, None] * (self.nodes - b[..., np.newaxis]))
        cum = np.pad(cum, ((0, 0), (1, 1), (0, 0)), constant_values=((0, 0), (1, 0), (0, 0)))
        logp = np.log(np.clip(-np.diff(cum, axis=1), 1e-300, None))
        picked = logp[np.arange(len(a)), self.y]
        picked[self.missing] = 0
        marginal = special.logsumexp(picked.sum(axis=1) + self.logw, axis=1)
        return -2 * marginal.sum() - 2 * stats.lognorm.logpdf(a, s=0.5).sum()


CASE = (
    GradedResponse(answers).deviance,
    np.r_[rng.normal(-0.5, 0.1, 4), np.tile([-1.0, 0.2, 0.3], 4)],
)
