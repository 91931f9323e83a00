"""An objective from battery modelling."""

import logging

import numpy as np
from scipy.interpolate import PchipInterpolator

log = logging.getLogger("ecm_fit")
ocv = PchipInterpolator(
    [0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9, 1.0], [3.0, 3.33, 3.49, 3.60, 3.72, 3.90, 4.08, 4.19]
)


def simulate(p: dict, t: np.ndarray, amps: np.ndarray, temp_k: np.ndarray) -> np.ndarray:
    """Two-RC Thevenin cell with one-state hysteresis. Discharge current is positive."""
    r, tau = np.exp(p["log_r"]), np.exp(p["log_tau"])
    soc, hyst, v_rc = p["soc0"], 0.0, np.zeros(2)
    volts = []
    for dt, i, temp in zip(np.diff(t, prepend=t[0]), amps, temp_k, strict=False):
        arrhenius = np.exp(p["ea_kj"] * 1e3 / 8.314 * (1 / temp - 1 / 298.15))
        dsoc = i * dt / (3600 * p["capacity_ah"])
        soc = min(max(soc - dsoc, 0.0), 1.0)
        a = np.exp(-dt / tau)
        v_rc = a * v_rc + (1 - a) * r[1:] * arrhenius * i
        b = np.exp(-abs(60 * dsoc))
        hyst = b * hyst - (1 - b) * np.sign(i)
        volts.append(float(ocv(soc)) + p["hyst_v"] * hyst - v_rc.sum() - r[0] * arrhenius * i)
    return np.array(volts)


def rmse_mv(p: dict, test: dict) -> float:
    error = simulate(p, test["t"], test["amps"], test["temp_k"]) - test["volts"]
    rmse = 1e3 * np.sqrt(np.mean(error**2))
    log.debug("RMSE %.3f mV, worst %.1f mV", rmse, 1e3 * np.abs(error).max())
    return float(rmse)


rng = np.random.default_rng(21700)
amps = np.tile(np.repeat([0.0, 8.0, 0.0, -4.0, 5.0], [6, 12, 14, 6, 12]), 4)
hppc = {"t": 5.0 * np.arange(amps.size), "amps": amps, "temp_k": np.linspace(288, 303, amps.size)}
cell = {
    "log_r": np.log([0.021, 0.009, 0.014]),
    "log_tau": np.log([12.0, 150.0]),
    "soc0": 0.86,
    "capacity_ah": 4.7,
    "ea_kj": 28.0,
    "hyst_v": 0.008,
}
hppc["volts"] = simulate(cell, **hppc) + rng.normal(0, 1e-3, amps.size)
guess = {
    "log_r": np.log([0.025, 0.01, 0.01]),
    "log_tau": np.log([20.0, 100.0]),
    "soc0": 0.83,
    "capacity_ah": 5.0,
    "ea_kj": 22.0,
    "hyst_v": 0.005,
}

CASE = (rmse_mv, guess, hppc)
