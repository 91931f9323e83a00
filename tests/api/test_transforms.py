"""Each transform, alone and nested. The oracles are closed forms, loops and finite differences."""

import itertools
import types

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import fastad
from oracle import assert_same, slope
from refusals import refused

pytestmark = pytest.mark.usefixtures("interpreted")

X = np.array([0.3, -0.7])
V = np.array([0.6, 0.8])
A = np.array([[1.0, 2.0], [-0.5, 0.25], [3.0, 1.0]])
ROWS = np.array([[1.0, 0.5], [-0.3, 2.0]])


def base(x):
    out = np.zeros(2)
    out[0] = np.sin(x[0] * x[1])
    out[1:] += np.exp(x[:1]) * x[1] ** 2
    return out


def numerical_jacobian(f, x):
    return np.stack([slope(f, x, direction, 1e-3) for direction in np.eye(2)], axis=-1)


# Each makes one map from R^2 to R^2 of another, by a transform and by its definition.
NESTINGS = {
    "jit": (fastad.jit, lambda f: f),
    "grad": (
        lambda f: fastad.grad(lambda x: f(x) @ V),
        lambda f: lambda x: V @ numerical_jacobian(f, x),
    ),
    "value_and_grad": (
        lambda f: lambda x: np.multiply(*fastad.value_and_grad(lambda y: f(y) @ x)(x)),
        lambda f: lambda x: (f(x) @ x) * (x @ numerical_jacobian(f, x)),
    ),
    "jvp": (
        lambda f: lambda x: fastad.jvp(f, (x,), (x * V,))[1],
        lambda f: lambda x: numerical_jacobian(f, x) @ (x * V),
    ),
    "vjp": (
        lambda f: lambda x: fastad.vjp(f, x)[1](x)[0],
        lambda f: lambda x: x @ numerical_jacobian(f, x),
    ),
    "linearize": (
        lambda f: lambda x: fastad.linearize(f, x)[1](x),
        lambda f: lambda x: numerical_jacobian(f, x) @ x,
    ),
    **{
        name: (
            lambda f, name=name: lambda x: getattr(fastad, name)(f)(x) @ V,
            lambda f: lambda x: numerical_jacobian(f, x) @ V,
        )
        for name in ("jacfwd", "jacrev", "jacobian")
    },
    "hvp": (
        lambda f: lambda x: fastad.hvp(lambda y: f(y)[0])(x, V),
        lambda f: lambda x: numerical_jacobian(fastad.grad(lambda y: f(y)[0]), x) @ V,
    ),
    "hessian": (
        lambda f: lambda x: fastad.hessian(f)(x)[1] @ V,
        lambda f: lambda x: numerical_jacobian(fastad.jacfwd(f), x)[1] @ V,
    ),
    "vmap": (
        lambda f: lambda x: V @ fastad.vmap(f)(ROWS * x),
        lambda f: lambda x: V @ np.stack([f(row) for row in ROWS * x]),
    ),
}


def check_nesting(outer, *inner):
    f = base
    for name in inner:
        f = NESTINGS[name][0](f)
    transform, definition = NESTINGS[outer]
    np.testing.assert_allclose(transform(f)(X), definition(f)(X), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("name", NESTINGS)
def test_alone(name):
    check_nesting(name)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(NESTINGS, repeat=2)))
def test_every_pair(outer, inner):
    check_nesting(outer, inner)


@pytest.mark.parametrize(
    "names", list(itertools.permutations(["vmap", "vjp", "jvp", "jacrev"])), ids="-".join
)
def test_every_order_of_four(names):
    check_nesting(*names)


def test_sixth_derivative():
    f = lambda x: np.sin(2 * x)
    for transform in 3 * [fastad.grad, fastad.jacfwd]:
        f = transform(f)
    assert f(0.3) == pytest.approx(-64 * np.sin(0.6), rel=1e-13)


def test_inner_derivative_does_not_see_the_outer_variable():
    inner = lambda x: fastad.jvp(lambda y: x + y, (x,), (1.0,))[1]
    assert fastad.jvp(lambda x: x * inner(x), (3.0,), (1.0,)) == (3.0, 1.0)
    assert (
        fastad.jit(lambda: fastad.grad(lambda y: np.percentile(X, 100) * y**3)(2.0))() == 12 * 0.3
    )


