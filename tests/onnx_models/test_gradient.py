"""The Gradient operator, against derivatives worked on paper."""

import numpy as np
import pytest

import fastad
from onnx_models.building import loaded, parse

pytestmark = pytest.mark.usefixtures("interpreted")
GRADIENT = "ai.onnx.preview.training.Gradient"
a, b, fed = np.array([0.5, -1.0]), np.array([2.0, 3.0]), np.array([4.0, 0.25])


def text(outputs, *nodes):
    """A graph in which h = a b, and y = h h a."""
    results = ", ".join(f"double[2] {name}" for name in outputs.split())
    body = "\n".join(nodes).replace("Gradient", GRADIENT)
    return f"""g (double[2] a, double[2] b, double[2] fed) => ({results}) {{
        h = Mul(a, b)
        square = Mul(h, h)
        y = Mul(square, a)
        {body}
    }}"""


def run(outputs, *nodes):
    return loaded(text(outputs, *nodes))(a, b, fed)


def test_gradients_come_in_the_order_of_xs():
    db, da = run("db da", 'db, da = Gradient<xs=["b", "a"], y="y">(b, a)')
    np.testing.assert_allclose([da, db], [3 * a**2 * b**2, 2 * a**3 * b])


def test_fed_values_replace_the_graphs_without_changing_them():
    y, da = run("y da", 'da = Gradient<xs=["a"], zs=["b"], y="y">(fed, a)')
    np.testing.assert_allclose([y, da], [a**3 * b**2, 3 * fed**2 * a**2])


def test_an_intermediate_tensor_cuts_the_graph():
    dh, da = run("dh da", 'dh, da = Gradient<xs=["h", "a"], y="y">(fed, a)')
    np.testing.assert_allclose([dh, da], [2 * fed * a, fed**2])


def test_one_output_of_a_node_can_be_fed_while_another_is_computed():
    model = loaded(f"""g (double[2] x, double[2] fed) => (double[2] dx) <double[2] w = {{7, 7}}> {{
        both = Concat<axis=0>(w, x)
        first, second = Split<num_outputs=2>(both)
        y = Mul(first, second)
        dx = {GRADIENT}<xs=["x"], zs=["first"], y="y">(x, fed)
    }}""")
    np.testing.assert_array_equal(model(a, fed), fed)


@pytest.mark.parametrize(("outputs", "expected"), [('"", d', 2 * a**3 * b), ("d", 3 * a**2 * b**2)])
def test_outputs_are_optional(outputs, expected):
    np.testing.assert_allclose(
        run("d", f'{outputs} = Gradient<xs=["a", "b"], y="y">(a, b)'), expected
    )


def test_a_tensor_that_y_ignores_has_a_zero_gradient():
    assert not run("d", 'd = Gradient<xs=["fed"], zs=["a", "b"], y="h">(fed, a, b)').any()


@pytest.mark.parametrize("order", [1, -1])
def test_gradients_nest_whichever_node_comes_first(order):
    nodes = [
        'da = Gradient<xs=["a"], zs=["b"], y="y">(a, b)',
        'daa, dab = Gradient<xs=["a", "b"], y="da">(fed, b)',
    ]
    expected = [6 * fed * b**2, 6 * fed**2 * b]
    np.testing.assert_allclose(run("daa dab", *nodes[::order]), expected)


def test_transforms_see_through_it():
    model = loaded(text("da", 'da = Gradient<xs=["a"], zs=["b"], y="y">(a, b)'))
    np.testing.assert_allclose(fastad.jacobian(model)(a, b, fed), np.diag(6 * a * b**2))


def test_initializers_need_not_be_listed_and_may_be_replaced():
    model = loaded(f"""g (double[2] x, int64[1] k) => (double[2] dx, double[2] dw)
        <double[2] w = {{2, 3}}> {{
            scaled = Mul(x, w)
            y = Gather(scaled, k)
            dx = {GRADIENT}<xs=["x"], zs=["k"], y="y">(x, k)
            dw = {GRADIENT}<xs=["w"], zs=["k", "x"], y="y">(w, k, x)
        }}""")
    np.testing.assert_array_equal(model(a, [1]), [[0, 3], [0, -1]])
    np.testing.assert_array_equal(model(a, [0], w=fed), [[4, 0], [0.5, 0]])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('d = Gradient<xs=["a"], y="y">(a)', r"depends on \['b'\]"),
        ('d = Gradient<xs=["h"], zs=["a", "b"], y="y">(h, a, b)', "not an independent"),
        ('d = Gradient<xs=["a"], zs=["a", "b"], y="y">(a, a, b)', "twice"),
        ('d = Gradient<xs=["a"], zs=["b"], y="nowhere">(a, b)', "nowhere"),
        ('d = Gradient<xs=["a"], zs=["b"], y="y">(a)', "an input for each"),
        ('d, e = Gradient<xs=["a"], zs=["b"], y="y">(a, b)', "at most an output"),
        ('d = Gradient<xs=["a"], zs=["b"], y="d">(a, b)', "own output"),
    ],
)
def test_a_wrong_cut_is_refused_at_load(node, message):
    with pytest.raises(ValueError, match=message):
        fastad.onnx.load(parse(text("d", node)))
