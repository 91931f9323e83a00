"""What a function assigns outside itself is there after each call, as it is in plain Python."""

import collections
import copy
import dataclasses
import functools
import sys
import types

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import fastad
from fastad.ir.interpreter import interpreting
from oracle import assert_same
from refusals import refused

X = np.array([0.3, -1.2, 0.8])
POINTS = [X, 2 * X, 0.5 * X, X[::-1].copy(), 0.1 * X]
CALLS, LAST = 0, None


class Model:
    def __init__(self):
        self.calls, self.best, self.best_x, self.history = 0, np.inf, None, []
        self.options, self.tally, self.u = {"rate": 1.0}, [0, 0.0], np.ones(3)
        self.counts, self._scale = collections.defaultdict(int), 1.0

    @property
    def scale(self):
        return self._scale

    @scale.setter
    def scale(self, value):
        self._scale = np.exp(value)

    @functools.cached_property
    def double(self):
        return 2 * self.calls

    def set_params(self, x):
        self.a, self.b = x[0], x[1:]
        return self

    def step(self):
        self.flux = np.sin(self.u)
        self.u = self.u + 0.01 * self.a * self.flux


def parameters(x, m):
    m.set_params(x).scale = x[2]
    return m.scale * np.sum(m.a * m.b**2)


def by_name(x, m):
    for name, value in zip("abc", x, strict=True):
        setattr(m, name, value)
    return vars(m)["a"] * copy.copy(m).b * m.c * hasattr(m, "c")


def counter(x, m):
    m.calls += 1
    return np.sum(x**2) * m.calls * m.double


def best_so_far(x, m):
    loss = np.sum(x**2)
    if loss < m.best:
        m.best, m.best_x = loss, x.copy()
    return loss


def history(x, m):
    y = np.cos(x)
    m.history.append({"call": len(m.history), "loss": float(y.sum()), "y": y})
    y *= 2
    return m.history[-1]["loss"] * len(m.history)


def history_in_a_loop(x, m):
    total = 0.0
    for k in range(40):
        total += np.sin(k * x[0])
        m.calls += 1
        if total > 0.5:
            m.history.append(total)
    m.history += [1.0, 2.0]
    return total


def items(x, m):
    m.options["rate"] = x[0]
    m.options.update(shift=x[1])
    m.tally[0] += 1
    m.tally[-1] += x[2]
    m.counts["calls"] += 1
    return m.options["rate"] * m.options.setdefault("shift", 5.0)


def simulation(x, m):
    m.set_params(x).u = np.zeros(3)
    m.u[1:] = x[1:]
    m.states = []
    for _ in range(30):
        m.step()
        m.states.append(m.u[1])
    return np.sum(m.u**2) + sum(m.states)


def assigned_first_in_a_loop(x, m):
    total = 0.0
    for k in range(12):
        m.best = np.sin(k * x[0])
        total += m.best
    return total


def path_that_changes(x, m):
    m.calls += 1
    m.label = "large" if np.sum(x**2) > 1 else None
    return np.sum(x**3) * m.calls


def append_that_never_runs(x, m):
    if x[0] > 100:
        m.tally.append(1)
    return len(list(m.tally)) * np.sum(x**2)


def history_that_is_tested_and_reset(x, m):
    scale = 2.0 if m.history else 1.0
    m.history.append(x[0])
    if x[0] > 0.7:
        m.history = []
    return scale * np.sum(x**2)


def key_that_changes(x, m):
    m.options[m.calls % 2] = x[0]
    m.calls += 1
    return np.sum(x**2)


CASES = [parameters, by_name, counter, best_so_far, history, history_in_a_loop, items]
CASES += [simulation, assigned_first_in_a_loop, path_that_changes]


def state(model):
    return {k: dict(x) if isinstance(x, dict) else x for k, x in sorted(vars(model).items())}


