"""Loops as people write them. Each must give Python's answer from one trace of a fixed size."""

import collections
import dataclasses
import itertools
import logging
import math
import random
import warnings

import numba
import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, check, plain

IDIOMS = []
LOG = logging.getLogger("model")
Point = collections.namedtuple("Point", "position speed")


def idiom(function):
    IDIOMS.append(function)
    return function


@idiom
def recurrence_with_branches(x):
    level = 0
    for item in x:
        if item > 0.5:
            level = 0.9 * level + item
        elif item < -0.5 and level > 0 or item > 0.4:  # noqa: RUF021
            continue
        else:
            level -= item if level > 0 else -item
    return level


@idiom
def zip_enumerate_and_reversed(x):
    total = 0.0
    for k, (a, b) in enumerate(zip(x[1:], reversed(x), strict=False), start=1):
        total = 0.5 * total + a * b / k
    return total


@idiom
def pairwise(x):
    total = 0.0
    for a, b in itertools.pairwise(x):
        total = 0.5 * total + a * b
    return total


@idiom
def newton_in_a_helper(x):
    def root(a):
        z = 1.0
        for _ in range(50):
            step = (z * z - a) / (2 * z)
            z -= step
            if abs(step) < 1e-13:
                return z
        raise RuntimeError(f"no root of {a}")

    return sum(root(2 + item) for item in x)


@idiom
def while_with_else(x):
    i, total = 0, 0.0
    while i < len(x) and total < 3:
        total += abs(x[i])
        i += 1
    else:
        total *= 2
    return total + i


@idiom
def while_with_a_walrus(x):
    i, total = 0, 0.0
    while (i := i + 1) < len(x) and (item := x[i]) < 0.95:
        total += item
    return total


@idiom
def swapped_buffers(x):
    u, new = x.copy(), np.zeros_like(x)
    for _ in range(len(x)):
        for i in range(1, len(x) - 1):
            new[i] = u[i] + 0.2 * (u[i - 1] - 2 * u[i] + u[i + 1])
        u, new = new, u
    return u


@idiom
def growing_prefix(x):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = x[i] - 0.1 * np.dot(out[:i], x[:i][::-1])
    return out


@idiom
def small_matrices(x):
    mean, cov, total = np.zeros(2), np.eye(2), 0.0
    for item in x:
        move = np.array([[1.0, 0.1], [0.0, 0.9]])
        mean, cov = move @ mean, move @ cov @ move.T + 0.1 * np.eye(2)
        gain = np.linalg.solve(cov + np.eye(2), cov)
        mean = mean + gain @ (item - mean)
        cov = cov - gain @ cov
        total += math.log(np.linalg.det(cov)) + math.lgamma(2 + item)
    return total + mean


@idiom
def count_from_the_data(x):
    total = 0.0
    for item in x:
        for k in range(int(4 * abs(item))):
            total += item**k
    return total


@idiom
def step_from_the_data(x):
    total = 0.0
    for i in range(1, len(x)):
        for j in range(0, len(x), i):
            total += x[j] * x[i]
    return total


@idiom
def appended_states(x):
    states = [np.zeros(2)]
    for item in x:
        states.append(np.tanh(states[-1] + item))
    return np.stack(states), np.array(states), np.concatenate(states), sum(states)


@idiom
def appended_on_a_condition(x):
    kept = []
    for item in x:
        if item > 0:
            kept.append(item**2)
    return sum(kept) / len(kept), np.mean(kept), max(kept), np.array(kept)


@idiom
def appended_in_nested_loops(x):
    flat, table = [], []
    for a in x:
        row = []
        for b in x:
            flat.append(a * b)
            row.append(a - b)
        table.append(row)
    return np.array(flat), np.array(table)


@idiom
def appended_pairs(x):
    path = []
    for k, item in enumerate(x):
        path.append((k * 0.1, item))
    times, values = zip(*path, strict=True)
    return np.array(times) * np.array(values), np.array(path)


@idiom
def appended_in_a_dict(x):
    history, level = {"level": [], "error": []}, 0.0
    for item in x:
        history["error"].append(item - level)
        level += 0.3 * (item - level)
        history["level"].append(level)
    return {name: np.array(values) for name, values in history.items()}


@idiom
def returned_list(x):
    return [item * 2 for item in x]


@idiom
def list_built_backwards(x):
    gains, total = [], 0.0
    for item in x[::-1]:
        total = item + 0.9 * total
        gains.append(total)
    gains.reverse()
    return np.array(gains)


@idiom
def list_of_fixed_length(x):
    level = [0.0] * len(x)
    for t in range(1, len(x)):
        level[t] = 0.8 * level[t - 1] + x[t]
    return np.array(level)


@idiom
def sum_that_becomes_an_array(x):
    total = 0
    for item in x:
        total = total + item * x[:3]
    return total


