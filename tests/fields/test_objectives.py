"""Objectives in the styles of many fields, against plain Python and central differences."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import fastad
from oracle import slope

FILES = {path.stem: path for path in sorted(Path(__file__).with_name("objectives").glob("*.py"))}
# The default run keeps to those that trace quickly.
QUICK = {"aerodynamics", "astronomy", "control", "economics", "epidemiology", "geostatistics"}
QUICK |= {"linguistics", "plasma_physics", "power_systems", "spectroscopy", "survival"}
# Where a solver's own error would swamp the differences over a short step.
STEPS = {"climate": 4e-3}

pytestmark = pytest.mark.filterwarnings("ignore::fastad.PerformanceWarning")


def check(name):
    f, x, *data = runpy.run_path(str(FILES[name]))["CASE"]
    value, gradient = fastad.value_and_grad(f)(x, *data)
    assert value == pytest.approx(f(x, *data), rel=1e-9)

    parts, slopes = (x, gradient) if isinstance(x, dict) else ({"x": x}, {"x": gradient})
    rng = np.random.default_rng(0)
    direction = {
        k: rng.normal(size=np.shape(a)) * np.maximum(np.abs(a), 0.1) for k, a in parts.items()
    }

    def along(step):
        moved = {k: a + step * direction[k] for k, a in parts.items()}
        return f(moved if isinstance(x, dict) else moved["x"], *data)

    rate = sum(np.vdot(slopes[k], direction[k]) for k in parts)
    assert rate == pytest.approx(slope(along, 0.0, 1.0, STEPS.get(name, 1e-4)), rel=1e-5)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in FILES]
)
def test_interpreted(name):
    with fastad.disable_jit():
        check(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_compiled(name):
    check(name)
