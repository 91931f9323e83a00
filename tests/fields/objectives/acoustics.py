"""An objective from acoustics."""

import numpy as np

RHO0, C0, ETA, GAMMA, PRANDTL, P0 = 1.204, 343.2, 1.82e-5, 1.4, 0.71, 101325.0


class ImpedanceTubeFit:
    """Johnson-Champoux-Allard inversion of a foam measured with several air gaps."""

    def __init__(self, freq, thickness, gaps):
        self.w = 2 * np.pi * freq
        self.d = thickness
        self.gaps = gaps
        self.measured = {}

    def equivalent_fluid(self, x):
        sigma, phi, tort = 1e3 * x[0], x[1], x[2]
        lv, lt = 1e-4 * x[3:]
        w = self.w
        gv = np.sqrt(1 + 4j * tort**2 * ETA * RHO0 * w / (sigma * lv * phi) ** 2)
        rho = tort * RHO0 / phi * (1 + sigma * phi * gv / (1j * w * RHO0 * tort))
        b = RHO0 * w * PRANDTL * lt**2 / ETA
        bulk = GAMMA * P0 / phi / (GAMMA - (GAMMA - 1) / (1 - 8j / b * np.sqrt(1 + 1j * b / 16)))
        return np.sqrt(rho * bulk), w * np.sqrt(rho / bulk)

    def absorption(self, x, gap):
        zc, k = self.equivalent_fluid(x)
        t = np.tan(k * self.d)
        if gap == 0:
            zs = -1j * zc / t
        else:
            zb = -1j * RHO0 * C0 / np.tan(self.w / C0 * gap)
            zs = zc * (zb + 1j * zc * t) / (zc + 1j * zb * t)
        return 1 - abs((zs - RHO0 * C0) / (zs + RHO0 * C0)) ** 2

    def cost(self, x):
        return sum(
            np.linalg.norm(self.absorption(x, gap) - alpha) ** 2
            for gap, alpha in self.measured.items()
        )


rs = np.random.RandomState(3)
tube = ImpedanceTubeFit(np.geomspace(200, 4000, 70), 0.04, gaps=(0, 0.02, 0.05))
foam = np.array([14.0, 0.96, 1.25, 0.8, 1.9])
for g in tube.gaps:
    tube.measured[g] = tube.absorption(foam, g) + 0.01 * rs.randn(70)

CASE = (tube.cost, np.array([10.0, 0.92, 1.5, 1.0, 2.5]))
