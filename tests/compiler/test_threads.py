"""Threads share loops without changing a bit, whoever else is calling and whatever fails."""

import math
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastad
from oracle import leaves, slope

rng = np.random.default_rng(0)
DATA, GROUPS = rng.normal(size=400_003), rng.integers(0, 500, 400_003)


def sums(p):
    return np.sum(np.log1p(np.exp(p[0] * DATA + p[1]))) + np.max(p[2] * DATA)


def scatter(p):
    return np.sum((np.tanh(p[GROUPS]) - DATA) ** 2)


def chain(x):
    return np.sum(np.sin(x[2:] - 2 * x[1:-1] + x[:-2] ** 2))


def image(u):
    return np.sum(np.sqrt((u[1:, 1:] - u[:-1, 1:]) ** 2 + (u[1:, 1:] - u[1:, :-1]) ** 2 + 1))


def pairs(x):
    return np.sum(np.exp(-np.sum((x[:, None] - x) ** 2, axis=2)))


def layers(W):
    return np.sum(np.tanh(DATA[:400_000].reshape(-1, 40) @ W) @ W.T)


def root(a, b):
    z = 1.0
    while abs(z**3 + a * z - b) > 1e-13:
        z -= (z**3 + a * z - b) / (3 * z * z + a)
    return z


def own_loop(p):
    total = 0.0
    for item in DATA[:4000]:
        total += math.cos(root(p[0] ** 2, p[1] + item))
    return total


def mapped_loop(p):
    each = fastad.vmap(fastad.grad(root), (None, 0))(1 + p[0] ** 2, p[1] + DATA[:3000])
    return np.sum(each**2)


def triangle(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            if abs(x[i] - x[j]) < 1:
                total += math.exp(x[i] * x[j]) * (1 - (x[i] - x[j]) ** 2) ** 4
    return total


CASES = {
    sums: (3,),
    scatter: (500,),
    chain: (300_001,),
    image: (401, 403),
    pairs: (401, 3),
    layers: (40, 24),
    own_loop: (2,),
    mapped_loop: (2,),
    triangle: (301,),
}


def bits(result):
    return [np.asarray(leaf).tobytes() for leaf in leaves(result)]


@pytest.mark.parametrize("f", CASES)
def test_any_number_of_threads_gives_the_same_right_bits(f, threads):
    x, direction = np.random.default_rng(1).uniform(0.3, 1, (2, *CASES[f]))
    compiled, results = fastad.value_and_grad(f), []
    for count in (1, 2, 3, 7):
        threads(count)
        results.append(compiled(x))
    assert all(bits(result) == bits(results[0]) for result in results)
    value, gradient = results[0]
    np.testing.assert_allclose(value, f(x), rtol=1e-11)
    np.testing.assert_allclose(np.vdot(gradient, direction), slope(f, x, direction), rtol=1e-6)


@pytest.mark.parametrize("f", [f for f in CASES if f is not mapped_loop])
def test_all_long_work_is_shared(f):
    kernel = fastad.explain(fastad.value_and_grad(f), np.ones(CASES[f])).kernel
    outermost = [line for line in kernel.splitlines() if line.startswith(("for", "parallel"))]
    assert "in chunks" in kernel
    assert all(int(line.split(" to ")[1].split()[0]) <= 64 for line in outermost)


def recurrence(x):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]
    return x


def scratch_from_outside(x):
    last, total = np.zeros(2), 0.0
    for item in x:
        total += last[0] * item
        last[0] = item
    return total


def last_write_wins(x):
    out = np.zeros(7)
    out[GROUPS[: len(x)] % 7] = x
    return out


def sum_that_is_read(x):
    total = 0.0
    for item in x:
        total += item if total < 3 else -item
    return total


def moving_place(x):
    out, place = np.zeros(2 * len(x)), 0
    for i in range(len(x)):
        out[i + place] = x[i]
        place = (place + 2) % 5
    return out


@pytest.mark.usefixtures("tiny_chunks")
@pytest.mark.parametrize(
    "f", [recurrence, scratch_from_outside, last_write_wins, sum_that_is_read, moving_place]
)
def test_iterations_that_depend_on_each_other_keep_their_order(f):
    x = np.abs(DATA[:1001])
    np.testing.assert_allclose(fastad.jit(f)(x.copy()), f(x.copy()), rtol=1e-13)


