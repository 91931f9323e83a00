"""An objective from oceanography."""

import numpy as np

# Damped slab model of wind-driven mixed-layer currents, fitted to a mooring at 47 N.
RHO_W, RHO_AIR = 1025.0, 1.22
F_COR = 2 * 7.2921e-5 * np.sin(np.deg2rad(47.0))
DT = 3600.0


def wind_stress(wind):
    """Bulk stress (N/m2) from the complex 10 m wind u + iv."""
    speed = np.abs(wind)
    cd = np.where(speed < 11.0, 1.2e-3, (0.49 + 0.065 * speed) * 1e-3)
    return RHO_AIR * cd * speed * wind


def slab(tau, depth, damping_days, f_eff):
    omega = 1.0 / (damping_days * 86400.0) + 1j * f_eff
    decay = np.exp(-omega * DT)
    z = np.zeros(len(tau), dtype=complex)
    for n in range(1, len(tau)):
        forcing = 0.5 * (tau[n] + tau[n - 1]) / (RHO_W * depth)
        z[n] = z[n - 1] * decay + forcing * (1 - decay) / omega
    return z


def misfit(p, wind, u_obs, v_obs):
    depth, damping = np.exp(p[:2])
    z = slab(wind_stress(wind), depth, damping, F_COR * (1 + 0.01 * p[2]))
    z += p[3] + 1j * p[4]  # geostrophic background
    err2 = (z.real - u_obs) ** 2 + (z.imag - v_obs) ** 2
    return np.nanmean(err2) / 0.02**2 + ((depth - 35.0) / 15.0) ** 2


rng = np.random.default_rng(47)
hours = np.arange(192)
wind = 5 + 12 * np.exp(-(((hours - 50) / 10) ** 2)) * np.exp(-0.2j * hours)
wind += rng.normal(size=192) + 1j * rng.normal(size=192)
current = slab(wind_stress(wind), 42.0, 3.5, 1.02 * F_COR) + 0.04 - 0.02j
u_obs = current.real + rng.normal(0, 0.02, 192)
v_obs = current.imag + rng.normal(0, 0.02, 192)
u_obs[110:119] = v_obs[110:119] = np.nan  # ADCP dropout

CASE = (misfit, np.array([np.log(30.0), np.log(5.0), 0.5, 0.0, 0.0]), wind, u_obs, v_obs)
