"""Branches, loops and functions: their values, their derivatives and how often they are traced."""

import numpy as np
import pytest

import fastad
from onnx_models.building import loaded

x = np.array([0.5, 0.9])

BRANCH = """g (double[2] x) => (double[n] y) <double zero = {0}> {
    total = ReduceSum<keepdims=0>(x)
    test = Greater(total, zero)
    y = If(test) <
        then_branch = first () => (double[n] u) { u = Sin(x) },
        else_branch = second () => (double[n] v) { v = OTHER }>
}"""
POWERS = """g (int64 n, double[2] x) => (double[2] last, double[n, 2] each) {
    last, each = Loop(n, "", x) <body = step (int64 i, bool go, double[2] p) =>
            (bool again, double[2] next, double[2] row) {
        again = Identity(go)
        next = Mul(p, x)
        row = Identity(p)
    }>
}"""
HALVING = """g (double x, bool start) => (double last, double[n] each) <double two = {2}> {
    last, each = Loop("", start, x) <body = step (int64 i, bool go, double p) =>
            (bool again, double next, double row) {
        next = Div(p, two)
        again = Greater(next, two)
        row = Mul(next, next)
    }>
}"""
SCAN = """g (double[2] start, double[2, n] x) => (double[2] last, double[2, n] each) {
    last, each = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
        scan_output_axes = [-1], scan_input_directions = [1], scan_output_directions = [1],
        body = step (double[2] total, double[2] item) => (double[2] next, double[2] row) {
            next = Add(total, item)
            row = Identity(next)
    }>
}"""


def traces_of(run):
    before = fastad.cache_info().traces
    run()
    return fastad.cache_info().traces - before


def test_one_trace_serves_both_arms_of_a_branch():
    model = loaded(BRANCH.replace("OTHER", "Mul(x, x)"))
    gradient = fastad.grad(lambda x: np.sum(model(x)))
    np.testing.assert_allclose(gradient(x), np.cos(x))
    assert traces_of(lambda: np.testing.assert_allclose(gradient(-x), -2 * x)) == 0
    np.testing.assert_allclose(fastad.vmap(model)(np.stack([x, -x])), [np.sin(x), x * x])


def test_arms_may_differ_in_shape(interpreted):
    model = loaded(BRANCH.replace("OTHER", "Concat<axis=0>(x, x)"))
    np.testing.assert_allclose(model(x), np.sin(x))
    np.testing.assert_allclose(model(-x), -np.tile(x, 2))
    np.testing.assert_allclose(fastad.grad(lambda x: np.sum(model(x)))(-x), [2, 2])


@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_a_counted_loop_stacks_its_rows(count, interpreted):
    model, exponents = loaded(POWERS), np.arange(1, count + 1)[:, None]
    for n in (count, np.array(count)):
        last, each = model(n, x)
        np.testing.assert_allclose(last, x ** (count + 1))
        np.testing.assert_allclose(each, x**exponents, strict=True)
        gradient = fastad.grad(lambda x, n: np.sum(model(n, x)[1]))(x, n)
        np.testing.assert_allclose(gradient, np.sum(exponents * x ** (exponents - 1), 0))


def test_one_trace_serves_every_count_if_no_rows_are_output():
    model = loaded(POWERS.replace(", double[n, 2] each)", ")"))
    gradient = fastad.grad(lambda x, n: np.sum(model(n, x)))
    np.testing.assert_allclose(gradient(x, np.array(30)), 31 * x**30)
    assert traces_of(lambda: np.testing.assert_allclose(gradient(x, np.array(4)), 5 * x**4)) == 0


def test_a_loop_stops_on_its_condition():
    model = loaded(HALVING)
    for start, rows in [(20.0, [100, 25, 6.25, 1.5625]), (6.0, [9, 2.25])]:
        np.testing.assert_allclose(model(start, True)[1], rows)
    with fastad.disable_jit():
        assert fastad.grad(lambda x: model(x, True)[0])(20.0) == 1 / 16
        for start in (False, np.array(False)):
            last, each = model(20.0, start)
            assert (last, each.shape) == (20, (0,))


def test_a_carry_may_grow(interpreted):
    model = loaded("""g (int64 n, double[2] x) => (double[m] last) {
        last = Loop(n, "", x) <body = step (int64 i, bool go, p) => (bool again, next) {
            again = Identity(go)
            next = Concat<axis=0>(p, x)
        }>
    }""")
    np.testing.assert_array_equal(model(np.array(12), x), np.tile(x, 13))
    np.testing.assert_array_equal(fastad.grad(lambda x: np.sum(model(12, x)))(x), [13, 13])


@pytest.mark.parametrize("length", [0, 3, 30])
def test_scan_follows_its_axes_and_directions(length, interpreted):
    model, items = loaded(SCAN), np.arange(2.0 * length).reshape(2, length)
    last, each = model(x, items)
    np.testing.assert_allclose(last, x + items.sum(1))
    np.testing.assert_allclose(each, x[:, None] + items[:, ::-1].cumsum(1)[:, ::-1], strict=True)
    gradient = fastad.grad(lambda items: np.sum(model(x, items)[1]))(items)
    np.testing.assert_array_equal(gradient, np.tile(np.arange(1, length + 1), (2, 1)))


def test_a_long_scan_is_not_unrolled():
    model = loaded(SCAN)
    sizes = [
        len(str(fastad.explain(model, x, np.ones((2, n))).ir).splitlines()) for n in (100, 900)
    ]
    assert sizes[0] == sizes[1]


def test_functions_take_attributes_defaults_and_absent_inputs(interpreted):
    model = loaded("""g (double[2] x) => (double[2] usual, double[2] given) {
            usual = own.Outer(x)
            given = own.Outer<slope = 0.25>(x)
        }
        <domain: "own", opset_import: ["": 22, "own": 1]>
        Outer <slope: float = 0.5> (x, low) => (y) {
            leaked = own.Inner<alpha: float = @slope>(x)
            y = Clip(leaked, low)
        }
        <domain: "own", opset_import: ["": 22]>
        Inner <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
    np.testing.assert_allclose(model(-x), [-x / 2, -x / 4])
    np.testing.assert_allclose(fastad.jacobian(model)(-x)[1], np.eye(2) / 4)


def test_shapes_computed_in_the_graph_cost_no_further_trace(interpreted):
    model = loaded("""g (double[n, 2, 3] x) => (double[n, 6] y) <int64[1] rest = {-1}> {
        first = Shape<end=1>(x)
        shape = Concat<axis=0>(first, rest)
        y = Reshape(x, shape)
    }""")
    assert model(np.ones((4, 2, 3))).shape == (4, 6)
    assert traces_of(lambda: model(np.zeros((4, 2, 3)))) == 0
    assert model(np.ones((5, 2, 3))).shape == (5, 6)


def test_a_shape_that_data_set_is_never_stale():
    model = loaded("""g (double[4] x, int64[2] shape) => (double[m, n] y, int64[1, k] places) {
        y = Reshape(x, shape)
        places = NonZero(x)
    }""")
    for data, shape in [([0, 1, 0, 2], (2, 2)), ([3, 1, 0, 2], (2, 2)), ([3, 1, 0, 2], (4, 1))]:
        y, places = model(np.array(data, float), np.array(shape))
        np.testing.assert_array_equal(y, np.reshape(data, shape))
        np.testing.assert_array_equal(places, np.nonzero(data))
