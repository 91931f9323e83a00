"""Arguments that a transform or an operation could pass over without a word."""

import collections

import numpy as np
import pytest

import fastad
from fastad import ops, stop_gradient
from oracle import assert_same

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def _interpreted():
    with fastad.disable_jit():
        yield


@pytest.mark.parametrize(
    "wrap", [lambda x: {"a": x}.values(), lambda x: iter([x]), lambda x: collections.deque([x])]
)
def test_stop_gradient_refuses_what_it_cannot_look_into(wrap):
    with pytest.raises(TypeError, match="cannot look into"):
        fastad.grad(lambda x: sum(np.sum(y * x) for y in stop_gradient(wrap(x))))(X)


def test_stop_gradient_copies_whether_traced_or_not():
    def f(x):
        z = x * 1
        y = stop_gradient({"z": z, "name": "a", "count": 2, "nothing": None})["z"]
        z[0] = 5
        return np.sum(y * z)

    assert f(X) == fastad.jit(f)(X) == 18


def test_operations_drop_no_mask_and_no_imaginary_part():
    with pytest.raises(TypeError, match="mask"):
        ops.segment_sum(np.ma.array(X, mask=[0, 1, 0]), [0, 0, 0])
    with pytest.raises(TypeError, match="real"):
        ops.cumlogsumexp(np.array([1j, 2]))


@pytest.mark.parametrize("wrap", [lambda f: f, fastad.jit])
def test_segments_of_halves_are_summed_in_single_precision(wrap):
    ones, ids = np.ones(5000, np.float16), np.zeros(5000, int)
    assert_same(wrap(ops.segment_mean)(ones, ids), np.mean(ones, keepdims=True), ulps=0)
    assert_same(wrap(ops.segment_sum)(ones, ids), np.sum(ones, keepdims=True), ulps=0)


def test_vmap_refuses_a_list_of_flags_that_has_an_axis():
    f, flags = lambda a, b: np.where(b, a, -a), [True, False, True]
    with pytest.raises(TypeError, match="holds none"):
        fastad.vmap(f)(X, flags)
    assert_same(fastad.vmap(f, (0, None))(X, flags), np.outer(X, [1, -1, 1]))


@pytest.mark.parametrize("rows", [2, 3])
def test_jacobian_has_the_arguments_dtype_in_either_mode(rows):
    found = fastad.jacobian(lambda x: (x * X)[:rows])(X.astype(np.float32))
    assert_same(found, np.diag(X)[:rows].astype(np.float32))


def test_misused_rules_are_named():
    with pytest.raises(TypeError, match=r"such as \(0,\)"):
        fastad.custom_jvp(np.add, 0)
    with pytest.raises(TypeError, match="use defjvp"):
        fastad.custom_jvp(np.add, (0,)).defjvps(None)


def test_primitive_as_a_decorator_keeps_a_positional_result_like():
    with pytest.raises(ValueError, match="result_like says"):
        fastad.jit(fastad.primitive(None, np.zeros(2))(np.sin))(X)
