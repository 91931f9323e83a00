"""Runs programs in the IR on a device, and holds them to the interpreter."""

import numpy as np

from fastad.compiler.gpu import ON_GPU, compile_for_gpu
from fastad.ir.interpreter import interpret
from fastad_kernels.cuda.runner import Loaded


def run_on(device, program, arguments, options=ON_GPU):
    """Return the outputs, on the host, and the program that made them."""
    by_value = [k for k, x in enumerate(arguments) if not np.ndim(x)]
    planned = compile_for_gpu(program, by_value, options)
    inputs = [x if k in by_value else device.to_device(x) for k, x in enumerate(arguments)]
    return [device.to_host(y) for y in Loaded(planned, device)(*inputs)], planned


def assert_as_interpreted(device, program, arguments, tolerance=1e-9, options=ON_GPU):
    results, planned = run_on(device, program, arguments, options)
    for got, wanted in zip(results, interpret(program, arguments), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        scale = max(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)
    return planned
