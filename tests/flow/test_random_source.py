"""Random source against plain Python. For a longer search, run this file with a range of seeds."""

import importlib.util
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import fastad
from flow.sources import SIZE, source_of

ERRORS = (AssertionError, IndexError, UnboundLocalError)


def load(seed, folder):
    path = Path(folder) / f"random_{seed}.py"
    path.write_text(source_of(seed))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f


def outcome(f, point, k):
    """The result followed by the argument that may be written to, or the kind of error."""
    x, y = point[:SIZE].copy(), point[SIZE:-1].copy()
    try:
        return np.append(f(x, y, float(point[-1]), k), y)
    except ERRORS as error:
        return type(error)


def assert_near(actual, expected, tolerance):
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def smooth_slope(f, point, direction):
    """A central difference, or None if a branch flips nearby or the curve is too sharp."""
    wide, narrow = (
        (f(point + h * direction) - f(point - h * direction)) / (2 * h) for h in (1e-5, 1e-6)
    )
    return narrow if np.allclose(wide, narrow, rtol=1e-6, atol=1e-6) else None


def check_derivatives(f, point, k, direction):
    def scalar(point):
        y = point[SIZE:-1].copy()
        return f(point[:SIZE], y, point[-1], k) + np.sum(y * y)

    gradient = fastad.grad(scalar)
    if (slope := smooth_slope(scalar, point, direction)) is None:
        return
    assert_near(gradient(point) @ direction, slope, 1e-5)
    assert_near(fastad.jvp(scalar, (point,), (direction,))[1], slope, 1e-5)
    if (curvature := smooth_slope(gradient, point, direction)) is not None:
        assert_near(fastad.jvp(gradient, (point,), (direction,))[1], curvature, 1e-5)
    points = np.stack([point, direction])
    try:
        expected = [scalar(row) for row in points]
        mapped = fastad.vmap(scalar)(points)
    except ERRORS:
        return
    except fastad.UnsupportedError as error:
        # A branch that runs as Python cannot differ between the elements.
        assert "vmap" in str(error)
        return
    assert_near(mapped, expected, 1e-9)


def check_seed(seed, folder, derivatives):
    f, rng = load(seed, folder), np.random.default_rng(seed)
    compiled = fastad.jit(f)
    with warnings.catch_warnings(action="ignore", category=fastad.PerformanceWarning):
        for k in rng.integers(0, 9, 3).tolist():
            point, direction = rng.uniform(-1, 1, (2, 2 * SIZE + 1))
            expected, actual = outcome(f, point, k), outcome(compiled, point, k)
            if isinstance(expected, type) or isinstance(actual, type):
                assert actual is expected, (actual, expected)
                return
            assert_near(actual, expected, 1e-9)
        if derivatives:
            check_derivatives(f, point, k, direction)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.sampled(2)
def test_interpreted(seed, tmp_path):
    with fastad.disable_jit():
        check_seed(seed, tmp_path, derivatives=seed % 6 == 0)


@pytest.mark.parametrize("seed", range(100, 105))
@pytest.mark.sampled(3)
def test_compiled(seed, tmp_path):
    check_seed(seed, tmp_path, derivatives=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, fastad.disable_jit():
        for number in range(*map(int, sys.argv[1:])):
            print(number)
            check_seed(number, directory, derivatives=True)
