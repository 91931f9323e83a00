"""`fastad.dask` against formulas worked on paper, on local schedulers and on two processes."""

import collections
import dataclasses
import functools
import linecache
import os
import signal
import subprocess
import sys
import threading

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal

import fastad
from fastad.dask import value_and_grad

RAGGED = (7, 30, 0, 7, 7, 30, 7, 7, 30, 7, 30, 7)
RANDOM = np.random.default_rng(0)
X, Y, W = RANDOM.normal(size=(169, 3)), RANDOM.normal(size=169), np.array([0.5, -1.0, 2.0])
RESIDUALS = X @ W - Y


def squares(w, X, y):
    return np.sum((X @ w - y) ** 2)


def ragged():
    return da.from_array(X, (RAGGED, 3)), da.from_array(Y, (RAGGED,))


def assert_squares(found, residuals=RESIDUALS, rows=X, scale=1):
    assert_allclose(found[0], scale * residuals @ residuals, rtol=1e-13)
    assert_allclose(found[1], scale * 2 * residuals @ rows, rtol=1e-13)


@pytest.fixture
def local():
    with dask.config.set(scheduler="synchronous"), fastad.disable_jit():
        yield


@pytest.mark.parametrize(
    "arrays",
    [
        ragged,
        lambda: (da.from_array(X, (50, 2)), da.from_array(Y, 11)),
        lambda: (da.from_array(X, 50), da.from_array(Y, (RAGGED,))),
        lambda: (da.from_array(np.asfortranarray(X), ((0, 169, 0), (1, 0, 2))), Y),
        lambda: (X, da.from_array(Y, 100)),
        lambda: (X, Y),
    ],
)
def test_chunkings_are_aligned(arrays, local):
    assert_squares(value_and_grad(squares)(W, *arrays()))


def test_unknown_sizes_are_found(local):
    rows, targets = da.from_array(X, 5), da.from_array(Y, 13)
    rows, targets = rows[da.from_array(Y > 1, 5)], targets[targets > 1]
    assert_squares(value_and_grad(squares)(W, rows, targets), RESIDUALS[Y > 1], X[Y > 1])
    assert np.isnan(rows.shape[0])
    with pytest.raises(ValueError, match="same number of rows"):
        value_and_grad(squares)(W, rows, Y)


def test_empty_chunks_are_skipped_unless_there_is_nothing_else(local):
    value, slope = value_and_grad(lambda a, y: a * np.max(y))(2.0, ragged()[1])
    peaks = sum(part.max() for part in np.split(Y, np.cumsum(RAGGED)) if part.size)
    assert_allclose([value, slope], [2 * peaks, peaks], rtol=1e-14)
    assert_squares(value_and_grad(squares)(W, *(x[:0] for x in ragged())), RESIDUALS[:0], X[:0])


def test_bad_data(local):
    summed, (rows, targets) = value_and_grad(squares), ragged()
    with pytest.raises(ValueError, match=r"same number of rows, but have \[169, 168\]"):
        summed(W, rows, targets[1:])
    with pytest.raises(TypeError, match="at least one"):
        summed(W)
    for wrong in (2.0, targets.sum(), pd.DataFrame(X)):
        with pytest.raises(TypeError, match="arrays with rows"):
            summed(W, rows, wrong)
    with pytest.raises(fastad.UnsupportedError, match="mask"):
        summed(W, rows, da.ma.masked_less(targets, 0))
    with pytest.raises(TypeError, match="scalar"):
        value_and_grad(lambda w, X: X @ w)(W, rows)


def test_writes_reach_neither_the_data_nor_other_chunks(local):
    def centring(w, X, y):
        y -= 1
        return squares(w, X, y)

    def doubling(w, X, y):
        w *= 2
        return squares(w / 2, X, y)

    with pytest.raises(ValueError, match="read-only"):
        value_and_grad(centring)(W, *ragged())
    assert_squares(value_and_grad(doubling)(W, *ragged()))


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Model:
    weights: dict
    scale: int
    name: str = "linear"


def test_gradient_has_the_structure_of_the_parameters(local):
    def f(model, y):
        (a, b), series = model.weights["pair"], model.weights["series"]
        return model.scale * np.sum(y) * (a[0] * a[1] + np.sum(b**2) + series["u"])

    weights = {"pair": Pair([2.0, 3.0], np.float32([1, 2])), "series": pd.Series([1.0], ["u"])}
    value, gradient = value_and_grad(f)(Model(weights, 2), da.ones(10, chunks=3))
    assert (value, gradient.scale, gradient.name) == (240, 120, "linear")
    assert gradient.weights["pair"].first == [60, 40]
    assert_array_equal(gradient.weights["pair"].second, np.float32([40, 80]), strict=True)
    assert_array_equal(gradient.weights["series"], np.array([20.0]), strict=True)


