"""Errors from inside traced loops and branches, and the warning for a loop that is unrolled."""

import inspect

import numpy as np
import pytest

import fastad
from fastad.ir.interpreter import Interpreter
from oracle import assert_same

GOOD, BAD = np.linspace(0.1, 0.9, 20), np.linspace(-0.9, 1.9, 20)


def line_of(f, mark="# here"):
    lines, first = inspect.getsourcelines(f)
    return first + next(k for k, line in enumerate(lines) if mark in line)


def lines_named(caught, f):
    frames = [entry.lineno + 1 for entry in caught.traceback if entry.name == f.__name__]
    return f"line {line_of(f)}," in str(caught.value) or line_of(f) in frames


def read_past_the_end(x):
    total = 0.0
    for item in x:
        total = 0.5 * total + x[int(20 * item)]  # here
    return total


def write_past_the_end(x):
    out, k = np.zeros(20), 0
    while k < 20:
        out[k + int(x[k])] = x[k]  # here
        k += 1
    return out.sum()


def failed_assertion(x):
    total = 0.0
    for item in x:
        if item < 1:
            total += item
        else:
            raise AssertionError(f"{item:.2f} is too large")  # here
    return total


def set_on_one_branch(x):
    if x[0] > 0:
        late = x[1]
    unused = late  # noqa: F841  # here
    return x[2]


def set_in_a_loop_that_may_not_run(x):
    for k in range(int(10 * x[0])):
        last = x[k]
    return last  # here


def read_before_it_is_set(x):
    for item in x:
        if item < 0:
            level += item  # noqa: F821  # here
        else:
            level = item
    return level


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (read_past_the_end, IndexError),
        (write_past_the_end, IndexError),
        (failed_assertion, AssertionError),
        (set_on_one_branch, UnboundLocalError),
        (set_in_a_loop_that_may_not_run, UnboundLocalError),
        (read_before_it_is_set, UnboundLocalError),
    ],
)
def test_raised_at_run_time_from_one_trace(f, error):
    with pytest.raises(error) as expected:
        f(BAD)
    compiled, before = fastad.value_and_grad(f), fastad.cache_info().traces
    with pytest.raises(error) as caught:
        compiled(BAD)
    assert str(caught.value).startswith(str(expected.value))
    assert lines_named(caught, f)
    assert_same(compiled(GOOD)[0], f(GOOD))
    assert fastad.cache_info().traces == before + 1


def test_assert_keeps_its_message():
    def f(x):
        for item in x:
            assert item < 1, "too large"
        return x.sum()

    before = fastad.cache_info().traces
    with fastad.disable_jit():
        assert_same(fastad.jit(f)(GOOD), f(GOOD))
        with pytest.raises(AssertionError, match="too large"):
            fastad.jit(f)(BAD)
    assert fastad.cache_info().traces == before + 1


def with_python_objects(x):
    totals = {}
    for k in range(len(x)):  # here
        totals[k] = np.sin(x[k]) * x[k] + 1
    return sum(totals.values())


def test_slow_unrolling_warns_with_the_line_and_the_reason():
    pattern = rf"(?s)line {line_of(with_python_objects)},.*a key of a dict"
    with fastad.disable_jit(), pytest.warns(fastad.PerformanceWarning, match=pattern):
        fastad.jit(with_python_objects)(np.ones(1500))


def test_slow_unrolling_warns_without_source():
    names = {}
    exec("def f(x):\n s = 0\n for v in x:\n  s = 0.5 * s + v\n return s", names)
    pattern = r"(?s)line 4,.*no source"
    with fastad.disable_jit(), pytest.warns(fastad.PerformanceWarning, match=pattern):
        fastad.jit(names["f"])(np.ones(3000))


@pytest.fixture
def little_interpreting(monkeypatch):
    execute, budget = Interpreter.execute, iter(range(100_000))

    def counted(self, op):
        assert next(budget, None) is not None, "a long loop was interpreted"
        execute(self, op)

    monkeypatch.setattr(Interpreter, "execute", counted)


def relaxed(rate, steps=3_000_000):
    state, count = np.ones(2), 0
    for k in range(steps):
        state[k % 2] = rate * state[1 - k % 2] + 1
        if count < 0:
            raise RuntimeError("never")
        count += state[0] > 0
    return state, count // 1_000_000


def test_a_size_from_a_long_loop(little_interpreting):
    def f(rate):
        state, count = relaxed(rate)
        return sum([state[0]] * count)

    value, slope = fastad.value_and_grad(f)(0.5)
    assert_same((value, slope), (6.0, 12.0))


def test_a_size_from_a_long_loop_of_draws(little_interpreting):
    def f(rate):
        rng, heads, kept = np.random.default_rng(0), np.zeros(2, int), []
        for k in range(20_000):
            if rng.random() < rate:
                heads[k % 2] += 1
                kept.append(rng.normal())
        return len([None] * heads[0]), len([None] * len(kept)), sum(kept), rng.normal()

    assert_same(fastad.jit(f)(0.25), f(0.25))


def test_an_error_after_a_long_loop(little_interpreting):
    def f(rate):
        return relaxed(rate)[0] + np.ones(3)

    with pytest.raises(ValueError, match="broadcast"):
        fastad.jit(f)(0.5)


def test_a_constant_error_waits_for_its_branch():
    def f(x):
        return x * 2 ** (np.zeros_like(x, int)[0] - 1) if x[0] < 0 else x

    assert_same(fastad.jit(f)(GOOD), GOOD)
    with pytest.raises(ValueError, match="negative"):
        fastad.jit(f)(BAD)
