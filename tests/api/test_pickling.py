"""Compiled functions and functions with rules survive pickle and cloudpickle."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import fastad

pytestmark = pytest.mark.usefixtures("interpreted")
each_pickler = pytest.mark.parametrize("pickler", [pickle, cloudpickle], ids=lambda x: x.__name__)

X, V = np.array([0.5, 2.0]), np.array([1.0, -3.0])


def cubes(x):
    return np.sum(x**3)


@fastad.jit
def decorated(x):
    return np.sum(x**3)


class Model:
    scale = 2.0

    @fastad.jit
    def loss(self, x):
        return self.scale * np.sum(x**3)


# Each rule is wrong on purpose, to show that it was used.
@fastad.custom_jvp
def with_jvp(x):
    return 2 * x


@with_jvp.defjvp
def forward_rule(primals, tangents):
    return with_jvp(*primals), 5 * tangents[0]


def double(x):
    return 2 * x


def like(x):
    return x


def keep_nothing(x):
    return 2 * x, None


def pull(residuals, cotangent):
    return (5 * cotangent,)


def push(tangent, result, x):
    return 5 * tangent


@fastad.primitive(result_like=like)
def opaque(x):
    return 2 * x


opaque.defjvps(push)


def ruled(wrapper, mode):
    function = wrapper(double)
    function.defjvps(push) if mode == "forward" else function.defvjp(keep_nothing, pull)
    return function


TRANSFORMS = {
    "jit": (lambda: fastad.jit(cubes), (X,), 8.125),
    "decorated": (lambda: decorated, (X,), 8.125),
    "method": (lambda: Model().loss, (X,), 16.25),
    "unbound": (lambda: Model.loss, (Model(), X), 16.25),
    "grad": (lambda: fastad.grad(decorated), (X,), 3 * X**2),
    "value_and_grad": (lambda: fastad.value_and_grad(cubes), (2.0,), (8, 12)),
    "jacfwd": (lambda: fastad.jacfwd(np.sin), (X,), np.diag(np.cos(X))),
    "jacrev": (lambda: fastad.jacrev(cubes), (X,), 3 * X**2),
    "jacobian": (lambda: fastad.jacobian(cubes), (X,), 3 * X**2),
    "hessian": (lambda: fastad.hessian(cubes), (X,), np.diag(6 * X)),
    "hvp": (lambda: fastad.hvp(cubes), (X, V), 6 * X * V),
    "vmap": (lambda: fastad.vmap(fastad.grad(cubes), in_axes=(0,)), (X,), 3 * X**2),
    "checkpoint": (lambda: fastad.grad(fastad.checkpoint(cubes)), (X,), 3 * X**2),
    "vjp": (lambda: fastad.vjp(cubes, X)[1], (2.0,), [6 * X**2]),
    "linearize": (lambda: fastad.linearize(np.sin, X)[1], (V,), np.cos(X) * V),
}
RULES = {
    "decorated custom_jvp": lambda: with_jvp,
    "decorated primitive": lambda: opaque,
    "custom_jvp": lambda: ruled(fastad.custom_jvp, "forward"),
    "custom_vjp": lambda: ruled(fastad.custom_vjp, "reverse"),
    "primitive with a jvp": lambda: ruled(fastad.primitive, "forward"),
    "primitive with a vjp": lambda: ruled(fastad.primitive, "reverse"),
}


@each_pickler
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform_survives_after_it_has_run(name, pickler):
    make, args, expected = TRANSFORMS[name]
    function = make()
    function(*args)
    np.testing.assert_allclose(pickle.loads(pickler.dumps(function))(*args), expected, rtol=1e-14)


@each_pickler
@pytest.mark.parametrize("name", RULES)
def test_rules_travel_with_their_function(name, pickler):
    function = pickle.loads(pickler.dumps(RULES[name]()))
    assert fastad.value_and_grad(function)(1.5) == (3.0, 5.0)


def test_cloudpickle_takes_a_local_rule_that_calls_its_own_function():
    slope = 7.0
    function = fastad.custom_jvp(lambda x: 2 * x)
    function.defjvp(lambda primals, tangents: (function(*primals), slope * tangents[0]))
    assert pickle.loads(cloudpickle.dumps(fastad.value_and_grad(function)))(1.5) == (3.0, 7.0)


SCRIPT = """
import pickle, sys
import cloudpickle, fastad

@fastad.custom_jvp
def double(x):
    return 2 * x

@double.defjvp
def rule(primals, tangents):
    return double(*primals), 5 * tangents[0]

@fastad.primitive
def shifted(x):
    return x + 1

@fastad.jit
def power(x, n):
    return shifted(0.0) if n == 0 else double(x) * power(x, n - 1)

@fastad.checkpoint
@fastad.custom_vjp
def stacked(x):
    return 3 * x

with fastad.disable_jit():
    assert pickle.loads(pickle.dumps(fastad.grad(power)))(1.5, 2) == 30
    assert pickle.loads(pickle.dumps(stacked))(2.0) == 6
sys.stdout.buffer.write(cloudpickle.dumps((fastad.grad(power), stacked)))
"""


def test_decorated_functions_of_a_script_reach_a_process_without_it():
    slope, stacked = pickle.loads(subprocess.check_output([sys.executable, "-c", SCRIPT]))
    assert (slope(1.5, 2), stacked(2.0)) == (30, 6)