def test_argnums_and_auxiliary_results():
    def f(a, name, b):
        return a * b**2, {"name": name, "twice": 2 * b, "count": 3}

    aux = {"name": "n", "twice": 6.0, "count": 3}
    assert fastad.grad(f, (2, 0), has_aux=True)(2.0, "n", 3.0) == ((12.0, 9.0), aux)
    assert fastad.value_and_grad(f, -1, has_aux=True)(2.0, "n", 3.0) == ((18.0, aux), 12.0)
    assert fastad.jacfwd(f, [0], has_aux=True)(2.0, "n", 3.0) == ((9.0,), aux)
    assert fastad.hessian(f, (0, 2), has_aux=True)(2.0, "n", 3.0) == (((0, 6), (6, 4)), aux)
    assert fastad.jvp(f, (2.0, "n", 3.0), (1.0, None, None), has_aux=True) == (18.0, 9.0, aux)
    value, pullback, extra = fastad.vjp(f, 2.0, "n", 3.0, has_aux=True)
    assert (value, pullback(1.0), extra) == (18.0, (9.0, None, 12.0), aux)


def test_auxiliary_result_is_differentiated_by_an_outer_transform():
    f = lambda x: fastad.grad(lambda y: (y, y**3), has_aux=True)(x)[1]
    assert fastad.grad(f)(2.0) == 12.0


def test_none_is_a_zero_tangent_that_is_never_computed():
    f = lambda x, data, i: x[i] * np.percentile(data, 100)
    assert fastad.jvp(f, (X, A, np.array(1)), (V, None, None))[1] == 0.8 * 3
    assert_same(
        fastad.jvp(lambda p: p["a"] * p["b"], ({"a": X, "b": V},), ({"a": None, "b": V},))[1], X * V
    )
    assert_same(fastad.jvp(np.sin, (X,), (None,))[1], np.zeros(2))


@pytest.mark.parametrize(
    ("primals", "tangents", "error"),
    [
        (X, V, TypeError),
        ((X,), (), ValueError),
        ((X,), (V, V), ValueError),
        ((X,), (np.ones(3),), ValueError),
        ((X,), (1.0,), ValueError),
        (({"a": X},), ({"b": V},), ValueError),
        ((np.arange(2),), (V,), TypeError),
    ],
)
def test_tangents_must_match(primals, tangents, error):
    with pytest.raises(error):
        fastad.jvp(lambda x: 1.0, primals, tangents)


def test_linear_functions_can_be_called_often_and_ignore_later_edits():
    x, a = X.copy(), A.copy()
    f = lambda x: np.exp(a @ x) * a[:, 0]
    jacobian = f(x)[:, None] * A
    (y, pullback), (_, push) = fastad.vjp(f, x), fastad.linearize(f, x)
    _, other = fastad.vjp(f, 2 * x)
    x[:], a[:], y[:] = 0, 0, 0
    assert_same(np.stack([pullback(row)[0] for row in np.eye(3)]), jacobian)
    assert_same(fastad.vmap(push, out_axes=1)(np.eye(2)), jacobian)
    assert_same(fastad.jacfwd(pullback)(np.ones(3))[0], jacobian.T)
    assert not np.allclose(other(np.ones(3)), pullback(np.ones(3)))


def test_fresh_pullbacks_are_not_traced_again():
    def pull(x):
        return fastad.vjp(lambda x: x[x > 0] ** 2, x)[1](np.ones(np.sum(x > 0)))[0]

    assert_same(pull(V), 2 * V)
    assert_same(pull(X), np.array([0.6, 0.0]))
    traces = fastad.cache_info().traces
    assert_same(pull(X[::-1].copy()), np.array([0.0, 0.6]))
    assert fastad.cache_info().traces == traces


