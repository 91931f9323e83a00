"""An objective from spectroscopy."""

import types

import numpy as np
from scipy import (
    ndimage,
    optimize,
    special,
)

rng = np.random.default_rng(20)
shift = np.linspace(100, 200, 120)
counts = (
    40 * special.voigt_profile(shift - 130, 2, 1.5)
    + 25 * special.voigt_profile(shift - 162, 3, 1)
    + 0.5
    + rng.normal(0, 0.05, 120)
)


def raman_residual(params):
    cfg = types.SimpleNamespace(**params)
    columns = []
    for centre, (sigma, gamma) in zip(cfg.centres, cfg.widths, strict=False):
        z = (shift - centre + 1j * gamma) / (sigma * np.sqrt(2))
        columns.append(np.real(special.wofz(z)) / (sigma * np.sqrt(2 * np.pi)))
    A = ndimage.gaussian_filter1d(
        np.array(columns), cfg.instrument / np.diff(shift).mean(), axis=1, mode="nearest"
    )
    A = np.vstack([A, np.vander(np.linspace(0, 1, shift.size), 2).T * [[1], [1]]]).T
    amplitudes, rnorm = optimize.nnls(A, counts)
    return rnorm**2 + 1e-4 * amplitudes[:2].sum()


CASE = (
    raman_residual,
    {
        "centres": np.array([130.5, 161.0]),
        "widths": np.array([[1.8, 1.3], [2.6, 1.2]]),
        "instrument": 0.9,
    },
)
