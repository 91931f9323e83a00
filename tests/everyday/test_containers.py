"""Data in whatever holds it. The oracle is plain Python, in its errors too."""

import array
import collections

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, slope
from sampling import sampled

P, X = np.array([0.7, 1.3]), np.array([0.5, 1.5, 2.5, 3.0])
DATA = {
    "range": range(1, 5),
    "floats": X.tolist(),
    "mixed": [1, 2.5, True, np.float32(2)],
    "deque": collections.deque(X.tolist()),
    "array.array": array.array("d", X),
    "bytes": np.frombuffer(X.tobytes()),
    "categorical": pd.Series([1, 2, 2, 4], dtype="category"),
    "broadcast": np.broadcast_to(2.0, 4),
    "small integers": np.array([1, 2, 3, 200], np.uint8),
    "nullable": pd.Series([1, 2, 3, 4], dtype="Int64"),
    "nullable flags": pd.Series([True, False, True, True], dtype="boolean"),
    "sparse": pd.Series(X, dtype="Sparse[float]"),
    "Index": pd.Index(X),
    "pandas array": pd.array([1, 2, 3, 4]),
    "table of integers": pd.DataFrame({"a": [1, 2, 3, 4]}),
    "text": pd.Series(["1", "2", "3", "4"]),
}
LOSSES = [
    lambda p, x: np.sum(np.sum((p[0] * x - p[1]) ** 2)),
    lambda p, x: np.sum(np.mean(np.exp(x * -p[0]) + p[1])),
    lambda p, x: np.sum(np.asarray(x, float) * p[0]),
    lambda p, x: sum(v * p[0] ** k for k, v in enumerate(x)),
    lambda p, x: np.sum(np.dot(np.tile(p, 2) ** 2, x)),
    lambda p, x: np.sum(np.sum(np.polyval(p, x))),
    lambda p, x: np.sum(x[1] * p[0] / len(x)),
]


def check(f, x):
    g = fastad.disable_jit()(fastad.value_and_grad(f))
    try:
        wanted = float(f(P, x))
    except (TypeError, KeyError):
        with pytest.raises((TypeError, KeyError, fastad.UnsupportedError)):
            g(P, x)
        return
    value, gradient = g(P, x)
    assert value == pytest.approx(wanted, rel=1e-13)
    expected = [slope(lambda p: f(p, x), P, direction) for direction in np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", sampled(DATA, 6))
def test_data(name):
    for f in LOSSES:
        check(f, DATA[name])


@pytest.mark.parametrize("mode", ["r", "c"])
def test_memory_mapped(mode, tmp_path):
    np.save(tmp_path / "data.npy", np.asfortranarray(np.outer(X, X)))
    mapped = np.load(tmp_path / "data.npy", mmap_mode=mode)
    for f in LOSSES:
        check(f, mapped[1])
    assert_same(fastad.grad(lambda x: np.sum(x**2))(mapped), 2 * np.outer(X, X))


def test_write_to_a_read_only_file_raises_as_in_numpy(tmp_path):
    np.save(tmp_path / "data.npy", X)
    with pytest.raises(ValueError, match="read-only"):
        fastad.jit(lambda x: x.fill(0))(np.load(tmp_path / "data.npy", mmap_mode="r"))


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (pd.Series(X, dtype="Float64"), "Series of Float64"),
        (pd.Series([1, 2]), "array of int64"),
        (pd.DataFrame({"a": X}), "DataFrame"),
    ],
)
def test_variable_that_is_not_of_floats_is_named(x, cause):
    with pytest.raises(TypeError, match=cause):
        fastad.grad(lambda x: np.sum(np.asarray(x, float)))(x)