def compare(f, transform):
    plain, traced, compiled = Model(), Model(), transform(f)
    for x in POINTS:
        steps, before = 1e-6 * np.eye(3), plain
        at = lambda y, before=before: f(y, copy.deepcopy(before))
        gradient = np.array([at(x + h) - at(x - h) for h in steps]) / 2e-6
        found, value = compiled(x, traced), f(x, plain)
        if transform is fastad.jit:
            assert_same(found, value)
        elif transform is not fastad.hessian:
            np.testing.assert_allclose(found, gradient, rtol=1e-6, atol=1e-7)
        assert_same(state(traced), state(plain))
        assert type(traced.calls) is int


@pytest.mark.parametrize("transform", [fastad.jit, fastad.grad, fastad.jacfwd, fastad.hessian])
@pytest.mark.parametrize("f", CASES)
def test_state_after_each_call_is_pythons(f, transform, route):
    if f is best_so_far and route == "no source" and transform is not fastad.jit:
        # With one arm unseen, this could be a cache.
        with refused("kept from an earlier call", "if loss < m.best"):
            compare(f, transform)
    else:
        compare(f, transform)


@pytest.mark.parametrize(
    "f", [append_that_never_runs, history_that_is_tested_and_reset, key_that_changes]
)
def test_containers_are_pythons(f):
    compare(f, fastad.grad)


def test_list_may_be_appended_to_on_one_call_and_read_on_another():
    @fastad.jit
    def f(items, appends):
        return items.append(1.5) if appends else sum(items)

    items = []
    assert [f(items, appends) for appends in (True, False, True, False)] == [None, 1.5, None, 3.0]


def test_loop_may_append_an_outside_object():
    def f(x, m):
        for k in range(12):
            m.history.append((m, k * x[0]))

    model = Model()
    fastad.jit(f)(X, model)
    assert model.history == [(model, k * X[0]) for k in range(12)]


def test_gradient_stores_a_table():
    def f(x, m):
        m.table = pd.DataFrame({"square": x**2})
        return x.sum()

    model = Model()
    fastad.grad(f)(X, model)
    pd.testing.assert_frame_equal(model.table, pd.DataFrame({"square": X**2}))


def test_random_draw_may_go_with_a_store():
    model = Model()
    gradient = fastad.grad(lambda x, m: counter(x, m) + np.random.rand())(X, model)
    assert_same((gradient, model.calls), (4 * X, 1))


@pytest.mark.sampled(5)
@pytest.mark.parametrize("route", ["source"], indirect=True)
@pytest.mark.parametrize("f", CASES)
def test_compiled_state_is_pythons(f):
    token = interpreting.set(False)
    try:
        compare(f, fastad.grad)
    finally:
        interpreting.reset(token)


@pytest.mark.parametrize("route", ["source"], indirect=True)
@pytest.mark.parametrize("f", CASES[:-1])
def test_state_that_changes_on_each_call_needs_few_traces(f):
    fastad.clear_cache()
    model, gradient = Model(), fastad.grad(f)
    for k in range(10):
        gradient(X / (1 + k), model)
    assert fastad.cache_info().traces <= 3


@pytest.mark.parametrize("route", ["source"], indirect=True)
@pytest.mark.parametrize("f", [history_in_a_loop, simulation])
def test_loop_that_stores_is_not_unrolled(f):
    model = Model()
    model.flux = np.zeros(3)
    assert str(fastad.explain(f, X, model).ir).count("sin") < 3


def read_globals():
    return CALLS + globals()["CALLS"] + sys.modules[__name__].CALLS


def counting(x):
    global CALLS, LAST
    for _ in range(20):
        CALLS += 1
    LAST = 2 * x
    counting.calls += 1
    return np.sum(LAST) * read_globals()


class LazyModule(collections.deque):
    """Libraries put such objects in `sys.modules`, and they concern only those who look them up."""


def test_globals_and_attributes_of_functions(monkeypatch):
    monkeypatch.setitem(sys.modules, "lazy", LazyModule())
    monkeypatch.setitem(globals(), "CALLS", 0)
    monkeypatch.setitem(globals(), "LAST", None)
    monkeypatch.setattr(counting, "calls", 0, raising=False)
    for k, x in enumerate(POINTS, 1):
        assert_same(fastad.grad(counting)(x), np.full(3, 120.0 * k))
        assert_same((CALLS, LAST, counting.calls), (20 * k, 2 * x, k))


