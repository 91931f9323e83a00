"""The native functions that all kernels share, compiled once as one module."""

from __future__ import annotations

import ctypes
import functools

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu import launcher, microkernel, native, pool, workspace

_STATES = {"pool": pool.state_address, "workspace": workspace.state_address}


@functools.cache
def functions() -> dict[str, native.Address]:
    module = ir.Module()
    names = [name for part in (launcher, pool, workspace) for name in part.write(module)]
    return native.compile_text(str(module), names, is_kernel=False, level=0)


@functools.cache
def _product(name: str) -> int:
    module = ir.Module()
    microkernel.write(module, name, np.dtype(name.removeprefix("product_")), native.vector_bytes())
    return native.compile_text(str(module), [name], is_kernel=False)[name]


def address(name: str) -> int:
    """Find what a kernel's table names: something of ours, or a routine of BLAS or LAPACK."""
    if name in _STATES:
        return _STATES[name]()
    if name in functions():
        return functions()[name]
    if name.startswith("product_"):
        return _product(name)
    from numba.extending import get_cython_function_address
    from scipy.linalg import cython_blas  # Slow to import, and most programs never need it.

    library = "blas" if name in cython_blas.__pyx_capi__ else "lapack"
    return get_cython_function_address(f"scipy.linalg.cython_{library}", name)


def free_workspaces() -> None:
    if functions.cache_info().currsize:
        release = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(address("workspace_release"))
        for shelf in range(workspace.SHELVES):
            release(address("workspace"), shelf, 0)