def test_optimize_takes_it_as_a_value_and_gradient(local):
    summed = value_and_grad(squares)
    arrays = da.from_array(X, 100), da.from_array(Y, 100)
    found = fastad.optimize.minimize(summed, W, arrays, jac=True)
    assert_allclose(found.x, np.linalg.lstsq(X, Y)[0], atol=1e-6)
    with pytest.warns(fastad.PerformanceWarning, match="plain SciPy"):
        found = fastad.optimize.minimize(summed, W, arrays, "Newton-CG", jac=True)
    assert_allclose(found.x, np.linalg.lstsq(X, Y)[0], atol=1e-6)


def test_threads_share_one_trace_for_each_shape_and_nothing_is_pickled():
    lock = threading.Lock()
    summed = value_and_grad(lambda w, X, y, lock=lock: squares(w, X, y))
    before = fastad.cache_info().traces
    with dask.config.set(scheduler="threads", num_workers=4):
        assert_squares(summed(W, *ragged()))
    assert fastad.cache_info().traces == before + 2


def test_missing_dask_is_named():
    script = "import sys, fastad; sys.modules['dask'] = None; fastad.dask"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "dask[array,distributed]"' in done.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    # A worker that was fetching from the one that a test kills keeps trying for this long.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "10s"}),
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit=0, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=120)
        yield client


def spread(client):
    """Return the ragged arrays, with chunks of both lengths held by each worker."""
    workers, arrays = sorted(client.nthreads()), []
    for array in ragged():
        halves = zip((array[:81], array[81:]), workers, strict=True)
        parts = [client.persist(x, workers=[at], allow_other_workers=True) for x, at in halves]
        wait(parts)
        arrays.append(da.concatenate(parts))
    return arrays


SCRIPT = """
import dataclasses, functools
import numpy as np
import fastad

scale = 1.0
anonymous = lambda w, X, y: np.sum((X @ w - y) ** 2)

def closure(factor):
    return lambda w, X, y: factor * anonymous(w, X, y)

@fastad.jit
def looping(w, X, y):
    total = 0.0
    for row, target in zip(X, y):
        residual = row @ w - target
        if residual > 0:
            total += residual**2
        else:
            total -= residual * abs(residual)
    return total

@dataclasses.dataclass
class Line:
    w: np.ndarray

    def loss(self, X, y):
        return scale * anonymous(self.w, X, y)
"""


@pytest.fixture
def script(monkeypatch):
    """Names as a notebook would define them: in `__main__`, with source that no worker has."""
    file, names = "<cell 1>", {"__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, file, (len(SCRIPT), None, SCRIPT.splitlines(True), file))
    exec(compile(SCRIPT, file, "exec"), names)
    return names


@pytest.mark.parametrize("kind", ["anonymous", "closure", "looping", "method"])
@pytest.mark.sampled(2)
def test_workers_trace_once_for_each_shape(kind, script, client):
    arrays = spread(client)
    client.run(fastad.clear_cache)
    for step in range(4):
        w = W + step
        if kind == "method":
            value, line = value_and_grad(script["Line"].loss)(script["Line"](w), *arrays)
            assert type(line) is script["Line"]
            found = value, line.w
        else:
            function = script[kind](1.0) if kind == "closure" else script[kind]
            found = value_and_grad(function)(w, *arrays)
        assert_squares(found, X @ w - Y)
    counts = client.run(fastad.cache_info).values()
    assert all(1 <= x.traces <= 2 and x.compiles <= 2 for x in counts), counts


def test_workers_see_a_changed_global(script, client):
    summed, arrays = value_and_grad(script["Line"].loss), spread(client)
    for script["scale"] in (1.0, 3.0, 1.0):
        value, line = summed(script["Line"](W), *arrays)
        assert_squares((value, line.w), scale=script["scale"])


def test_workers_align_chunks_and_report_the_users_line(script, client):
    rows, targets = da.from_array(X, (RAGGED, 2)), da.from_array(Y, 50)
    assert_squares(value_and_grad(script["anonymous"])(W, rows, targets))
    with pytest.raises(ValueError, match=r"anonymous = lambda"):
        value_and_grad(script["anonymous"])(W[:2], rows, targets)


def test_a_worker_lost_between_calls_or_during_one_changes_no_bit(script, client, tmp_path):
    summed, (rows, targets) = value_and_grad(script["anonymous"]), spread(client)
    with dask.config.set(scheduler="synchronous"):
        expected = summed(W, *ragged())
    assert_squares(expected)
    np.testing.assert_equal(summed(W, rows, targets), expected)

    def fatal_once(marker, chunk):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return chunk
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    before = set(client.run(os.getpid).values())
    fatal = targets.map_blocks(functools.partial(fatal_once, tmp_path / "died"), meta=Y[:0])
    np.testing.assert_equal(summed(W, rows, fatal), expected)
    client.wait_for_workers(2, timeout=120)
    assert len(before - set(client.run(os.getpid).values())) == 1
    np.testing.assert_equal(summed(W, rows, targets), expected)
