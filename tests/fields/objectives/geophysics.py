"""An objective from geophysics."""

import math

import numpy as np
from scipy import (
    integrate,
    interpolate,
)

depth_km = np.array([0, 2, 5, 10, 20.0])
picks = {"ALPS": (12.0, 3.4), "BERN": (25.0, 6.1), "CHUR": (40.0, 8.9)}


def travel_time_misfit(model):
    v0, gradient, source_depth, origin = model

    def ray(s, state):
        _, z, angle, _ = state
        v = v0 + gradient * z
        return [math.sin(angle), math.cos(angle), gradient * math.sin(angle) / v, 1 / v]

    def surface(s, state):
        return state[1]

    surface.terminal = True
    surface.direction = -1

    fan = []
    for takeoff in np.radians([130, 110, 95, 85, 75]):
        sol = integrate.solve_ivp(
            ray, [0, 500], [0, source_depth, takeoff, 0], events=surface, rtol=1e-10, atol=1e-10
        )
        fan.append(sol.y_events[0][0][[0, 3]])
    offsets, times = np.transpose(fan)
    curve = interpolate.PchipInterpolator(offsets, times)
    return sum((origin + float(curve(x)) - t) ** 2 for x, t in picks.values())


CASE = (travel_time_misfit, np.array([4.5, 0.1, 8.0, 0.3]))
