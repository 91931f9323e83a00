"""An objective from control."""

from dataclasses import dataclass

import numpy as np
from scipy import (
    integrate,
    signal,
    special,
)


@dataclass(frozen=True)
class PID:
    kp: float
    ki: float
    kd: float
    tau: float = 0.05

    def polynomials(self):
        num = np.polyadd(np.polymul([self.kp, self.ki], [self.tau, 1]), [self.kd, 0, 0])
        return num, np.array([self.tau, 1, 0])


def loop_cost(gains):
    c_num, c_den = PID(*gains).polynomials()
    plant_den = np.poly([-1, -2, -5])
    num = 10 * c_num
    den = np.polyadd(np.polymul(c_den, plant_den), num)
    t, y = signal.step(signal.TransferFunction(num, den), T=np.linspace(0, 8, 81))
    itse = integrate.trapezoid(t * (1 - y) ** 2, t)
    w = np.logspace(-1, 2, 40)
    T = np.polyval(num, 1j * w) / np.polyval(den, 1j * w)
    peak = special.logsumexp(20 * np.abs(1 - T)) / 20
    return itse + 0.1 * peak


CASE = (loop_cost, np.array([2.0, 1.2, 0.5]))
