"""What is not traced happens on each call, once, in order, and on real values."""

import collections
import contextlib
import dataclasses
import datetime
import io
import itertools
import logging
import random
import statistics
import sys
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.ndimage
import scipy.optimize
import scipy.special
import scipy.stats

import fastad
from oracle import assert_same
from refusals import refused

X = np.array([3.0, 1.0, 2.0, 1.0])


@dataclasses.dataclass
class Record:
    x: np.ndarray


PRINTS = {
    "record": lambda x: print(Record(x), f"{Record(x[0])}"),
    "values": lambda x: print(x, x[0], float(x[1]), [x[:2], {"k": x[0] > 2}], sep=" | ", end="!"),
    "f-string": lambda x: print(f"{x[0]:8.3f} {x!r} {x.sum()=} {int(x[0]):03d}"),
    "format": lambda x: print("{:.1e} {}".format(x[0], x), "at " + str(x[1])),  # noqa: UP032
    "rounded": lambda x: print(round(x[0] / 7, 3), np.round(x / 7, 2), x.tolist()),
    "stream": lambda x: sys.stdout.write(f"{x[0]}\n"),
    "file": lambda x: print(x, file=sys.stdout, flush=True),
    "padded": lambda x: print(f"{x[0] / 7!s:>25}|", str(x[1] / 8).ljust(8), "|"),
}


@pytest.mark.parametrize("name", PRINTS)
@pytest.mark.parametrize("transform", [fastad.jit, fastad.grad, fastad.hessian])
def test_print_shows_what_python_does(name, transform, capsys):
    f = lambda x: (PRINTS[name](x), x @ x)[1]
    for x in (X, X * 2, X * 3):
        f(x)
        expected = capsys.readouterr().out
        transform(f)(x)
        assert capsys.readouterr().out == expected
    assert fastad.cache_info().traces == (3 if name == "padded" else 1)


def test_percent_formatting(route, capsys):
    f = lambda x: (print("%.2f" % x, "%(a)s" % {"a": x}), x * x)[1]  # noqa: UP031
    transform = fastad.grad if route == "source" else fastad.jit
    for x in (1.0, 2.0):
        transform(f)(x)
    assert capsys.readouterr().out == "1.00 1.0\n2.00 2.0\n"


def test_print_shows_an_array_as_it_was_then(capsys):
    def f(x):
        y = x * 2
        text = f"{y}"
        print(y)
        y[0] = 0
        print(text, y)

    fastad.jit(f)(np.ones(2))
    assert capsys.readouterr().out == "[2. 2.]\n[2. 2.] [0. 2.]\n"


def test_print_under_vmap_runs_for_each_element_in_turn(capsys):
    f = lambda x: (print("a", x), print("b", x), x)[2]
    fastad.vmap(fastad.grad(f))(np.array([1.0, 2.0]))
    assert capsys.readouterr().out == "a 1.0\nb 1.0\na 2.0\nb 2.0\n"


def test_effects_before_a_changed_branch_happen_once(capsys):
    counter = itertools.count()

    def f(x):
        print("before", next(counter))
        if x > 0:
            print("positive")
        print("after", len(f"{x}"), next(counter))

    for x in (1.0, -1.0, 2.0):
        fastad.jit(f)(x)
    expected = "before 0 positive after 3 1 before 2 after 4 3 before 4 positive after 3 5"
    assert capsys.readouterr().out.split() == expected.split()


def test_logging_warnings_and_streams(caplog):
    stream, logger = io.StringIO(), logging.getLogger("model")

    def f(x):
        logger.warning("at %.1f", x)
        warnings.warn(f"at {x}", UserWarning, stacklevel=1)
        stream.write(f"{x};")
        return x * x

    for x in (1.0, 2.0):
        with pytest.warns(UserWarning, match=f"at {x}"):
            assert fastad.grad(f)(x) == 2 * x
    assert caplog.messages == ["at 1.0", "at 2.0"]
    assert stream.getvalue() == "1.0;2.0;"


def test_redirected_output():
    def f(x):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            print(x)
        return stream.getvalue()

    assert [fastad.jit(f)(x) for x in (1.0, 2.0)] == ["1.0\n", "2.0\n"]