def closures():
    count = 0

    def advance(x):
        nonlocal count
        for each in np.tile(x, 4):
            if each > 0:
                count += 1

    return advance, lambda: count


@pytest.mark.parametrize("order", [1, -1])
def test_closures_may_or_may_not_share_a_variable(order):
    f = fastad.jit(lambda x, advance, read: (advance(x), read())[1])
    (advance, read), (_, other) = closures(), closures()
    for k, reader in enumerate([read, other, read, other, read][::order], 1):
        assert f(X, advance, reader) == (8 * k if reader is read else 0)
    assert (read(), other()) == (40, 0)


def test_two_objects_that_become_one():
    def f(x, a, b):
        a.value = x
        return b.value

    a, b = types.SimpleNamespace(value=1.0), types.SimpleNamespace(value=1.0)
    assert [fastad.jit(f)(2.0, a, b), fastad.jit(f)(3.0, b, b)] == [1.0, 3.0]


def test_stored_objects_are_shared_as_in_python():
    def f(x, m, data):
        m.u = m.same = x * 2
        m.head, m.turned = m.u[:2], m.u[::-1].reshape(3, 1).T
        m.first = m.second = [x[0]]
        m.data, m.rates = data, m.options

    model, data = Model(), np.zeros(2)
    fastad.jit(f)(X, model, data)
    assert model.u is model.same and model.first is model.second
    assert model.data is data and model.rates is model.options
    model.u += 1
    assert_same((model.head, model.turned), (2 * X[:2] + 1, 2 * X[None, ::-1] + 1))


def test_change_after_a_gradient_reaches_what_it_stored():
    def inner(x, m):
        m.tally = [1]
        m.history.append(x[0])
        return x.sum()

    def outer(x, m):
        m.history.append(0.0)
        fastad.grad(inner)(x, m)
        m.tally.append(len(m.history))
        m.history.append(1.0)

    model = Model()
    fastad.jit(outer)(X, model)
    assert (model.tally, model.history) == ([1, 2], [0.0, X[0], 1.0])


def test_each_gradient_of_a_descent_appends():
    def loss(x, m):
        m.history.append(x[0])
        return np.sum(x**2)

    def descend(x, m):
        for _ in range(3):
            x = x - 0.25 * fastad.grad(loss)(x, m)

    model = Model()
    fastad.jit(descend)(X, model)
    assert_same(model.history, [X[0], X[0] / 2, X[0] / 4])


def test_record_may_be_completed_after_a_gradient():
    @fastad.jit
    def f(x, m, loss):
        m.history.append(record := {})
        record["slope"] = fastad.grad(loss)(x, m)

    model = Model()
    f(X, model, lambda x, m: np.sum(x**2))
    with refused("changes what it appended", "m.history.append(record"):
        f(X, model, counter)
    assert_same(model.history, [{"slope": 2 * X}])


def test_call_that_raises_stores_nothing():
    def f(x, m, k):
        m.calls += 1
        return x[k]

    model = Model()
    with pytest.raises(IndexError):
        for k in range(4):
            fastad.grad(f)(X, model, k)
    assert model.calls == 3


def test_row_by_row_function_stores_for_each_row():
    def f(x, m):
        return np.apply_along_axis(lambda row: counter(row, m), 1, np.outer(x, x)).sum()

    compare(f, fastad.grad)


def cached(x, m):
    if m.best_x is None or np.any(x != m.best_x):
        m.best_x, m.best = x.copy(), np.sum(x**2)
    return m.best


def cached_with_a_label(x, m):
    if m.best_x is None or np.any(x != m.best_x):
        m.best_x, m.best, m.label = x.copy(), np.sum(x**2), "fresh"
    return m.best


def cached_in_a_tuple(x, m):
    if m.options["last"][0] != x[0]:
        m.options["last"] = x[0], x[0] ** 2
    return m.options["last"][1]


