"""An objective from traffic engineering."""

import math
from collections import namedtuple

import numpy as np

IDM = namedtuple("IDM", "v0 headway s0 accel decel")
STEP = 0.2  # s
CAR_LENGTH = 4.6  # m


def idm_acceleration(drv, gap, v, v_lead):
    braking = v * (v - v_lead) / (2 * math.sqrt(drv.accel * drv.decel))
    desired_gap = drv.s0 + max(0.0, v * drv.headway + braking)
    return drv.accel * (1 - (v / drv.v0) ** 4 - (desired_gap / gap) ** 2)


def follow(drv, run):
    x, v = 0.0, run["v_start"]
    gaps = np.empty(len(run["x_lead"]))
    for k, (x_lead, v_lead) in enumerate(zip(run["x_lead"], run["v_lead"], strict=False)):
        gaps[k] = x_lead - x - CAR_LENGTH
        a = idm_acceleration(drv, gaps[k], v, v_lead)
        v_next = max(v + a * STEP, 0.0)
        x += 0.5 * (v + v_next) * STEP
        v = v_next
    return gaps


def mixed_gap_error(x, runs):
    drv = IDM(*x)
    scores = []
    for run in runs:
        sim, obs = follow(drv, run), run["gap"]
        if (sim <= 0).any():  # collision
            return 1e6
        scores.append(math.sqrt(np.mean((sim - obs) ** 2 / obs) / obs.mean()))
    return 100 * sum(scores) / len(scores)


rng = np.random.default_rng(101)
time = np.arange(0, 50, STEP)
runs = []
for cruise, swing, period in [(12.0, 5.0, 32.0), (22.0, 4.0, 41.0)]:
    v_lead = cruise + swing * np.sin(2 * np.pi * time / period)
    run = {"v_start": cruise, "v_lead": v_lead, "x_lead": 2.2 * cruise + STEP * v_lead.cumsum()}
    run["gap"] = follow(IDM(31.0, 1.25, 2.4, 1.1, 1.8), run) + rng.normal(0, 0.3, time.size)
    runs.append(run)

CASE = (mixed_gap_error, np.array([33.3, 1.5, 2.0, 1.4, 2.0]), runs)