@idiom
def sum_that_becomes_an_array_in_a_counted_loop(x):
    total = 0
    for k in range(len(x) - int(3 * abs(x[0]))):
        total += x[k] * x[:3]
    return total


@idiom
def sentinels(x):
    best = previous = None
    total = 0.0
    for item in x:
        if previous is not None:
            total += item * previous
        if best is None or item > best:
            best = item
        previous = item
    return total + best


@idiom
def set_on_the_first_iteration(x):
    for t in range(len(x)):
        level = x[0] if t == 0 else 0.5 * level + x[t]  # noqa: F821
    return level


@idiom
def indices_of_a_grid(x):
    grid, total = np.outer(x, x[:3]), 0.0
    for i, j in np.ndindex(grid.shape):
        total = 0.5 * total + grid[i, j]
    for place, item in np.ndenumerate(grid):
        total = 0.5 * total + item * grid[place]
    for i, j in itertools.product(range(len(x)), range(3)):
        total = 0.5 * total + grid[i, j]
    for item in grid.flat:
        total = 0.5 * total + item
    return total


@idiom
def membership(x):
    total = 0.0
    for t, item in enumerate(x):
        if t % 7 in (5, 6):
            total += item
        if t not in [0, 3] and t % 4 in {1, 2} and t in range(2, 15):
            total *= 0.9
        if t in np.array([4, 9]):
            total -= 1
    return total


@idiom
def lookup_in_a_tuple(x):
    weights, total = (1, 4, 2), 0.0
    for t, item in enumerate(x):
        total += weights[t % 3] * item + (0.5, 2)[t % 2]
    return total


@idiom
def inside_try(x):
    total = 0.0
    try:
        for item in x:
            if item > 0:
                total += np.linalg.det(np.eye(2) * item)
    except KeyError:
        return np.inf
    finally:
        total += 1
    return total


@idiom
def inside_with(x):
    total = 0.0
    with np.errstate(all="ignore"):
        for item in x:
            if item > 0.99:
                break
            total += np.log(abs(item))
    return total


@idiom
def checked_input(x):
    total = 0.0
    for item in x:
        assert item < 5, "too large"
        if not np.isfinite(item) or math.isnan(item):
            raise ValueError(f"bad item {item}")
        total += item
    return total


@dataclasses.dataclass
class Tank:
    level: float = 0.0

    def fill(self, amount):
        self.level = max(0.0, self.level + amount)


@idiom
def objects_and_records(x):
    tank, point, state = Tank(), Point(0.0, 1.0), {"total": 0.0}
    for item in x:
        tank.fill(item)
        point = Point(point.position + 0.1 * point.speed, point.speed - item)
        state["total"] += tank.level * point.position
    return state["total"]


@idiom
def over_a_list_of_numbers(x):
    total = 0.0
    for item in x.tolist():
        total = 0.5 * total + item
    for item in np.linspace(0, 1, len(x)):
        total = 0.5 * total + item
    return total


@idiom
def endless_counter(x):
    total = 0.0
    for k in itertools.count(1):
        total += abs(x[k % len(x)])
        if total > 0.2 * len(x):
            break
    return total + k


@idiom
def draws(x):
    rng, total = np.random.default_rng(0), 0.0
    for item in x:
        total = 0.5 * total + item * rng.normal() + rng.standard_normal(2)[1]
    return total


@idiom
def draws_on_a_condition(x):
    rng, total, t = np.random.default_rng(0), 0.0, 0
    while t < len(x):
        if rng.random() < 0.5:
            total += x[rng.integers(0, t + 1)] * rng.normal(0, 1 + t)
        t += 1
    return total


@idiom
def draws_from_the_global_generators(x):
    np.random.seed(0)
    random.seed(0)
    total = 0.0
    for item in x:
        if item > 0:
            total += item * np.random.randn() + random.gauss(0, 1)
    return total


@idiom
def moving_windows(x):
    total = 0.0
    for t in range(3, len(x)):
        recent = x[max(0, t - 5) : t]
        total += recent.mean() + recent.max() + np.std(x[:t]) + x[t - 3 : t][::-1] @ x[:3]
    return total


@idiom
def filled_list_read_by_position(x):
    levels = [0.0, 0.1]
    for item in x:
        levels.append(0.5 * levels[-1] - 0.2 * levels[-2] + item)
    return sum((levels[t] - levels[t - 1]) ** 2 for t in range(1, len(levels))) + levels[0]


@idiom
def saved_now_and_then(x):
    u, frames = x[:3].copy(), []
    for step in range(len(x)):
        u += 0.1 * (np.roll(u, 1) - u)
        if step % 4 == 0:
            frames.append(u.copy())
    return np.array(frames), frames[-1], np.mean(frames, axis=0)


@idiom
def list_grown_by_adding(x):
    levels = [0.0]
    for item in x:
        levels += [levels[-1] + item]
        levels.extend((item, 1.0))
    return np.array(levels)