def test_integer_arrays_among_the_primals_are_held_fixed():
    f, i = (lambda x, p: (x[p["i"]] * p["k"], np.argmax(x))), np.array([1, 1, 0])
    _, pullback = fastad.vjp(f, X, {"i": i, "k": 2})
    gx, gp = pullback((np.ones(3), None))
    assert_same(gx, np.array([2.0, 4.0]))
    assert gp == {"i": None, "k": pytest.approx(-1.1)}
    _, push = fastad.linearize(f, X, {"i": i, "k": 2})
    assert_same(push(V, None)[0], 2 * V[i])
    with pytest.raises(TypeError, match="integer"):
        push(V, {"i": np.ones(3), "k": 0.0})
    with pytest.raises(TypeError, match="int64"):
        fastad.vjp(np.sin, i)


def test_cotangent_must_match():
    _, pullback = fastad.vjp(lambda x: (x, x[0]), X)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        pullback((np.ones(3), 1.0))
    with pytest.raises(ValueError, match="entries"):
        pullback(V)
    with pytest.raises(TypeError, match="one argument"):
        pullback(V, 1.0)
    assert_same(pullback(([1, 2], 3)), np.array([4.0, 2.0]))


@pytest.mark.parametrize("transform", [fastad.jacfwd, fastad.jacrev, fastad.jacobian])
def test_jacobian_of_trees_has_output_axes_first(transform):
    jacobian = transform(lambda a, x: {"y": a @ x, "s": x @ x}, (0, 1))(A, X)
    expected = {"y": (np.eye(3)[:, :, None] * X, A), "s": (np.zeros((3, 2)), 2 * X)}
    assert_same(jacobian, expected)
    assert transform(lambda x: x * x)(X.astype(np.float32)).dtype == np.float32
    assert transform(lambda x: x[:0])(X).shape == (0, 2)
    assert transform(lambda x: x.sum() * V)(np.zeros(0)).shape == (2, 0)


def test_jacobian_picks_the_mode_that_fits_in_memory():
    data = np.arange(200_000.0)
    assert_same(fastad.jacobian(lambda x: x[0] * data)(X)[:, 0], data)
    assert_same(fastad.jacobian(lambda x: V * (x @ x))(data), 2 * np.outer(V, data))


def test_scipy_takes_the_functions_as_they_are():
    f = lambda x, k: k * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
    for method, second in [
        ("trust-constr", {"hessp": fastad.hvp(f)}),
        ("trust-exact", {"hess": fastad.hessian(f)}),
    ]:
        fit = scipy.optimize.minimize(
            fastad.value_and_grad(f), [0, 0], args=(5,), jac=True, method=method, **second
        )
        np.testing.assert_allclose(fit.x, 1, rtol=1e-4)
    t, model = np.linspace(0, 1, 9), fastad.jit(lambda t, a, b: a * np.exp(b * t))
    np.testing.assert_allclose(scipy.optimize.curve_fit(model, t, 2 * np.exp(-t))[0], [2, -1])


def test_vmap_axes():
    f = lambda p, x, name: {"y": p["w"] @ x + p["b"], "n": len(name), "w": p["w"]}
    p, xs = {"w": A, "b": np.arange(4.0)}, np.arange(8.0).reshape(2, 4)
    mapped = fastad.vmap(f, ({"w": None, "b": 0}, -1, None), {"y": -1, "n": 0, "w": None})
    assert_same(mapped(p, xs, "ab"), [A @ xs + p["b"], np.full(4, 2), A])
    assert_same(fastad.vmap(lambda x, *, k: x * k, [0])(X, k=V), X * V)
    assert_same(fastad.vmap(fastad.vmap(np.subtract, (None, 0)), (0, None))(X, V), X[:, None] - V)
    assert fastad.vmap(lambda x: x @ x)(np.zeros((0, 3))).shape == (0,)


def test_vmap_over_indices_and_masks():
    assert_same(
        fastad.vmap(lambda i, row: A[i, 0] * row[row > 0].sum())(np.array([2, -3]), ROWS),
        np.array([4.5, 2.0]),
    )
    with pytest.raises(IndexError):
        fastad.vmap(lambda i: A[i])(np.array([0, 3]))


