"""An objective from plasma physics."""

import numpy as np
from scipy import constants as const
from scipy.ndimage import gaussian_filter1d
from scipy.special import wofz

# Collective Thomson scattering, ion-acoustic feature: helium jet, 532 nm probe at 90 degrees.
LAM0, ANGLE, Z_ION, M_ION = 532e-9, np.pi / 2, 2, 4.0026 * const.atomic_mass
N_E = 4e24  # m^-3, from interferometry
history = []


def zprime(xi):
    return -2 * (1 + xi * 1j * np.sqrt(np.pi) * wofz(xi))


def spectrum(x, shift_nm):
    Te, Ti = 10 ** x[0], 10 ** x[1]  # eV
    flow, drift = x[2] * 1e3, x[3] * 1e5  # m/s
    k = 4 * np.pi / LAM0 * np.sin(ANGLE / 2)
    w = 2 * np.pi * const.c * (1 / (LAM0 + shift_nm * 1e-9) - 1 / LAM0) - k * flow
    ve, vi = np.sqrt(2 * const.e * Te / const.m_e), np.sqrt(2 * const.e * Ti / M_ION)
    xe, xi = (w / k - drift) / ve, w / (k * vi)
    alpha2 = N_E * const.e / (const.epsilon_0 * Te * k**2)
    chi_e = -0.5 * alpha2 * zprime(xe)
    chi_i = -0.5 * alpha2 * Z_ION * Te / Ti * zprime(xi)
    eps = 1 + chi_e + chi_i
    S = np.abs(1 - chi_e / eps) ** 2 * np.exp(-(xe**2)) / ve
    S += Z_ION * np.abs(chi_e / eps) ** 2 * np.exp(-(xi**2)) / vi
    S = gaussian_filter1d(S, 3.0, mode="nearest")  # instrument function
    return 100 * x[4] * S / np.trapezoid(S, shift_nm) + x[5]


def cash(x, shift_nm, photons, verbose=False):
    keep = np.abs(shift_nm) > 0.02  # stray-light notch
    model = spectrum(x, shift_nm)[keep]
    stat = 2 * np.sum(model - photons[keep] * np.log(model))
    history.append(stat)
    if verbose and len(history) % 25 == 0:
        print(f"{len(history):5d}  C={stat:.2f}  Te={10 ** x[0]:.1f}  Ti={10 ** x[1]:.1f}")
    return stat


shift_nm = np.linspace(-0.35, 0.35, 256)
shot = np.array([np.log10(60), np.log10(35), 8.0, 2.0, 0.9, 12.0])
photons = np.random.default_rng(532).poisson(spectrum(shot, shift_nm))

CASE = (cash, np.array([1.7, 1.6, 5.0, 0.5, 0.8, 10.0]), shift_nm, photons)