@idiom
def power_series(x):
    total = 0.0
    for k in range(len(x)):
        whole, rest = divmod(k, 3)
        total += (-1) ** k * x[0] ** k / 2.0**k + (1 << rest) * x[whole] + round(x[k])
        total += x[k >> 1]
    return total


@idiom
def until_it_converges(x):
    u, old = x.copy(), np.zeros_like(x)
    while not np.allclose(u, old) and np.linalg.norm(u - old) > 1e-3:
        old, u = u, np.cos(u)
    return u


@idiom
def flags_and_products(x):
    found, place = False, -1
    for k, item in enumerate(x):
        if not found and item > 0.7:
            found, place = True, k
    return x[place] * found + math.prod(1 + item for item in x) + all(item < 2 for item in x)


@idiom
def progress_reports(x):
    total = 0.0
    for t, item in enumerate(x):
        total += item
        if t % 50 == 0:
            print(f"step {t}: {total:.3f}")
    return total


@idiom
def appended_records(x):
    log = []
    for t, item in enumerate(x):
        log.append({"time": t, "tank": Tank(item)})
    return np.array([record["time"] * record["tank"].level for record in log]), log[-1]["time"]


@idiom
def complaints(x):
    total = 0.0
    for item in x:
        if item > 5:
            warnings.warn("too large", stacklevel=1)
        elif item > 0:
            logging.debug("item %s", item)
            LOG.debug(f"total {total}")
        total += item
    return total


@numba.njit
def _soft(item):
    return item if item > 0 else math.expm1(item)


@idiom
@numba.njit(parallel=True, fastmath=True)
def with_numba(x):
    out, total = np.empty(x.shape[0], dtype=np.float64), 0.0
    for i in numba.prange(x.size):
        for j in range(i):
            total += _soft(x[i] * x[j])
        out[i] = _soft(x[i])
    return total + out


def data(size, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, size)


def lines_of(f, *args):
    return len(fastad.explain(f, *args).ir.splitlines())


@pytest.fixture
def interpreted():
    with fastad.disable_jit(), warnings.catch_warnings(action="error"):
        yield


@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f.__name__)
def test_one_trace_of_one_size(f, interpreted):
    before = fastad.cache_info().traces
    for seed in range(3):
        x = data(20, seed)
        assert_same(fastad.jit(f)(x), plain(getattr(f, "py_func", f), x), ulps=4096)
    assert fastad.cache_info().traces == before + 1
    assert lines_of(f, data(90)) <= lines_of(f, data(20)) + 10


@pytest.mark.parametrize(
    "f", [recurrence_with_branches, appended_states, step_from_the_data, with_numba.py_func]
)
def test_derivatives(f):
    check(f, data(10))


def test_compiled_draws_and_lists():
    def f(x):
        return draws_on_a_condition(x), appended_on_a_condition(x), power_series(x)

    assert_same(fastad.jit(f)(data(20)), f(data(20)))


def table_of(size, dated):
    index = pd.date_range("2020-01-01", periods=size) if dated else None
    return pd.DataFrame({"a": data(size), "b": data(size, 1)}, index)


@pytest.mark.parametrize("dated", [False, True])
def test_labels_of_rows(dated, interpreted):
    def f(rate, table):
        level = 0.0
        for row in table.itertuples():
            level = rate * level + row.a * (row.Index.day if dated else row.Index)
        return level

    table = table_of(12, dated)
    assert_same(fastad.jit(f)(0.9, table), f(0.9, table))


def test_series_by_label(interpreted):
    def f(series, last):
        return sum(series[t] * series[t - 1] for t in range(2, last))

    short, long = (pd.Series(data(size)).diff().dropna() for size in (20, 90))
    assert_same(fastad.jit(f)(short, 20), f(short, 20))
    assert lines_of(f, long, 90) <= lines_of(f, short, 20) + 10
    with pytest.raises(KeyError, match="20"):
        fastad.jit(f)(short, 21)


@pytest.mark.parametrize("dated", [False, True])
def test_tables(dated, interpreted):
    def f(rate, table):
        level = 0.0
        for item in table["a"]:
            level = rate * level + item
        for a, b in zip(table.a, table["b"].values, strict=True):
            level = rate * level + a * b
        for t in range(len(table)):
            level = rate * level + table["a"].iloc[t]
        for row in table.itertuples():
            level = rate * level + row.a * row.b
        for a, b in table.itertuples(index=False):
            level = rate * level + a - b
        for _, row in table.iterrows():
            level = rate * level + row["a"] * row.b
        for row in table.to_numpy():
            level = rate * level + row[1]
        return level

    short, long = (table_of(size, dated) for size in (20, 90))
    assert_same(fastad.jit(f)(0.9, short), f(0.9, short))
    assert lines_of(f, 0.9, long) <= lines_of(f, 0.9, short) + 10
