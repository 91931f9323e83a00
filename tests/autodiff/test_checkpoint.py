"""`checkpoint` changes what reverse mode stores, and nothing else."""

import collections
import contextlib
import dataclasses
import math
import types

import numpy as np
import pandas as pd
import pytest

import fastad
from oracle import assert_same, check, slope

X = np.array([0.3, -0.7, 1.1, 0.5])
# A shorter loop would be unrolled.
LONG = 9


def unchanged(f):
    return f


def step(u):
    return u + 0.1 * np.sin(u * np.roll(u, 1))


def function(wrap, x):
    return np.sum(wrap(step)(x) ** 2)


def whole_function(wrap, x):
    return wrap(lambda x: np.sum(np.exp(step(x))))(x)


def in_a_loop(wrap, x):
    for _ in range(LONG):
        x = wrap(step)(x)
    return np.sum(x * x)


def in_a_while(wrap, x):
    while np.sum(x * x) < 2.2:
        x = wrap(step)(x * 1.02)
    return np.sum(np.sin(x))


def in_a_branch(wrap, x):
    total = 0.0
    for k in range(LONG):
        if x[i := k % 4] > 0:
            total += wrap(lambda y: np.sum(np.sin(y * x)))(x[i])
    return total


def around_a_loop(wrap, x):
    def stretch(u, steps):
        for _ in range(steps):
            u = step(u)
        return u

    for k in range(LONG):
        x = wrap(stretch)(x, k % 3)
    return np.sum(x * x)


def around_a_while(wrap, x):
    def root(a):
        guess = 1.0
        while abs(guess * guess - a) > 1e-14:
            guess = (guess + a / guess) / 2
        return guess

    return sum(wrap(root)(2 + each) for each in x)


def nested(wrap, x):
    @wrap
    def stretch(u):
        for _ in range(3):
            u = wrap(step)(u)
        return u

    for _ in range(LONG):
        x = stretch(x)
    return np.sum(x * x)


def writes_its_argument(wrap, x):
    @wrap
    def relax(u):
        for i in range(1, len(u)):
            u[i] += math.sin(u[i - 1] * u[i])

    u = x.copy()
    relax(u)
    for _ in range(LONG):
        relax(u)
    return np.sum(u * x)


def writes_a_row(wrap, x):
    @wrap
    def advance(new, old):
        new[:] = step(old)

    history = np.zeros((LONG + 1, len(x)))
    history[0] = x
    for t in range(LONG):
        advance(history[t + 1], history[t])
    return np.sum(history**2)


def writes_a_closure(wrap, x):
    u = x.copy()

    @wrap
    def advance(i):
        u[i] *= math.cos(u[i - 1] * x[i])
        return u[i] ** 2

    total = 0.0
    for i in range(LONG):
        total += advance(i % 4)
    return total + np.sum(u)


def returns_its_argument(wrap, x):
    @wrap
    def double(u):
        u *= np.cos(u)
        return u, u[1:]

    u = x.copy()
    same, tail = double(u)
    same[0] *= 3
    tail[1] *= same[0]
    return np.sum(u * u) + np.sum(tail)


def swaps_buffers(wrap, x):
    @wrap
    def stretch(u, new):
        for _ in range(3):
            new[:] = step(u)
            u, new = new, u
        return u, new

    u, new = x.copy(), np.zeros_like(x)
    for _ in range(LONG):
        u, new = stretch(u, new)
    return np.sum(u * new)


def returns_shared_memory(wrap, x):
    @wrap
    def make(u):
        y = step(u)
        return y, y[::2], y

    for _ in range(LONG):
        y, evens, same = make(x)
        evens *= math.cos(y[1])
        same[1] += x[0]
        x = y
    return np.sum(x * x)


def returns_a_list(wrap, x):
    @wrap
    def path(u):
        states = [u]
        for _ in range(12):
            states.append(step(states[-1]))
        return states

    return np.sum(np.array(path(x)) ** 2)


def appends_to_an_outer_list(wrap, x):
    seen = []

    @wrap
    def stretch(u):
        for _ in range(LONG):
            u = step(u)
            seen.append(u[0] * u[1])
        return u

    for _ in range(LONG):
        x = stretch(x)
    return np.sum(np.array(seen) ** 2)


