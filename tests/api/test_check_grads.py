import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
import scipy.special

import fastad

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("error")]

RNG = np.random.default_rng(0)
X = np.array([0.5, -1.25, 2.0])
MANY = RNG.normal(size=(20, 10))


@dataclasses.dataclass
class Params:
    w: np.ndarray
    b: float


def overwriting(x):
    x *= x
    return np.sin(x)


SMOOTH = {
    "scalar": (math.sin, 0.7),
    "Python int": (lambda n: n**3 / 7, 2),
    "vector to vector": (lambda x: np.tanh(x * x[::-1]), X),
    "many entries": (lambda a: np.sum(np.sin(a @ a.T)), MANY),
    "many results": (lambda x: np.exp(MANY[:, :3] * x), X),
    "many of both": (lambda a: np.sin(a) * a[::-1], MANY),
    "trees": (
        lambda p: {"y": p["a"].w * p["a"].b, "z": [p["c"][0] ** 2]},
        {"a": Params(X, 2.0), "c": [3.0]},
    ),
    "float32": (lambda x: np.sum(np.exp(x) * x), X.astype(np.float32)),
    "zero slope": (lambda x: np.sum(x**4 + np.cos(x)), np.zeros(2)),
    "constant": (lambda x: 3.0, X),
    "integer results": (lambda x: (np.argmax(x), x > 0, x @ x), X),
    "large offset": (lambda x: 1e8 + np.sum(x * x), X),
    "cancellation": (lambda x: (x + 1e4) ** 2 - 1e8 - 2e4 * x, X),
    "zero by cancellation": (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2 - 1, X),
    "huge argument": (np.sqrt, 1e12),
    "tiny argument": (math.log, 1e-9),
    "next to zero": (lambda x: np.exp(x) + x**2, np.array([1e-12, 1.0])),
    "mixed scales": (lambda x: np.exp(-x[0] * 1e6) * x[1] ** 2, np.array([2e-6, 3e5])),
    "fast oscillation": (lambda x: np.sin(300 * x), X),
    "near a kink": (lambda x: np.abs(x - 1) * x, 1.001),
    "near the edge of the domain": (math.asin, 0.999),
    "branch": (lambda x: x**2 if x > 0 else -x, 3.0),
    "writes": (overwriting, X),
    "compiled": (fastad.jit(overwriting), X),
    "transformed": (fastad.grad(lambda x: np.sum(np.sin(x) * x[0])), X),
    "Series": (lambda s: (s * s).std(), pd.Series(X, list("abc"))),
    "empty": (np.sum, np.zeros(0)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_right_derivatives_pass_and_arguments_are_kept(name):
    f, x = SMOOTH[name]
    before = repr(x)
    assert fastad.check_grads(f, (x,), order=2) is None
    assert repr(x) == before


def test_argnums_leaves_the_rest_alone():
    f = lambda name, a, i, b: np.sum(a[i] * b) * len(name) + np.abs(b[0])
    args = "text", X, np.array([0, 0, 2]), np.array([0.0, 1.0, 2.0])
    fastad.check_grads(f, args, argnums=1)
    with pytest.warns(RuntimeWarning, match=r"kink.*args\[3\]\[0\]"):
        fastad.check_grads(f, args, argnums=(1, -1))


def sine_with_slope_times(factor):
    f = fastad.custom_jvp(lambda x: np.sin(x))
    f.defjvp(lambda p, t: (np.sin(p[0]), factor * np.cos(p[0]) * t[0]))
    return f


@pytest.mark.parametrize("factor", [2.0, -1.0, 0.0, 1.0001, np.nan])
def test_wrong_rule_is_a_fault(factor):
    with pytest.raises(AssertionError, match="wrong derivative") as caught:
        fastad.check_grads(sine_with_slope_times(factor), (0.5,))
    assert "kink" not in str(caught.value)
    assert f"{math.cos(0.5):.9g}" in str(caught.value)


@pytest.mark.parametrize("shape", [(2, 3), (20, 10)])
@pytest.mark.parametrize("reduce", [np.sum, lambda y: y], ids=["scalar", "array"])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_worst_entry_is_named(shape, reduce, mode):
    factor = np.ones(shape)
    factor[1, 2] = 1.5
    f = sine_with_slope_times(factor)
    if mode == "reverse":
        f = fastad.custom_vjp(lambda x: np.sin(x))
        f.defvjp(lambda x: (np.sin(x), x), lambda x, c: (factor * np.cos(x) * c,))
    with pytest.raises(AssertionError, match=rf"{mode} mode.* / d args\[0\]\['p'\]\.w\[1, 2\]:"):
        fastad.check_grads(
            lambda t: reduce(f(t["p"].w)), ({"p": Params(np.full(shape, 0.3), 1.0)},)
        )


def test_fault_of_the_second_order_alone():
    f = fastad.custom_jvp(lambda x: np.sin(x))
    f.defjvp(lambda p, t: (np.sin(p[0]), fastad.stop_gradient(np.cos(p[0])) * t[0]))
    fastad.check_grads(f, (X,))
    with pytest.raises(AssertionError, match=r"wrong derivative.*jvp\(result\)"):
        fastad.check_grads(f, (X,), order=2)


KINKS = {
    "abs": (np.abs, 0.0),
    "relu": (lambda x: np.maximum(x, 0), np.array([1.0, 0.0])),
    "tie": (np.max, np.array([2.0, 2.0, 1.0])),
    "branch": (lambda x: x if x > 1 else x**3, 1.0),
    "jump": (np.floor, 2.0),
    "edge of the domain": (math.sqrt, 0.0),
    "one among many": (lambda a: np.sum(np.abs(a - MANY[7, 3])), MANY),
}


@pytest.mark.parametrize("name", KINKS)
def test_kink_is_told_from_a_fault(name):
    f, x = KINKS[name]
    with pytest.warns(RuntimeWarning, match="kink"):
        fastad.check_grads(f, (x,), order=2)


def test_slope_outside_those_of_a_kink_is_a_fault():
    f = fastad.custom_jvp(np.abs)
    f.defjvp(lambda p, t: (np.abs(p[0]), 2 * t[0]))
    with pytest.raises(AssertionError, match=r"wrong.*-1 from the left and 1 from the right"):
        fastad.check_grads(f, (0.0,))


def test_kinks_do_not_hide_a_fault_among_many_entries():
    factor, x = np.ones(200), np.linspace(1, 2, 200)
    factor[77], x[::50] = 1.01, 0
    wrong = sine_with_slope_times(factor)
    with pytest.raises(AssertionError, match=r"wrong derivative.*args\[0\]\[77\]"):
        fastad.check_grads(lambda x: np.sum(np.abs(x) + wrong(x)), (x,))


def test_other_argument_that_is_written_to_is_kept():
    def f(x, scratch):
        scratch += x
        return scratch @ scratch

    scratch = np.ones(3)
    fastad.check_grads(f, (X, scratch), order=2)
    assert scratch.tolist() == [1, 1, 1]


def test_fault_is_reported_before_a_kink():
    wrong = sine_with_slope_times(1.01)
    with pytest.raises(AssertionError, match=r"wrong derivative.*args\[0\]\[1\]"):
        fastad.check_grads(lambda x: 100 * abs(x[0]) + wrong(x[1]), (np.array([0.0, 0.5]),))


def test_value_that_differs_from_python():
    rng = np.random.default_rng(0)
    with pytest.raises(AssertionError, match=r"differs from plain Python.*result\[1\]"):
        fastad.check_grads(lambda x: x + np.array([0, rng.random(), 0]), (X,))


def test_value_that_is_not_finite():
    with pytest.raises(AssertionError, match=r"result\[1\] is nan"):
        fastad.check_grads(np.log, (X,))


def test_function_with_no_derivative_does_not_pass():
    for f in (scipy.special.shichi, fastad.primitive(np.sin)):
        with pytest.raises(fastad.UnsupportedError, match="has no"):
            fastad.check_grads(f, (0.5,))


@pytest.mark.parametrize(
    ("args", "options", "error"),
    [
        (X, {}, TypeError),
        ((np.arange(3),), {}, TypeError),
        (("text",), {}, TypeError),
        ((X,), {"argnums": 1}, TypeError),
        ((X,), {"order": 0}, ValueError),
    ],
)
def test_bad_input(args, options, error):
    with pytest.raises(error):
        fastad.check_grads(np.sum, args, **options)
