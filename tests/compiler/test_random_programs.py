"""Compiled code against the interpreter, on seeded random programs."""

import numpy as np
import pytest

from fastad.compiler.options import Options
from fastad.compiler.pipeline import compile_program
from fastad.compiler.simplify import simplify
from fastad.ir.interpreter import interpret
from fastad.ir.verifier import verify
from programs import RandomProgram, gradient_of

SWITCHES = [name for name, default in Options._field_defaults.items() if default is True]


def assert_compiles_faithfully(program, arguments, options):
    verify(simplify(program))
    before = [x.copy() for x in arguments]
    results = compile_program(program, options)(*arguments)
    for got, wanted in zip(results, interpret(program, arguments), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = max(np.abs(wanted).max(initial=0), 1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-9 * scale)
    for argument, original in zip(arguments, before, strict=True):
        np.testing.assert_array_equal(argument, original)


@pytest.mark.parametrize("seed", range(48))
@pytest.mark.sampled(5)
def test_values_and_gradients_at_each_vector_width(seed, request):
    if seed % 4 < 2:
        request.getfixturevalue("tiny_chunks")
    made = RandomProgram(seed, with_regions=seed % 2)
    options = Options(vector_bytes=(16, 32, 64)[seed % 3])
    assert_compiles_faithfully(made.program, made.arguments, options)
    assert_compiles_faithfully(gradient_of(made.program), made.arguments, options)


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize("seed", range(100, 103))
@pytest.mark.sampled(2)
def test_no_optimisation_is_needed_for_a_right_answer(seed, switch):
    made = RandomProgram(seed)
    options = Options()._replace(**{switch: False})
    assert_compiles_faithfully(gradient_of(made.program), made.arguments, options)
