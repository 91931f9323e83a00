"""Writes to what the function did not make reach it on every call, or are refused."""

import collections
import copy
import dataclasses
import heapq
import itertools
import sys
import types

import numpy as np
import pytest

import fastad
from oracle import assert_same
from refusals import refused

COUNT = 0
TOTALS = np.zeros(2)


def damp(x, y):
    x[0] = y[1]
    x[1:] *= 0.5
    y += x
    return np.sum(x * y)


LAYOUTS = {
    "dense": lambda: np.arange(6.0).reshape(3, 2),
    "Fortran": lambda: np.asfortranarray(np.arange(6.0).reshape(3, 2)),
    "strided": lambda: np.arange(24.0).reshape(6, 4)[::-2, 1::2],
    "swapped": lambda: np.arange(6.0).reshape(3, 2).astype(np.dtype(float).newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("transform", [fastad.jit, fastad.grad, fastad.hessian, fastad.jacfwd])
def test_write_reaches_the_caller_once_per_call(layout, transform):
    given, expected = ([LAYOUTS[layout](), LAYOUTS[layout]()] for _ in range(2))
    for _ in range(2):
        transform(damp)(*given)
        damp(*expected)
        np.testing.assert_array_equal(given, expected)


def test_gradient_is_taken_at_the_value_before_the_write():
    def f(x):
        x *= x
        return x.sum()

    x = np.array([2.0, 3.0])
    assert_same(fastad.grad(f)(x), np.array([4.0, 6.0]))
    assert_same(x, np.array([4.0, 9.0]))


def test_write_under_vmap_reaches_each_row():
    def f(row):
        row[0] += row[1]
        return row[0]

    x = np.arange(6.0).reshape(2, 3)
    assert_same(fastad.vmap(f, in_axes=1)(x), np.array([3.0, 5.0, 7.0]))
    assert_same(x, np.array([[3.0, 5.0, 7.0], [3.0, 4.0, 5.0]]))


def test_one_array_given_twice_is_one_array():
    f = fastad.jit(damp)
    f(np.ones((3, 2)), np.ones((3, 2)))
    x, expected = LAYOUTS["dense"](), LAYOUTS["dense"]()
    assert f(x, x) == damp(expected, expected)
    assert_same(x, expected)


def test_overlap_is_refused_only_with_a_write_and_also_after_a_valid_call():
    x, f = np.arange(8.0), fastad.jit(damp)
    assert fastad.jit(np.dot)(x[1:], x[:-1]) == x[1:] @ x[:-1]
    f(x[:4], x[4:])
    f(x[::2], x[1::2])
    with refused("overlaps", "x[0] = y[1]"):
        f(x[:4], x[2:6])


def test_differentiated_array_that_is_also_read_by_another_name_is_refused():
    x = np.ones((3, 2))
    with refused("may share memory", ""):
        fastad.grad(damp)(x, x)


def test_read_only_argument_raises_after_a_valid_call():
    x, f = np.ones((3, 2)), fastad.jit(damp)
    f(x, x + 1)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(x, x + 1)


@dataclasses.dataclass
class State:
    w: np.ndarray
    calls: int = 0
    shared = np.zeros(2)


def test_augmented_assignment_to_an_outside_array_is_a_write_to_it(monkeypatch):
    monkeypatch.setitem(globals(), "TOTALS", np.zeros(2))
    monkeypatch.setattr(State, "shared", np.zeros(2))
    state, named, listed, cell = State(np.zeros(2)), {"w": np.zeros(2)}, [np.zeros(2)], np.zeros(2)

    @fastad.jit
    def step(x):
        global TOTALS
        nonlocal cell
        TOTALS += x
        cell += x
        state.w += x
        State.shared += x
        named["w"] += x
        listed[0] += x

    step(1.0)
    step(2.0)
    np.testing.assert_array_equal([TOTALS, cell, state.w, State.shared, named["w"], *listed], 3.0)


def deleting(x):
    global COUNT
    del COUNT


def with_an_attribute(x):
    with_an_attribute.last = x
    return x


def with_a_default(x, seen=[]):  # noqa: B006
    seen.insert(0, x)
    return x


@pytest.mark.parametrize(
    ("f", "cause", "line"),
    [
        (deleting, "global `COUNT`", "del COUNT"),
        (with_an_attribute, "with_an_attribute.last", ".last = x"),
        (with_a_default, "a list", "seen.insert(0, x)"),
        (lambda x: globals().update(COUNT=1), "globals()", "update"),
        (lambda x: setattr(sys.modules[__name__], "COUNT", 1), "COUNT", "setattr"),
        (lambda x: setattr(State, "calls", 1), "class State", "setattr"),
    ],
)
def test_write_to_a_name_is_refused(f, cause, line):
    with refused(cause, line):
        fastad.jit(f)(1.0)
    assert COUNT == State.calls == 0


@pytest.mark.parametrize(
    ("thing", "write"),
    [
        ([1.0], lambda items: items.append(2.0)),
        ([1.0], lambda items: items.__setitem__(0, 2.0)),
        ({"a": 1.0}, lambda d: d.setdefault("b", 2.0)),
        (collections.defaultdict(float, a=1.0), lambda d: d["b"]),
        (State(np.ones(2)), lambda state: setattr(state, "calls", 1)),
    ],
)
def test_write_to_a_container_is_refused_only_if_it_is_differentiated(thing, write):
    given, expected = copy.deepcopy(thing), copy.deepcopy(thing)
    f = lambda x: (write(x), 1.0)[1]
    with refused("changes", ""):
        fastad.grad(f)(given)
    assert repr(given) == repr(expected)
    assert fastad.jit(f)(given) == f(expected)
    assert repr(given) == repr(expected)


@pytest.mark.parametrize("transform", [fastad.jit, fastad.grad])
@pytest.mark.parametrize(
    ("thing", "write"),
    [
        ([1.0], lambda items: heapq.heappush(items, 2.0)),
        ({"a": 1.0}, lambda d: dict.update(d, a=2.0)),
        ([2.0, 1.0], lambda items: items.sort()),
        ({"a": 1.0}, lambda d: d.pop("a")),
        (State(np.ones(2)), lambda state: delattr(state, "w")),
        (State(np.ones(2)), lambda state: vars(state).update(calls=1)),
        (State(np.ones(2)), lambda state: object.__setattr__(state, "extra", 1)),
    ],
)
def test_other_writes_to_containers_are_refused(thing, write, transform):
    before = repr(thing)
    with refused("changes", ""):
        transform(lambda x: (write(x), 1.0)[1])(thing)
    assert repr(thing) == before


def test_copies_of_outside_objects_may_be_changed():
    def f(items, named, state, space):
        items, named = items.copy(), copy.deepcopy(named)
        state, space = copy.copy(state), copy.deepcopy(space)
        items.append(2.0)
        named["w"][0] = named["extra"] = 5.0
        state.calls += 1
        space.seen.add(2)
        return items, named, state.calls, len(space.seen)

    args = [1.0], {"w": np.ones(2)}, State(np.ones(2)), types.SimpleNamespace(seen={1})
    before = repr(args)
    assert_same(fastad.jit(f)(*args), f(*args))
    assert repr(args) == before


def test_library_container_is_changed_on_every_call():
    queue = collections.deque()
    f = fastad.jit(lambda x: queue.append(2 * x))
    for x in (1.0, 2.0, 3.0):
        f(x)
    assert list(queue) == [2.0, 4.0, 6.0]


def test_value_that_leaks_out_of_a_transform_is_refused():
    def f(x):
        kept = []
        fastad.grad(lambda y: (kept.append(y * y), y)[1])(x)
        return kept[0] + 1

    with refused("after the function that computed it had returned", "kept[0] + 1"):
        fastad.jit(f)(1.0)


def test_assignment_between_overlapping_vectors_is_numpys_or_is_refused():
    def f(y, a, b, s, t):
        y[a::s][:4] = y[b::t][:4]

    compiled, refusals = fastad.jit(f), 0
    for s, t in [(1, 2), (2, 1), (3, 2), (-2, -1), (-1, -3), (2, -1), (2, 2)]:
        for a, b in itertools.product([9, 10, 12], [9, 11, 13]):
            found, expected, read_first = (np.arange(24.0) for _ in range(3))
            f(expected, a, b, s, t)
            read_first[a::s][:4] = read_first[b::t][:4].copy()
            if np.array_equal(expected, read_first):
                compiled(found, a, b, s, t)
                assert_same(found, expected)
            else:
                refusals += 1
                with pytest.raises(fastad.UnsupportedError, match="overwrites elements"):
                    compiled(found, a, b, s, t)
    assert refusals > 5


def test_an_assignment_that_changes_its_own_mask_is_refused():
    def clear(m):
        m[m[::-1]] = False
        return m

    harmless = np.array([True, True, False, False])
    assert_same(fastad.jit(clear)(harmless.copy()), clear(harmless))
    with pytest.raises(fastad.UnsupportedError, match="its own mask"):
        fastad.jit(clear)(np.array([True, False, False, True]))
