"""An objective from crystallography."""

import itertools

import numpy as np
from numpy.polynomial import chebyshev

# Whole-pattern refinement of rutile (P42/mnm) against constant-wavelength neutron data.
WAVELENGTH = 1.594
B_COH = {"Ti": -3.438, "O": 5.803}  # fm
HKL = np.array(
    [
        h
        for h in itertools.product(range(5), range(5), range(3))
        if any(h) and h[0] >= h[1] and (h[0] ** 2 + h[1] ** 2) / 21.1 + h[2] ** 2 / 8.76 < 0.95
    ]
)
MULT = np.array(
    [
        len(
            {
                (i * p, j * q, m * l)
                for p, q in ((h, k), (k, h))
                for i, j, m in itertools.product((1, -1), repeat=3)
            }
        )
        for h, k, l in HKL  # noqa: E741
    ]
)


def pattern(p, tth):
    a, c, u, b_ti, b_o, scale, zero, U, V, W, eta = p[:11]
    g_star = np.linalg.inv(np.diag([a**2, a**2, c**2]))
    stol = 0.5 * np.sqrt(np.einsum("ni,ij,nj->n", HKL, g_star, HKL))
    theta = np.arcsin(WAVELENGTH * stol)
    atoms = [
        ("Ti", b_ti, [[0, 0, 0], [0.5, 0.5, 0.5]]),
        ("O", b_o, [[u, u, 0], [-u, -u, 0], [0.5 + u, 0.5 - u, 0.5], [0.5 - u, 0.5 + u, 0.5]]),
    ]
    F = 0
    for element, b_iso, xyz in atoms:
        phase = np.exp(2j * np.pi * HKL @ np.array(xyz).T).sum(axis=1)
        F = F + B_COH[element] * np.exp(-b_iso * stol**2) * phase
    area = 0.01 * scale * MULT * (F * F.conj()).real / (np.sin(theta) * np.sin(2 * theta))
    fwhm = np.sqrt(np.polyval([U, V, W], np.tan(theta)))  # Caglioti
    z = (tth[:, None] - zero - np.degrees(2 * theta)) / fwhm
    gauss = 2 * np.sqrt(np.log(2) / np.pi) * np.exp(-4 * np.log(2) * z**2)
    lorentz = 2 / np.pi / (1 + 4 * z**2)
    background = chebyshev.chebval((tth - 62.5) / 42.5, p[11:])
    return (eta * lorentz + (1 - eta) * gauss) @ (area / fwhm) + background


def reduced_chi2(p, tth, counts):
    weights = 1 / np.maximum(counts, 1)
    return np.dot(weights, (counts - pattern(p, tth)) ** 2) / (len(counts) - len(p))


tth = np.arange(20, 105, 0.1)
true = np.array([4.5937, 2.9587, 0.3048, 0.42, 0.55, 6, 0.02, 0.18, -0.22, 0.2, 0.25, 150, -20, 8])
counts = np.random.default_rng(136).poisson(pattern(true, tth))
p0 = np.array([4.590, 2.961, 0.30, 0.5, 0.5, 5, 0.0, 0.2, -0.2, 0.22, 0.3, 140, 0, 0])

CASE = (reduced_chi2, p0, tth, counts)
