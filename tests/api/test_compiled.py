"""The parts of the interface that behave differently once there is machine code."""

import numpy as np
import pytest

import fastad
from oracle import assert_same

X = np.array([1.0, 2.0, 3.0])


def test_counts_and_clearing():
    fastad.clear_cache()
    assert fastad.cache_info() == (0, 0, 0)
    g = fastad.grad(lambda x, k: np.sum(x**2) * k)
    with fastad.disable_jit():
        assert_same(g(X, 1.0), 2 * X)
    assert fastad.cache_info()[:2] == (1, 0)
    for k in (1.0, 2.0, 3.0):
        assert_same(g(X, k), 2 * k * X)
    assert fastad.cache_info()[:2] == (1, 1)
    fastad.clear_cache()
    assert_same(g(X, 1.0), 2 * X)
    assert fastad.cache_info().traces == 1


def test_step_counter_and_index_do_not_compile_again():
    f = lambda x, step, i: x[i] * 0.5**step
    for k in range(12):
        if k == 3:
            settled = fastad.cache_info()
        assert_same(fastad.grad(f)(X, k, k % 3), np.eye(3)[k % 3] * 0.5**k)
    assert fastad.cache_info() == settled
    with pytest.raises(IndexError, match="test_compiled"):
        fastad.grad(f)(X, 1, 3)


def test_layouts_after_a_dense_call():
    g, dense = fastad.grad(lambda a: np.sum(a**2 * X)), np.arange(6.0).reshape(2, 3)
    frozen = dense.copy()
    frozen.flags.writeable = False
    odd = np.frombuffer(b"\0" + dense.tobytes(), offset=1).reshape(2, 3)
    swapped = dense.astype(dense.dtype.newbyteorder())
    for a in (dense, frozen, odd, swapped, dense[::-1], np.asfortranarray(dense), dense):
        assert_same(g(a), 2 * a * X)


def test_results_are_fresh():
    def f(x):
        y = x * 2
        return x, y, y, np.ones(3), X

    arrays = [X, *fastad.jit(f)(X), *fastad.jit(f)(X)]
    assert all(type(a) is np.ndarray and a.flags.writeable for a in arrays)
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


def test_outside_changes_and_writes_reach_a_function_that_is_kept():
    scale, data, x = [2.0], np.ones(3), X.copy()

    @fastad.jit
    def f(x):
        x *= scale[0]
        return x @ data

    assert [f(x), f(x)] == [12.0, 24.0]
    scale[0], data[0] = 0.5, 0.0
    assert f(x) == 10.0
    assert_same(x, 2 * X)


def test_branches_with_effects(capsys):
    rng, expected = np.random.default_rng(0), np.random.default_rng(0).random(4)

    @fastad.grad
    def g(x):
        print(f"at {x:.1f}")
        noise = rng.random()
        return x * noise if x > 0 else -x * noise

    assert_same(np.array([g(x) for x in (1.0, -1.0, 2.0, -2.0)]), expected * [1, -1, 1, -1])
    assert capsys.readouterr().out == "at 1.0\nat -1.0\nat 2.0\nat -2.0\n"


def test_branch_that_hangs_on_rounding_gives_a_result():
    x = np.random.default_rng(0).normal(size=1000)
    f = fastad.jit(lambda x, total: 1.0 if np.sum(np.exp(x)) == total else 2.0)
    assert {f(x, np.sum(np.exp(x))) for _ in range(4)} <= {1.0, 2.0}
    traces = fastad.cache_info().traces
    f(x, np.sum(np.exp(x)))
    assert fastad.cache_info().traces == traces


def test_callback_may_raise_change_shape_and_call_compiled_code():
    inner = fastad.jit(lambda x: 2 * x)

    def distinct(x):
        if x[0] < 0:
            raise KeyError("negative")
        return np.unique(inner(x))

    f = fastad.jit(lambda x, p=fastad.primitive(distinct): p(x).sum())  # noqa: B008
    assert [f(X), f(np.ones(3)), f(X + 1)] == [12.0, 2.0, 18.0]
    with pytest.raises(KeyError, match="negative"):
        f(-X)


def test_rules_that_call_python_under_vmap_and_in_a_pullback():
    multiply = fastad.primitive(np.multiply, result_like=lambda a, b: a)
    multiply.defvjp(lambda a, b: (multiply(a, b), (a, b)), lambda r, c: (multiply(c, r[1]), None))
    f = lambda x: multiply(x, x + 1)
    assert_same(fastad.vmap(fastad.grad(f))(X), X + 1)
    for x in (X, -X):
        assert_same(fastad.vjp(f, x)[1](X), X * (x + 1))


def test_check_grads():
    f = lambda x: np.sum(np.tanh(x) * x[::-1])
    fastad.check_grads(f, (X,))
    with pytest.warns(RuntimeWarning, match="kink"):
        fastad.check_grads(np.abs, (0.0,))