def sets_an_attribute(wrap, x):
    model, total = types.SimpleNamespace(u=x), 0.0

    @wrap
    def advance(model):
        nonlocal total
        model.u = step(model.u)
        total += model.u[0] ** 2

    for _ in range(LONG):
        advance(model)
    return total * np.sum(model.u)


def returns_a_broadcast(wrap, x):
    return np.sum(wrap(lambda u: np.broadcast_to(step(u), (2, 4)))(x) * x)


def raises_and_is_caught(wrap, x):
    @wrap
    def fail(u):
        u *= np.sin(u)
        raise KeyError

    u = x.copy()
    with contextlib.suppress(KeyError):
        fail(u)
    return np.sum(u * u)


def trees(wrap, x):
    @wrap
    def advance(state, *, rate, name):
        u, count = state["u"], state["count"]
        return {"u": step(u) * rate, "count": count + 1}, (name, None, u[0] > 0)

    state = {"u": x, "count": 0}
    for _ in range(LONG):
        state, (name, _, is_positive) = advance(state, rate=x[2], name="run")
    return np.sum(state["u"]) * state["count"] * len(name) * is_positive


def masks(wrap, x):
    positive = wrap(lambda y: np.sin(y[y > 0]))(x)
    return np.sum(positive**2) + wrap(lambda y: np.sum(np.exp(y * y)))(positive)


def ignores_the_parameters(wrap, x):
    return np.sum(wrap(step)(np.arange(4.0)) * x * x)


CASES = [
    function,
    whole_function,
    in_a_loop,
    in_a_while,
    in_a_branch,
    around_a_loop,
    around_a_while,
    nested,
    writes_its_argument,
    writes_a_row,
    writes_a_closure,
    returns_its_argument,
    swaps_buffers,
    returns_shared_memory,
    returns_a_list,
    appends_to_an_outer_list,
    sets_an_attribute,
    returns_a_broadcast,
    raises_and_is_caught,
    trees,
    masks,
    ignores_the_parameters,
]
DIRECTION = np.array([0.5, 1.0, -0.25, 0.75])


def derivatives(f, x):
    gradient, both = fastad.grad(f), np.stack([x, 1.01 * x])
    return (
        *fastad.value_and_grad(f)(x),
        fastad.jvp(f, (x,), (DIRECTION,))[1],
        fastad.hvp(f)(x, DIRECTION),
        fastad.grad(lambda x: gradient(x) @ DIRECTION)(x),
        fastad.vmap(gradient)(both),
        fastad.grad(lambda rows: np.sum(fastad.vmap(f)(rows)))(both),
    )


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sampled(2)
def test_derivatives_are_unchanged(case):
    with fastad.disable_jit():
        expected = derivatives(lambda x: case(unchanged, x), X)
        assert_same(derivatives(lambda x: case(fastad.checkpoint, x), X), expected)
    assert_same(expected[0], case(unchanged, X))
    assert expected[2] == pytest.approx(slope(lambda x: case(unchanged, x), X, DIRECTION), 1e-7)


def test_compiled_gradients_are_unchanged():
    cases = [in_a_while, in_a_branch, around_a_loop, writes_its_argument, writes_a_row, masks]

    def gradients(wrap, x):
        return [fastad.value_and_grad(lambda x, case=case: case(wrap, x))(x) for case in cases]

    with fastad.disable_jit():
        expected = gradients(unchanged, X)
    assert_same(fastad.jit(gradients)(fastad.checkpoint, X), expected)


def test_compiled_under_every_transform():
    check(lambda x: nested(fastad.checkpoint, x), X)


def test_outside_a_transform_it_is_the_function():
    assert_same(fastad.checkpoint(step)(X), step(X))
    assert fastad.checkpoint(step).__name__ == "step"
    with pytest.raises(TypeError, match="expected a function"):
        fastad.checkpoint(3)


@dataclasses.dataclass(slots=True)
class State:
    u: np.ndarray


Pair = collections.namedtuple("Pair", "state series")


def test_results_keep_their_classes():
    def f(x, series):
        pair = fastad.checkpoint(lambda: Pair(State(np.sin(x)), series * np.cos(x)))()
        return np.sum(pair.state.u) + pair.series.sum()

    with fastad.disable_jit():
        assert_same(fastad.grad(f)(X, pd.Series(DIRECTION)), np.cos(X) - DIRECTION * np.sin(X))