def test_lock_is_released_when_the_program_fails():
    lock = threading.Lock()

    @fastad.jit
    def f(i):
        with lock:
            return X[i] if i else lock.locked()

    assert [f(np.array(i)) for i in (2, 0)] == [2.0, True]
    with pytest.raises(IndexError):
        f(np.array(9))
    assert not lock.locked()


def test_function_that_a_library_calls_may_not_change_what_is_traced():
    calls = []

    def residual(t):
        calls.append(t)
        return t - 1

    with refused("changed a variable or an array", "toms748"):
        fastad.jit(lambda: scipy.optimize.toms748(residual, 0, 3) * len(calls))()


class Dice(random.Random):
    def roll(self):
        return self.randint(1, 1000)


def shuffled(rng):
    order = np.arange(5.0)
    rng.shuffle(order)
    return order


DRAWS = {
    "generator": (np.random.default_rng, lambda rng: rng.normal(size=3)),
    "in place": (np.random.default_rng, shuffled),
    "branch": (np.random.default_rng, lambda rng: rng.random() if rng.random() < 0.5 else 7.0),
    "size": (np.random.default_rng, lambda rng: rng.random(rng.integers(1, 4))),
    "index": (np.random.default_rng, lambda rng: X[rng.choice(4, 2)]),
    "legacy": (np.random.RandomState, lambda rng: rng.rand(2)),
    "global": (np.random.seed, lambda _: np.random.normal(size=2) + np.random.rand()),
    "scipy": (np.random.seed, lambda _: scipy.stats.norm.rvs(size=2)),
    "standard library": (random.seed, lambda _: random.gauss(0, 1) + random.random()),
    "subclass": (Dice, lambda dice: dice.roll()),
    "seeded inside": (int, lambda _: np.random.default_rng(1).normal(size=2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_draws_are_those_of_plain_python(name):
    make, draw = DRAWS[name]
    f = lambda x, rng: x * np.sum(draw(rng) * np.float64(1.5))
    rng = make(0)
    expected = [f(1.0, rng) for _ in range(8)]
    rng = make(0)
    assert_same([fastad.grad(f)(1.0, rng) for _ in range(8)], expected)


def test_each_element_of_a_vmap_has_its_own_draw():
    rng = np.random.default_rng(0)
    f = fastad.vmap(lambda x: x + rng.random())
    assert_same(np.stack([f(np.zeros(3)), f(np.zeros(3))]), np.random.default_rng(0).random((2, 3)))


@pytest.mark.parametrize(
    "clock", [time.perf_counter, time.time_ns, lambda: datetime.datetime.now().timestamp()]
)
def test_clock_is_read_on_each_call(clock):
    f = fastad.jit(lambda: clock())
    for _ in range(3):
        assert clock() <= f() <= clock()


CURVE = scipy.interpolate.KroghInterpolator([0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 0.0, 2.0])
UNLISTED = {
    "array": lambda d: scipy.ndimage.zoom(d, 2),
    "scalar": lambda d: np.percentile(d, q=30, method="hazen"),
    "tuple": lambda d: np.histogram(d, bins=2)[1],
    "changing shape": lambda d: np.unique(d, return_counts=True)[0],
    "record": lambda d: scipy.stats.theilslopes(X, d).slope,
    "ufunc": lambda d: scipy.special.struve(1.5, d),
    "through complex numbers": lambda d: scipy.special.erf(d + 1j).real,
    "standard library": lambda d: statistics.quantiles(d.tolist())[0],
    "captured object": lambda d: CURVE(d),
    "new object": lambda d: scipy.interpolate.KroghInterpolator(np.arange(4), d)(0.5),
    "closure": lambda d: scipy.optimize.toms748(lambda t: t**3 - d[0], 0, 9),
    "pandas": lambda d: pd.DataFrame({"d": d}).round(9)["d"].to_numpy(),
}


@pytest.mark.parametrize("name", UNLISTED)
def test_unlisted_function_of_data(name):
    g = fastad.grad(lambda a, d: a * np.sum(UNLISTED[name](d)))
    for d in (X, np.array([4.0, 5.0, 6.0, 0.5]), X):
        assert_same(g(1.0, d), np.float64(np.sum(UNLISTED[name](d))))


@pytest.mark.parametrize("name", UNLISTED)
@pytest.mark.parametrize("transform", [fastad.grad, fastad.jacfwd])
def test_unlisted_function_never_drops_a_derivative(name, transform):
    with refused("has no derivative rule", "lambda d:"):
        transform(lambda d: np.sum(UNLISTED[name](d)))(X)


def test_unlisted_function_may_steer_or_see_a_stopped_value():
    def f(x):
        kept = x > np.percentile(x, 50)
        return np.sum(x[kept]) * np.percentile(fastad.stop_gradient(x), 100)

    assert_same(fastad.grad(f)(X), np.array([3.0, 0.0, 3.0, 0.0]))


def test_unlisted_function_that_writes_to_its_argument():
    def f(x):
        y = x * 2
        np.put(y, [0], [x[1]])
        return y

    for x in (np.array([1.0, 2.0]), np.array([1.0, 5.0])):
        assert_same(fastad.jit(f)(x), f(x))


def test_view_from_an_unlisted_function_is_not_mistaken_for_a_copy():
    def f(x):
        y = x * 2
        np.trim_zeros(y)[0] = 7.0
        return y

    with refused("may share memory", ""):
        fastad.jit(f)(X)


def test_change_to_a_copied_container_is_refused():
    def f(x):
        order = list(range(30))
        random.Random(0).shuffle(order)
        return x * order[0]

    with refused("of which it has a copy", "shuffle(order)"):
        fastad.jit(f)(1.0)


def test_exception_passes_through_after_a_valid_call():
    f = fastad.jit(lambda q: np.percentile(X, q))
    assert f(100.0) == 3.0
    with pytest.raises(ValueError, match="range"):
        f(200.0)
    assert fastad.cache_info().traces == 1


@pytest.mark.parametrize("points", [(100.0, 200.0, 0.0), (200.0, 100.0, 300.0)])
def test_exception_may_be_caught(points):
    def f(q):
        try:
            return np.percentile(X, q)
        except ValueError:
            return -1.0

    assert [fastad.jit(f)(q) for q in points] == [f(q) for q in points]


def test_result_whose_shape_differs_between_mapped_elements_is_refused():
    with refused("numpy.unique", "np.unique(row)"):
        fastad.vmap(lambda row: np.unique(row).sum())(
            X.reshape(2, 2)[:, [1, 1]] + np.eye(2) * [1, 0]
        )


def holding(*items):
    holder = np.empty(len(items), object)
    for k, item in enumerate(items):
        holder[k] = item
    return holder


def test_a_write_to_what_an_untraced_object_gave_is_not_lost():
    def f(x):
        holder = holding(2 * x)
        holder[0][0] = 5.0
        return holder[0].sum()

    with refused("an untraced object also holds", "holder[0][0] = 5.0"):
        fastad.jit(f)(X)


def test_nor_a_write_to_what_it_was_given():
    recent = collections.deque(maxlen=3)

    def f(x):
        recent.append(y := 2 * x)
        y += 1
        return y

    with refused("an untraced object also holds", "y += 1"):
        fastad.jit(f)(X)


def test_nor_a_change_to_a_dict_in_it():
    def f(x):
        holder = holding({"count": 0})
        for item in x:
            holder[0]["count"] += item > 1
        return holder[0]["count"]

    with refused("an untraced object also holds", 'holder[0]["count"] +='):
        fastad.jit(f)(X)


def test_a_write_that_reaches_the_object_or_does_not_concern_it_is_made():
    def f(x):
        holder = holding(2 * x, y := 3 * x)
        for _ in range(12):
            holder[0] += x
        fresh = np.stack(holder)
        fresh[0] *= 2
        y += 1
        return fresh + y

    assert_same(fastad.jit(f)(X), f(X))


def test_a_write_to_one_field_of_a_result_leaves_the_others_readable():
    def f(x, reads_it_again):
        fit = scipy.optimize.lsq_linear(np.diag(x), x * x)
        weights = fit.x
        weights /= weights.sum()
        return fit.x if reads_it_again else weights + fit.cost

    assert_same(fastad.jit(f)(X, False), f(X, False))
    with refused("an untraced object also holds", "weights /="):
        fastad.jit(f)(X, True)
