"""An objective from orbital mechanics."""

import numpy as np
from numpy.linalg import norm
from scipy.integrate import solve_ivp

MU, RE, J2, OMEGA_E = 398600.4418, 6378.137, 1.08262668e-3, 7.2921159e-5  # km, s
SIGMA = np.array([0.02, 2e-4, 2e-4])  # range km, right ascension rad, declination rad


def dynamics(t, y):
    r, v = y[:3], y[3:]
    rn = norm(r)
    zz = 5 * (r[2] / rn) ** 2
    a_j2 = 1.5 * J2 * MU * RE**2 / rn**5 * r * np.array([zz - 1, zz - 1, zz - 3])
    return np.concatenate((v, -MU * r / rn**3 + a_j2))


def station_eci(t, lat=np.radians(20.0), lon=np.radians(14.0)):  # noqa: B008
    lst = lon + OMEGA_E * t
    return RE * np.column_stack(
        [np.cos(lat) * np.cos(lst), np.cos(lat) * np.sin(lst), np.full_like(t, np.sin(lat))]
    )


def predict(x, epochs):
    sol = solve_ivp(
        dynamics, (0.0, epochs[-1]), x[:6], t_eval=epochs, method="DOP853", rtol=1e-12, atol=1e-12
    )
    if not sol.success:
        raise RuntimeError(f"propagation failed: {sol.message}")
    los = sol.y[:3].T - station_eci(epochs)
    rho = norm(los, axis=1)
    return np.c_[rho + x[6], np.arctan2(los[:, 1], los[:, 0]), np.arcsin(los[:, 2] / rho)]


def batch_cost(x, epochs, obs):
    """Weighted least squares for the epoch state and a range bias over one radar pass."""
    res = obs - predict(x, epochs)
    res[:, 1] = (res[:, 1] + np.pi) % (2 * np.pi) - np.pi
    res[:, 1] *= np.cos(obs[:, 2])
    return 0.5 * np.sum((res / SIGMA) ** 2) + 0.5 * (x[6] / 0.05) ** 2


truth = np.array([7250.0, 120.0, 300.0, -0.30, 4.60, 5.80, 0.03])
epochs = np.arange(60.0, 661.0, 25.0)
obs = predict(truth, epochs) + SIGMA * np.random.default_rng(7).normal(size=(epochs.size, 3))
x0 = truth + np.array([0.4, -0.3, 0.2, 5e-4, -8e-4, 3e-4, -0.03])

CASE = (batch_cost, x0, epochs, obs)
