"""The timed functions that return a vector, for Jacobians. Every peer runs this same text."""

import numpy as np


def wave_residuals(p, t, y):
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t + p[3]) + p[4] + p[5] * t - y


def integral_equation(u, kernel, t):
    return u + kernel @ (u + t + 1) ** 3


def sensor_readings(field, weights):
    return np.tanh(weights @ np.sin(field))
