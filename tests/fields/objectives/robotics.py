"""An objective from robotics."""

import itertools
import math

import numpy as np
from scipy import (
    integrate,
    interpolate,
)
from scipy.spatial.transform import Rotation

LINKS = [
    {"axis": "z", "offset": [0, 0, 0.3], "mass": 3.0},
    {"axis": "y", "offset": [0.4, 0, 0], "mass": 2.0},
    {"axis": "y", "offset": [0.3, 0, 0.05], "mass": 1.0},
]
goal_position = np.array([0.4, 0.3, 0.5])
goal_rotation = Rotation.from_euler("zyx", [35, -20, 5], degrees=True)


def homogeneous(R, p):
    return np.block([[R, np.reshape(p, (3, 1))], [np.zeros((1, 3)), 1]])


def frames(q):
    Ts = []
    for link, angle in zip(LINKS, q, strict=False):
        R = Rotation.from_euler(link["axis"], angle).as_matrix()
        Ts.append(homogeneous(R, R @ link["offset"]))
    return list(itertools.accumulate(Ts, np.matmul))


def reach_cost(waypoints):
    Q = np.vstack([np.zeros(3), waypoints.reshape(-1, 3)])
    t = np.linspace(0, 2, len(Q))
    path = interpolate.make_interp_spline(t, Q, k=3)
    tt = np.linspace(0, 2, 21)
    effort = integrate.simpson(np.linalg.norm(path.derivative(2)(tt), axis=1) ** 2, x=tt)
    Ts = frames(Q[-1])
    tip = Ts[-1]
    miss = (goal_rotation.inv() * Rotation.from_matrix(tip[:3, :3])).magnitude()
    origins = [np.zeros(3)] + [T[:3, 3] for T in Ts[:-1]]
    J = np.stack(
        [
            np.cross(T[:3, "xyz".index(link["axis"])], tip[:3, 3] - o)
            for T, link, o in zip(Ts, LINKS, origins, strict=False)
        ],
        axis=-1,
    )
    manipulability = np.prod(np.linalg.svd(J, compute_uv=False))
    return (
        100 * math.dist(tip[:3, 3], goal_position) ** 2
        + miss**2
        + 0.01 * effort
        - 0.1 * np.log(manipulability)
    )


CASE = (reach_cost, np.array([0.1, -0.1, 0.1, 0.3, -0.3, 0.25, 0.45, -0.5, 0.5, 0.6, -0.7, 0.6]))
