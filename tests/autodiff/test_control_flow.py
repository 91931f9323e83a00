"""Derivatives of hand-built loops, branches and buffers."""

import mpmath
import numpy as np
import pytest

from fastad.compiler.pipeline import compile_program
from fastad.ir import FLOAT, INDEX, constant
from fastad.ir.interpreter import interpret
from fastad.primitives import control, memory
from fastad.primitives import elementwise as each
from fastad.primitives.indexing import take
from fastad.primitives.reduction import reduce
from oracle import slope
from programs import RandomProgram, gradient_of, program_of, tangent_of


def relax(x, sin=np.sin):
    """Sweep round `u`, writing one element at a time, until a running total passes 9."""
    u, total, step = list(x), 0, 0
    while total < 9:
        i, j = step % len(u), (step + 1) % len(u)
        u[i] = sin(u[i] * u[j]) + x[i]
        total, step = total + u[i] * u[i] + 0.25, step + 1
    return total * sum(each * each for each in u)


def relax_in_the_ir(x):
    (n,) = x.shape
    u = memory.allocate(FLOAT, x.shape)
    memory.write(u, x)

    def body(total, step):
        i, j = each.remainder(step, n), each.remainder(each.add(step, 1), n)
        product = each.multiply(memory.read(u, (i,)), memory.read(u, (j,)))
        new = each.add(each.sin(product), take(x, (i,)))
        memory.write(u, new, (i,))
        return each.add(each.add(total, each.square(new)), 0.25), each.add(step, 1)

    start = [constant(0.0), constant(0, INDEX)]
    total, _ = control.while_loop(start, lambda total, step: each.less(total, 9), body)
    return [each.multiply(total, reduce(each.square(memory.read(u))))]


def exact_hessian_product(x, v):
    def along(i):
        def f(s, t):
            point = [
                mpmath.mpf(a) + t * b + s * (k == i)
                for k, (a, b) in enumerate(zip(x, v, strict=True))
            ]
            return relax(point, mpmath.sin)

        return float(mpmath.diff(f, (0, 0), (1, 1)))

    with mpmath.workdps(40):
        return [along(i) for i in range(len(x))]


def test_compiled_hessian_product_through_a_data_dependent_while_with_element_writes():
    rng = np.random.default_rng(0)
    product = compile_program(tangent_of(gradient_of(program_of(relax_in_the_ir, np.ones(5)))))
    # The scales make the loop run from a few steps to several laps.
    for scale in (0.05, 0.5, 2):
        x, v = scale * rng.normal(size=5), rng.normal(size=5)
        _, curvature = product(x, v)
        np.testing.assert_allclose(curvature, exact_hessian_product(x, v), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("seed", range(200, 240))
def test_random_programs_agree_with_differences_to_second_order(seed):
    made = RandomProgram(seed, steps=10)
    x, *rest = made.arguments
    v = np.random.default_rng(seed).normal(size=x.shape) / max(x.size, 1) ** 0.5
    gradient = gradient_of(made.program)

    def run(program, x, *more):
        return interpret(program, [x, *rest, *more])

    expected = slope(lambda x: run(made.program, x)[0], x, v, step=1e-6)
    tolerance = {"rtol": 1e-5, "atol": 1e-8 * max(abs(run(made.program, x)[0]), 100)}
    np.testing.assert_allclose(run(tangent_of(made.program), x, v)[0], expected, **tolerance)
    np.testing.assert_allclose(np.vdot(run(gradient, x)[1], v), expected, **tolerance)
    curvature = slope(lambda x: run(gradient, x)[1], x, v, step=1e-6)
    np.testing.assert_allclose(run(tangent_of(gradient), x, v)[1], curvature, rtol=1e-4, atol=1e-6)