def test_write_reaches_the_caller_once():
    @fastad.checkpoint
    def f(x, tally):
        tally += x
        return np.sum(np.sin(x * tally))

    tally = np.ones(4)
    gradient = fastad.grad(f)(X, tally)
    assert_same(tally, 1 + X)
    assert_same(gradient, np.cos(X * (1 + X)) * (1 + 2 * X))


@pytest.mark.parametrize("order", [1, 2])
def test_print_happens_once(order, capsys):
    @fastad.checkpoint
    def stretch(y, t):
        print("stretch", t)
        for k in range(LONG):
            print("step", k)
            y = math.sin(y * y)
        return y

    def f(y):
        for t in range(LONG):
            y = stretch(y, t)
        return y

    (fastad.grad(f) if order == 1 else fastad.grad(fastad.grad(f)))(0.9)
    steps = [f"step {k}" for k in range(LONG)]
    lines = [line for t in range(LONG) for line in (f"stretch {t}", *steps)]
    assert capsys.readouterr().out.splitlines() == lines


def test_python_function_is_not_called_again():
    draws = iter([2.0, 3.0, 5.0])
    noise = fastad.primitive(lambda: next(draws), result_like=1.0)
    f = fastad.checkpoint(lambda y: math.sin(y * noise()))
    assert_same(fastad.value_and_grad(f)(0.5), (math.sin(1.0), 2 * math.cos(1.0)))


def test_error_inside_is_raised():
    gradient = fastad.grad(fastad.checkpoint(lambda x, k: np.sin(x[k])))
    with pytest.raises(IndexError):
        gradient(X, np.array(7))
    assert_same(gradient(X, np.array(1)), np.cos(X) * [0, 1, 0, 0])


def whole_arrays(u, steps):
    for _ in range(steps):
        u = step(u)
    return u


def in_place(u, steps):
    for _ in range(steps):
        for i in range(1, len(u)):
            u[i] += 0.1 * math.sin(u[i - 1] * u[i])
    return u


def states_held(stretch, wrap, *counts):
    """Memory in units of one state, with a loop and a wrapped call for each count but the last."""

    def run(u, counts):
        if len(counts) == 1:
            return stretch(u, counts[0])
        for _ in range(counts[0]):
            u = wrap(run)(u, counts[1:])
        return u

    # Counts that changed since an earlier trace would be inputs, and the tapes' sizes unknown.
    fastad.clear_cache()
    start = np.ones(1000)
    gradient = fastad.grad(lambda x: np.sum(run(x.copy(), counts) ** 2))
    report = fastad.explain(gradient, start)
    assert all(None not in each.shape for each in report.temporaries)
    return report.temporary_bytes / start.nbytes


@pytest.mark.parametrize("stretch", [whole_arrays, in_place])
def test_square_root_of_the_steps_is_held(stretch):
    assert states_held(stretch, unchanged, 100, 100) >= 100 * 99
    assert states_held(stretch, fastad.checkpoint, 100, 100) < 5 * 100
    assert states_held(stretch, fastad.checkpoint, 1000, 1000) < 5 * 1000


def test_each_level_of_nesting_takes_a_further_root():
    assert states_held(whole_arrays, fastad.checkpoint, 100, 100, 100) < 5 * 100


def test_second_order_holds_as_few_states():
    def f(u):
        for _ in range(100):
            u = fastad.checkpoint(whole_arrays)(u, 100)
        return np.sum(u * u)

    def reverse_twice(u, v):
        return fastad.grad(lambda u: fastad.grad(f)(u) @ v)(u)

    u = np.ones(1000)
    for product in (fastad.hvp(f), reverse_twice):
        assert fastad.explain(product, u, u).temporary_bytes < 20 * 100 * u.nbytes


def test_step_between_rows_stores_one_row():
    @fastad.checkpoint
    def advance(history, t):
        history[t + 1] = step(history[t])

    def f(u):
        history = np.zeros((201, len(u)))
        history[0] = u
        for t in range(200):
            advance(history, t)
        return np.sum(history**2)

    u = np.ones(1000)
    assert fastad.explain(fastad.grad(f), u).temporary_bytes < 5 * 200 * u.nbytes


@pytest.mark.parametrize("case", [returns_a_list, appends_to_an_outer_list, sets_an_attribute])
def test_value_that_leaves_in_an_object_unrolls_nothing(case):
    report = fastad.explain(fastad.grad(lambda x: case(fastad.checkpoint, x)), X)
    assert "recomputed" in report.ir
    assert report.ir.count("= sin ") < LONG
