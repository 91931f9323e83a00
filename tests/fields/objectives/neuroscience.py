"""An objective from neuroscience."""

import numpy as np
import numpy.linalg as la
from scipy import (
    linalg,
    signal,
    stats,
)

rng = np.random.default_rng(15)
onsets = np.zeros(80)
onsets[[5, 22, 41, 58]] = 1
bold = np.convolve(onsets, stats.gamma.pdf(np.arange(20), 6))[:80] * 5 + rng.normal(0, 0.1, 80)


class HRFModel:
    def __init__(self, tr=1.0):
        self.tr = tr
        self.peak = self.undershoot = self.ratio = self.rho = None
        self.highpass = signal.butter(2, 0.01, "highpass", fs=1 / tr)

    def set_params(self, values):
        self.peak, self.undershoot, self.ratio, self.rho = values
        return self

    def kernel(self):
        t = np.arange(0, 24, self.tr)
        h = stats.gamma(self.peak).pdf(t) - self.ratio * stats.gamma(self.undershoot).pdf(t)
        return h / h.max()

    def loss(self, values):
        model = self.set_params(values)
        regressor = signal.fftconvolve(onsets, model.kernel())[: len(bold)]
        X = np.c_[
            signal.filtfilt(*self.highpass, regressor),
            np.polynomial.legendre.legvander(np.linspace(-1, 1, len(bold)), 2),
        ]
        W = la.inv(la.cholesky(linalg.toeplitz(model.rho ** np.arange(len(bold)))))
        _, rss, *_ = la.lstsq(W @ X, W @ bold, rcond=None)
        return len(bold) / 2 * np.log(rss.item()) - np.log(np.diag(W)).sum()


CASE = (HRFModel().loss, np.array([5.5, 15.0, 0.15, 0.2]))
