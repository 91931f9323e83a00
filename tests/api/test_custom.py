"""Rules of the user's own. Most are deliberately wrong, to show that they are what runs."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
import scipy.special

import fastad
from oracle import assert_same
from refusals import refused

pytestmark = pytest.mark.usefixtures("interpreted")

X = np.array([0.5, 2.0])


@fastad.custom_jvp
def by_jvp(x):
    return np.sin(x)


@by_jvp.defjvp
def _(primals, tangents):
    return by_jvp(*primals), 3 * by_jvp(*primals) * tangents[0]


@fastad.custom_vjp
def by_vjp(x):
    return np.sin(x)


by_vjp.defvjp(lambda x: (by_vjp(x), x), lambda x, c: (3 * by_vjp(x) * c,))


def untraceable(x):
    assert type(x) in (np.ndarray, np.float64, float)
    return np.sin(x)


def make_primitive(result_like, rule):
    f = fastad.primitive(untraceable, result_like=result_like)
    if rule == "jvp":
        f.defjvp(lambda p, t: (f(*p), 3 * f(*p) * t[0]))
    else:
        f.defvjp(lambda x: (f(x), x), lambda x, c: (3 * f(x) * c,))
    return f


FORWARD = [by_jvp, make_primitive(None, "jvp"), make_primitive(lambda x: x, "jvp")]
REVERSE = [by_vjp, make_primitive(None, "vjp"), make_primitive(np.zeros_like, "vjp")]


@pytest.mark.parametrize("f", FORWARD + REVERSE)
def test_rule_serves_reverse_mode_under_every_transform(f):
    total = lambda x: np.sum(f(x))
    for x in (X, 2 * X):
        s = np.sin(x)
        assert_same((f(x), fastad.jit(f)(x), fastad.vmap(f)(x)), (s, s, s))
        assert_same(fastad.value_and_grad(total)(x), (s.sum(), 3 * s))
        assert_same(fastad.vjp(f, x)[1](x), 3 * s * x)
        assert_same(fastad.vmap(fastad.grad(f))(x), 3 * s)
        assert_same(fastad.grad(lambda x: fastad.vmap(f)(x).sum())(x), 3 * s)
        assert_same(fastad.jacobian(fastad.vmap(f))(x), np.diag(3 * s))
        assert_same(fastad.jacrev(fastad.jacrev(total))(x), np.diag(9 * s))
        assert_same(fastad.grad(fastad.grad(fastad.grad(f)))(x[0]), 27 * s[0])


@pytest.mark.parametrize("f", FORWARD)
def test_jvp_rule_serves_forward_mode_too(f):
    assert_same(fastad.jvp(f, (X,), (X,))[1], 3 * np.sin(X) * X)
    assert_same(fastad.linearize(f, X)[1](X), 3 * np.sin(X) * X)
    assert_same(fastad.hessian(lambda x: f(x).sum())(X), np.diag(9 * np.sin(X)))
    assert_same(fastad.jacrev(fastad.jacfwd(f))(0.5), 9 * np.sin(0.5))


@pytest.mark.parametrize("f", REVERSE)
def test_missing_forward_rule_names_the_function_and_the_mode(f):
    with refused(f"{f.__name__} has no rule for forward mode", "2 * f(x)"):
        fastad.jvp(lambda x: 2 * f(x), (X,), (X,))


@pytest.mark.parametrize("wrap", [fastad.primitive, fastad.custom_jvp, fastad.custom_vjp])
def test_missing_rule_matters_only_where_a_derivative_passes(wrap):
    f = wrap(lambda x: np.sin(x))
    assert fastad.grad(lambda a, x: a * f(x) + 0 * (f(a) > 0))(1.0, 0.5) == np.sin(0.5)
    with refused("has no rule for reverse mode", "f(x)"):
        fastad.grad(lambda x: f(x))(0.5)


def test_straight_through_and_clipped_gradients():
    rounded = fastad.custom_jvp(np.round)
    rounded.defjvps(lambda t, result, x: t)
    clip = fastad.custom_vjp(lambda limit, x: x)
    clip.defvjp(lambda limit, x: (x, limit), lambda limit, c: (None, np.clip(c, -limit, limit)))
    gradient = fastad.grad(lambda x: np.sum(rounded(clip(3.0, x) + 0.1) ** 2))(X)
    assert_same(gradient, np.array([2.0, 3.0]))


def test_trees_keywords_defaults_and_integers():
    @fastad.custom_jvp
    def f(p, i, k=2.0):
        return {"y": p["x"][i] * k, "at": i + 1}

    @f.defjvp
    def _(primals, tangents):
        (p, i, k), (dp, _, dk) = primals, tangents
        return f(*primals), {"y": 10 * dp["x"][i] * k + p["x"][i] * dk, "at": None}

    g = fastad.grad(lambda x, k, i: f({"x": x}, i)["y"] + f({"x": x}, k=k, i=i)["y"], (0, 1))
    assert_same(g(X, 3.0, np.array(1)), (np.array([0.0, 50.0]), 2.0))


def test_nondiff_argnums():
    @functools.partial(fastad.custom_jvp, nondiff_argnums=(0,))
    def apply(g, x):
        return g(x)

    apply.defjvp(lambda g, p, t: (g(*p), 2 * g(*p) * t[0]))

    @functools.partial(fastad.custom_vjp, nondiff_argnums=(1,))
    def named(x, name):
        return x

    named.defvjp(lambda x, name: (x, None), lambda name, _, c: (len(name) * c,))
    assert fastad.grad(lambda x: apply(math.exp, named(x, "abc")))(0.0) == 6.0


def test_changed_rule_and_what_it_reads_are_seen():
    f, k = fastad.custom_jvp(lambda x: x), [2.0]
    f.defjvp(lambda p, t: (p[0], k[0] * t[0]))
    g = fastad.grad(f)
    assert g(1.0) == 2.0
    k[0] = 3.0
    assert g(1.0) == 3.0
    f.defjvp(lambda p, t: (p[0], -t[0]))
    assert g(1.0) == -1.0


def test_rule_defined_inside_traced_code_and_on_a_method():
    class Layer:
        k = 5.0

        @functools.partial(fastad.custom_jvp, nondiff_argnums=(0,))
        def apply(self, x):
            return x

        apply.defjvp(lambda self, p, t: (p[0], self.k * t[0]))

    def f(x, k):
        inner = fastad.custom_vjp(lambda y: y)
        inner.defvjp(lambda y: (y, None), lambda _, c: (k * c,))
        return inner(layer.apply(x))

    layer = Layer()
    assert [fastad.grad(f)(1.0, k) for k in (2.0, 3.0)] == [10.0, 15.0]


def test_rules_may_branch_on_primals():
    f, g = fastad.custom_jvp(lambda x: x), fastad.custom_vjp(lambda x: x)
    f.defjvp(lambda p, t: (p[0], 2 * t[0] if p[0] > 0 else 3 * t[0]))
    g.defvjp(lambda x: (x, x), lambda x, c: (2 * c if x > 0 else 3 * c,))
    for h in (f, g):
        assert [fastad.grad(h)(x) for x in (1.0, -1.0, 2.0)] == [2, 3, 2]
        assert [fastad.vjp(h, x)[1](1.0)[0] for x in (1.0, -1.0, 2.0)] == [2, 3, 2]


@pytest.mark.parametrize("result_like", [None, lambda c, x: c])
def test_pullback_that_calls_python_outlives_its_trace(result_like):
    def make(k):
        adjoint = fastad.primitive(lambda c, x: k * c * x, result_like=result_like)
        f = fastad.custom_vjp(lambda x: x)
        f.defvjp(lambda x: (x, x), lambda x, c: (adjoint(c, x),))
        return f

    first, second = (fastad.vjp(make(k), k * X)[1] for k in (2.0, 3.0))
    for c in (np.ones(2), X):
        assert_same((first(c), second(c)), (4 * c * X, 9 * c * X))
    both = fastad.jit(lambda c: first(second(c)[0])[0] + first(c)[0])
    assert_same(both(X), 36 * X**3 + 4 * X**2)
    assert_same(fastad.jacrev(make(2.0))(X), np.diag(2 * X))


def test_tangent_rule_that_calls_python_serves_forward_mode_only():
    double = fastad.primitive(lambda t: 2 * t)
    f = fastad.custom_jvp(lambda x: x)
    f.defjvp(lambda p, t: (p[0], double(t[0])))
    assert_same(fastad.linearize(f, X)[1](X), 2 * X)
    assert_same(fastad.jacobian(lambda x: f(x).sum())(X), np.full(2, 2.0))
    with refused("cannot run a JVP rule backwards", "double(t[0])"):
        fastad.jacrev(f)(X)


def test_primitive_with_both_rules_uses_the_one_for_the_mode():
    f = fastad.primitive(scipy.special.jv, result_like=lambda v, x: x)
    f.defjvp(lambda p, t: (f(*p), 2 * t[1]))
    f.defvjp(lambda v, x: (f(v, x), None), lambda _, c: (None, 3 * c))
    assert (fastad.jacfwd(f, 1)(1.5, 0.5), fastad.jacrev(f, 1)(1.5, 0.5)) == (2.0, 3.0)


@pytest.mark.parametrize("result_like", [None, 0.0])
def test_primitive_runs_once_per_call(result_like):
    seen = []

    @fastad.primitive(result_like=result_like)
    def f(x):
        seen.append(x)
        return x

    f.defjvp(lambda p, t: (f(*p), t[0]))
    h = lambda x: f(x) if f(-x) < 0 else 2 * x
    for compiled in (fastad.jit(h), fastad.grad(h), fastad.hessian(h)):
        if result_like is None:
            # Tracing a rule makes calls of its own, to learn the form of the result.
            compiled(1.0), compiled(-1.0)
        seen.clear()
        for x in (1.0, 2.0, -3.0, 4.0):
            compiled(x)
        assert seen == [-1.0, 1.0, -2.0, 2.0, 3.0, -4.0, 4.0]


def test_primitive_without_a_result_records_differentiated_values():
    history = []
    record = fastad.primitive(lambda x, label: history.append((label, x.tolist())))
    g = fastad.grad(lambda x: (record(2 * x, label="at"), x @ x)[1])
    assert_same([g(X), g(-X)], [2 * X, -2 * X])
    assert history == [("at", [1.0, 4.0]), ("at", [-1.0, -4.0])]


def test_primitive_with_a_tree_of_results():
    like = {"sorted": np.zeros(2), "at": (np.int64(0), 0.0)}
    f = fastad.primitive(lambda x: {"at": (np.argmin(x), 1), "sorted": np.sort(x)}, like)
    assert_same(fastad.jit(f)(-X), [np.array([-2.0, -0.5]), 1, 1.0])


@pytest.mark.parametrize("wrong", [np.ones(3), np.ones(2, np.float32), (X, X), None, "text"])
def test_result_is_checked_on_every_call(wrong):
    f = fastad.jit(fastad.primitive(lambda x: x if x[0] > 0 else wrong, result_like=X))
    assert_same(f(X), X)
    with pytest.raises(ValueError, match=r"(?s)result_like says float64\[2\].*test_custom\.py"):
        f(-X)


@pytest.mark.parametrize("result_like", [None, 0.0])
def test_exception_of_a_primitive_passes_on_and_may_be_caught(result_like):
    root = fastad.primitive(math.sqrt, result_like=result_like)
    root.defjvps(lambda t, y, x: t / (2 * y))

    def safe(x):
        try:
            return root(x)
        except LookupError:
            return -x

    def lookup(x):
        return {4.0: 2.0}[x]

    assert fastad.grad(root)(4.0) == 0.25
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        fastad.grad(root)(-4.0)
    root = fastad.primitive(lookup, result_like=result_like)
    root.defjvp(lambda p, t: (root(*p), t[0] / 4))
    assert [fastad.jit(safe)(x) for x in (4.0, 5.0, 4.0)] == [2.0, -5.0, 2.0]
    assert [fastad.grad(safe)(x) for x in (5.0, 4.0, 6.0)] == [-1.0, 0.25, -1.0]


def test_primitive_gets_copies_that_it_may_keep():
    kept = []
    keep = fastad.primitive(lambda x: kept.append(x))

    def f(x):
        y = 2 * x
        keep(y)
        y += 1
        return y

    assert_same([fastad.jit(f)(X), fastad.jit(f)(-X), *kept], [2 * X + 1, 1 - 2 * X, 2 * X, -2 * X])


def test_primitive_that_writes_to_its_argument():
    clear = fastad.primitive(lambda a: (a.fill(0), 1.0)[1])
    f = lambda x: (lambda y: clear(y) + y)(2 * x)
    assert_same(fastad.jit(f)(X), f(X))
    clear = fastad.primitive(clear.__wrapped__, result_like=0.0)
    with refused("writes to an array", "clear(y)"):
        fastad.jit(f)(X)


@pytest.mark.parametrize("result_like", [None, 0.0])
@pytest.mark.parametrize("start", [0, np.zeros(1)], ids=["number", "array"])
def test_primitive_that_changes_what_the_caller_reads_is_refused(start, result_like):
    class State:
        count = start * 1

    def bump():
        State.count += 1
        return 0.0

    advance = fastad.primitive(bump, result_like=result_like)
    f = fastad.jit(lambda x: advance() + x * State.count)
    with refused("changed a variable or an array", "advance()"):
        for k in (1, 2):
            assert f(1.0) == k


def test_write_that_a_primitive_would_miss_is_refused():
    shared = np.zeros(2)
    total = fastad.primitive(lambda: shared.sum())

    def f(x):
        shared[:] = x
        return total()

    with refused("would not see this earlier write", "shared[:] = x"):
        fastad.jit(f)(X)


@pytest.mark.parametrize(
    ("rule", "error", "cause"),
    [
        (lambda p, t: t[0][0], TypeError, "pair"),
        (lambda p, t: (p[0], t[0][0]), ValueError, r"tangent.*shape \(\)"),
        (lambda p, t: ((p[0], p[0]), t[0]), ValueError, "result"),
        (lambda p, t: (p[0], t[0] ** 2), fastad.UnsupportedError, "linear"),
        (lambda p, t: (p[0], t[0] if t[0][0] > 0 else -t[0]), fastad.UnsupportedError, "linear"),
    ],
)
def test_malformed_jvp_rule(rule, error, cause):
    f = fastad.custom_jvp(lambda x: x)
    f.defjvp(rule)
    with pytest.raises(error, match=cause):
        fastad.jacrev(f)(X)


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda _, c: c, TypeError),
        (lambda _, c: (c, c), ValueError),
        (lambda _, c: (c[0],), ValueError),
    ],
)
def test_malformed_backward_rule(backward, error):
    f = fastad.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)
    with pytest.raises(error, match="rule of"):
        fastad.jacrev(f)(X)


def test_differentiated_value_that_bypasses_the_rule_is_refused():
    def f(x):
        inner = fastad.custom_jvp(lambda y: x * y)
        inner.defjvp(lambda p, t: (inner(*p), x * t[0]))
        return inner(x)

    with refused("reads a differentiated value from outside", "inner(x)"):
        fastad.grad(f)(2.0)


@pytest.mark.parametrize("like", [float, np.float32, np.dtype("f4"), np.float32(0)])
def test_result_like_may_be_a_dtype(like):
    f = fastad.primitive(lambda x: float(x.sum()), result_like=like)
    assert_same(fastad.jit(f)(X), 2.5 if like is float else np.float32(2.5))


def test_function_with_a_rule_sees_a_series_as_one():
    f = fastad.custom_jvp(lambda s: s.sum())
    f.defjvp(lambda p, t: (p[0].sum(), 2 * t[0].sum()))
    assert_same(fastad.value_and_grad(f)(pd.Series([1.0, np.nan])), (1.0, np.full(2, 2.0)))


def test_backward_rule_prints_and_raises(capsys):
    def backward(_, g):
        print("cotangent", g)
        if abs(g) > 10:
            raise FloatingPointError("too large", g)
        return (g,)

    spy = fastad.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, None), backward)
    gradient = fastad.grad(lambda x: spy(x) ** 2)
    assert gradient(3.0) == 6.0
    assert capsys.readouterr().out == "cotangent 6.0\n"
    with pytest.raises(FloatingPointError, match="too large"):
        gradient(30.0)