def test_the_first_bad_index_is_the_one_reported(threads):
    compiled, p = fastad.grad(lambda p, groups: np.sum(np.exp(p[groups]))), np.zeros(500)
    groups = GROUPS.copy()
    groups[[150_000, 399_000]] = 600, 700
    for count in (1, 4):
        threads(count)
        with pytest.raises(IndexError, match=r"(?s)index 600 .*test_threads\.py"):
            compiled(p, groups)
        np.testing.assert_array_equal(compiled(p, GROUPS), np.bincount(GROUPS))


def test_an_error_cancels_iterations_that_python_would_never_reach(threads):
    def f(x):
        total = 0.0
        for item in x:
            assert item != 0, "zero"
            while item != 1:
                item = min(item * 2, 1.0)
            total += item
        return total

    x, compiled = np.full(50_000, 0.5), fastad.jit(f)
    assert compiled(x) == len(x)
    x[100], x[-1] = 0, -1
    threads(4)
    with pytest.raises(AssertionError, match="zero"):
        compiled(x)


def gradient_bits(seed):
    return bits(fastad.grad(scatter)(np.random.default_rng(seed % 3).normal(size=500)))


def test_concurrent_callers(threads):
    threads(3)
    expected = [gradient_bits(seed) for seed in range(3)]
    with ThreadPoolExecutor(5) as callers:
        assert list(callers.map(gradient_bits, range(150))) == 50 * expected


def in_child(connection):
    connection.send((gradient_bits(0), len(os.listdir("/proc/self/task"))))


@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and counts threads in /proc")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_starts_threads_of_its_own(threads):
    threads(3)
    expected, (ours, theirs) = gradient_bits(0), multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=in_child, args=[theirs], daemon=True).start()
    assert ours.poll(60) and ours.recv() == (expected, 3)
    assert gradient_bits(0) == expected


COUNTING = """
import os, threading, numpy as np, fastad
helpers, start = set(), threading.Thread.start
# The threads that compile have ended, but the system may list them for a moment longer.
threading.Thread.start = lambda thread: (start(thread), helpers.add(str(thread.native_id)))
f, before = fastad.jit(lambda x: np.sum(np.exp(x))), set(os.listdir("/proc/self/task"))
for size in (1000, 2_000_000):
    f(np.zeros(size))
    print(len(set(os.listdir("/proc/self/task")) - before - helpers))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@pytest.mark.parametrize("count", [1, 3])
def test_threads_start_only_for_large_work(count):
    variables = os.environ | {"FASTAD_NUM_THREADS": str(count)}
    printed = subprocess.check_output([sys.executable, "-c", COUNTING], env=variables, text=True)
    assert printed.split() == ["0", str(count - 1)]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "30", "NUMBA_NUM_THREADS": "5"}, 5),
        ({"OMP_NUM_THREADS": "many"}, 8),
        ({"FASTAD_NUM_THREADS": "12", "OMP_NUM_THREADS": "1"}, 12),
        ({"FASTAD_NUM_THREADS": "0"}, ValueError),
    ],
)
def test_default_number_of_threads(variables, expected, monkeypatch):
    from fastad_kernels.cpu import pool

    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(pool, "usable_cores", lambda: 8)
    if expected is ValueError:
        with pytest.raises(ValueError, match="FASTAD_NUM_THREADS"):
            pool._default_count()
    else:
        assert pool._default_count() == expected


@pytest.mark.parametrize(("n", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_number_of_threads(n, error):
    before = fastad.get_num_threads()
    with pytest.raises(error):
        fastad.set_num_threads(n)
    assert fastad.get_num_threads() == before


def test_neighbouring_chunks_that_take_turns_raise_the_first_error():
    @fastad.jit
    def spread(x, ids, w):
        out = np.zeros(len(x) + 1)
        for i in range(len(x)):
            share = np.sin(w[ids[i]] * x[i])
            out[i] += share
            out[i + 1] += share
        return out

    for first in range(1000, 200_000, 17_001):
        ids = np.arange(len(DATA))
        ids[:first] = 0
        with pytest.raises(IndexError, match=f"index {first} "):
            spread(DATA, ids, np.ones(4))