@pytest.mark.parametrize(
    ("options", "args", "cause"),
    [
        ({}, (X, A), "one length"),
        ({}, (X, 1.0), "scalar"),
        ({"in_axes": None}, (X, X), "at least one"),
        ({"in_axes": (0,)}, (X, X), "in_axes"),
        ({"in_axes": 1}, (X, X), "out of bounds"),
        ({"out_axes": None}, (X, X), "differs between elements"),
    ],
)
def test_vmap_checks_its_axes(options, args, cause):
    with pytest.raises(ValueError, match=cause):
        fastad.vmap(lambda a, b: a * b, **options)(*args)


def test_vmap_refuses_what_elements_cannot_share():
    with refused("differs between the elements", "np.ones(n)"):
        fastad.vmap(lambda n: np.ones(n).sum())(np.array([1, 2]))
    with refused("all of its elements share", ""):
        fastad.vmap(lambda x, total: total.__iadd__(x), (0, None))(X, np.zeros(1))


def test_stop_gradient_holds_at_every_order_and_on_trees():
    f = lambda x: x**2 * fastad.stop_gradient({"a": [x], "name": "n"})["a"][0]
    assert (f(3.0), fastad.grad(f)(3.0), fastad.hessian(f)(3.0)) == (27.0, 18.0, 6.0)
    assert_same(fastad.vmap(fastad.jacfwd(f))(X), 2 * X * X)


def test_stop_gradient_reaches_into_objects():
    def f(x):
        held = fastad.stop_gradient(types.SimpleNamespace(x=x, spectrum=np.fft.fft(x)))
        return x @ held.x + x[0] * held.spectrum.real[0]

    assert_same(fastad.grad(f)(X), X + np.array([X.sum(), 0]))


@pytest.mark.parametrize("transform", [fastad.grad, fastad.jacfwd, fastad.hessian])
def test_auxiliary_results_and_writes_need_no_derivative(transform):
    def f(x, record):
        record[0] = np.percentile(x, 0)
        return x @ x, np.percentile(x, 100)

    record = np.zeros(1)
    assert (transform(f, has_aux=True)(X, record)[1], record[0]) == (0.3, -0.7)


def test_auxiliary_results_may_be_objects():
    def f(x, s):
        scaled = s * x[0]
        return x @ x, types.SimpleNamespace(
            twice=2 * x, spectrum=np.fft.fft(x), s=scaled[scaled > 0]
        )

    for x in (X, V[::-1] * -1):
        _, aux = fastad.grad(f, has_aux=True)(x, pd.Series(X))
        assert_same(vars(aux), vars(f(x, pd.Series(X))[1]))


@pytest.mark.parametrize(
    "other", [np.array(["a", "b"]), pd.DataFrame({"a": X}), types.SimpleNamespace(a=X)]
)
def test_vmap_does_not_pass_an_object_whole_unless_told_to(other):
    f = lambda x, other: 2 * x
    assert_same(fastad.vmap(f, (0, None))(X, other), 2 * X)
    with pytest.raises(TypeError, match="cannot map over"):
        fastad.vmap(f)(X, other)
    with pytest.raises(TypeError, match="cannot stack"):
        fastad.vmap(lambda x: (x, other))(X)


def test_integer_results_have_a_float_jacobian_of_zeros():
    for transform in (fastad.jacfwd, fastad.jacrev):
        assert_same(transform(lambda x: (x > 0, np.argmax(x)))(X), (np.zeros((2, 2)), np.zeros(2)))


def test_size_among_the_differentiated_arguments_is_explained():
    with pytest.raises(TypeError, match="A Python int is differentiated as a float"):
        fastad.grad(lambda p: np.ones(p["n"]).sum() * p["k"])({"n": 2, "k": 1.0})


def test_vjp_of_a_slice_whose_length_depends_on_the_data():
    _, back = fastad.vjp(lambda x: x[x > 0][1:], np.array([1.0, -2.0, 3.0, 4.0]))
    assert_same(back(V), (np.array([0, 0, *V]),))


def test_an_empty_vmap_still_gives_a_result_that_is_not_mapped():
    mapped = fastad.vmap(lambda a, b: (a, 2 * b), (0, None), (0, None))
    assert_same(mapped(np.zeros(0), X), (np.zeros(0), 2 * X))
