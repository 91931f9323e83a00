"""The special functions' kernels, apart from the compiler."""

import numpy as np
import pytest

from fastad.primitives import special_bessel, special_incomplete, special_integrals  # noqa: F401
from fastad.primitives.special_rules import SPECIAL
from fastad_kernels.mathlib.special import incomplete, jets
from lanes import Loop, assert_identical

# One of each kind of branch and loop, with its number of operands.
SAMPLE = {"gammaln": 1, "gamma": 1, "ndtri": 1, "expi": 1, "zeta": 2, "gammainc": 2, "betainc": 3}


@pytest.mark.parametrize("name", SAMPLE)
@pytest.mark.sampled(3)
def test_results_do_not_depend_on_width_or_neighbours(name):
    rng = np.random.default_rng(0)
    shape = SAMPLE[name], 2000
    operands = 10 ** rng.uniform(-4, 2, shape) * rng.choice([1, 1, 1, -1, 0, np.nan], shape)
    scalar, wide = (Loop(SPECIAL[name].emit, ["f8"] * shape[0], n)(*operands) for n in (1, 8))
    assert np.isfinite(scalar).sum() > 100
    assert_identical(wide, scalar, *operands)


def test_jets_give_mixed_derivatives():
    a, b = (jets.Jet.variable(np.array(x), axis, (2, 1)) for axis, x in enumerate([2.0, 3.0]))
    power = jets.exp(b * jets.log(a))
    # a^b twice in a is b (b - 1) a^(b - 2). In b, that has the slope below.
    np.testing.assert_allclose(power.derivative(), 5 * 2 + 6 * 2 * np.log(2), rtol=1e-14)
    # a^3 / (a + b) has the slope -a^3 / (a + b)^2 in b.
    expected = -(6 * 2 / 5**2 - 2 * 3 * 2**2 * 2 / 5**3 + 2**3 * 6 / 5**4)
    np.testing.assert_allclose((a * a * a / (a + b)).derivative(), expected, rtol=1e-14)


def test_a_fraction_that_has_not_converged_gives_nan():
    emit = incomplete.emitter(incomplete.incomplete_gamma, incomplete.Part.LOWER, jets.VALUE)
    shapes = np.array([1e12, 1e30])
    near, stuck = Loop(emit, ["f8", "f8"], 2)(shapes, shapes)
    np.testing.assert_allclose(near, 0.5 + 1 / (3 * np.sqrt(2 * np.pi * 1e12)), rtol=1e-13)
    assert np.isnan(stuck)
