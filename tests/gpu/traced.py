"""What the tests of whole functions share."""

import numpy as np

import fastad
from fastad.api import dispatch
from oracle import leaves


def program_of(function, *args):
    return dispatch.trace_call(dispatch.Family(), function, args, {}, {})[0].program


def on_gpu(function, *args):
    """Run on whichever device the test's fixture has chosen."""
    return fastad.jit(function, device="cuda")(*args)


def interpreted(function, *args):
    with fastad.disable_jit():
        return fastad.jit(function)(*args)


def assert_close(actual, expected, tolerance=1e-10):
    for got, wanted in zip(leaves(actual), leaves(expected), strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