@pytest.mark.parametrize("f", [cached, cached_with_a_label, cached_in_a_tuple])
def test_cached_result_is_not_taken_for_a_constant(f, route):
    model = Model()
    model.options["last"] = 0.0, 0.0
    assert fastad.jit(f)(X, model) == fastad.jit(f)(X, model) == f(X, model)
    with refused("kept from an earlier call", "m."):
        # Without source, only a miss shows that there is a cache.
        for x in [X] if route == "source" else [2 * X, 2 * X]:
            fastad.grad(f)(x, model)


def test_result_cached_in_an_object_is_not_taken_for_a_constant():
    def f(x, m):
        if m.calls % 2 == 0:
            m.kept = Slotted(np.sum(x**2))
        m.calls += 1
        return m.kept.a

    model = Model()
    assert_same(fastad.grad(f)(X, model), 2 * X)
    with pytest.raises(fastad.UnsupportedError, match="kept from an earlier call"):
        fastad.grad(f)(X, model)


def test_value_stored_without_its_derivative_may_be_read():
    def f(x, m):
        previous, m.u = m.u, fastad.stop_gradient(x)
        return x @ previous

    model = Model()
    assert_same([fastad.grad(f)(x, model) for x in POINTS[:3]], [np.ones(3), *POINTS[:2]])


def changes_for_a_while(x, m):
    before, m.calls = m.calls, 5
    seen, m.calls = peek(m), before
    return seen


def sets_a_global_for_a_library(x, m):
    global LAST
    LAST = 3.0
    return scipy.optimize.minimize(lambda y: (y[0] - LAST) ** 2, [0.0]).x


def counts_within_a_library(x, m):
    def loss(y):
        global CALLS
        CALLS += 1
        return y @ y

    return scipy.optimize.minimize(loss, x).x


def stores_closures(x, m):
    m.advance, m.read = closures()


def deleter():
    kept = 1.0

    def delete(x, m):
        nonlocal kept
        del kept

    return delete


@functools.lru_cache(0)
def peek(m):
    return m.calls


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x, m: fastad.vmap(lambda y: counter(y, m))(x), "under a vmap"),
        (lambda x, m: fastad.vmap(fastad.grad(history), (0, None))(x, m), "under a vmap"),
        (lambda x, m: (counter(x, m), print(m)), "would see the old value"),
        (lambda x, m: (counter(x, m), peek(m)), "would see the old value"),
        (lambda x, m: (counter(x, m), fastad.primitive(lambda: m.calls)()), "see the old value"),
        (lambda x, m: (history(x, m), m.history[0]), "also reads"),
        (lambda x, m: (history(x, m), np.array(m.history)), "also reads"),
        (lambda x, m: (history(x, m), [1, *m.history]), "also reads"),
        (lambda x, m: (fastad.grad(counter)(x, m), m.calls), "had returned"),
        (changes_for_a_while, "would see the old value"),
        (sets_a_global_for_a_library, "would see the old value"),
        (counts_within_a_library, "would run untraced"),
        (stores_closures, "its own copy of `count`"),
        (deleter(), "by deleting it"),
    ],
)
def test_what_cannot_be_repeated_is_refused(f, cause):
    model = Model()
    with pytest.raises(fastad.UnsupportedError, match=cause):
        fastad.jit(f)(X, model)
    assert (model.calls, model.history) == (0, [])


def test_solvers_function_may_not_store():
    def f(a, m):
        return scipy.optimize.brentq(lambda y: counter(y, m) - a, 0.0, 2.0)

    with refused("a solver", "m.calls += 1"):
        fastad.grad(f)(1.0, Model())


@dataclasses.dataclass(frozen=True)
class Frozen:
    a: float = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    a: float = 1.0


def test_classes_that_restrict_their_attributes():
    f, slotted = fastad.jit(lambda thing, name: setattr(thing, name, 2.0)), Slotted()
    f(slotted, "a")
    with pytest.raises(AttributeError, match="'b'"):
        f(slotted, "b")
    with pytest.raises(dataclasses.FrozenInstanceError):
        f(Frozen(), "a")
    assert slotted.a == 2.0
