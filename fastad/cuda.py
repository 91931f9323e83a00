"""Running on an NVIDIA GPU: whether that is possible here, and the code that it would be given."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from fastad.api import dispatch, on_gpu
from fastad.api.compiled import Compiled
from fastad.capture.devices import on_device
from fastad.compiler.gpu import compile_for_gpu
from fastad_kernels.cuda import cupy_device, nvvm

__all__ = ["is_available", "ptx"]


def is_available() -> bool:
    """Return whether there are a GPU, its driver, CuPy and Numba-CUDA. It never raises."""
    return cupy_device.is_available()


def ptx(
    f: Callable[..., Any], /, *args: Any, cc: tuple[int, int] = (9, 0), **kwargs: Any
) -> list[str]:
    """Return the PTX of each kernel that `f(*args, **kwargs)` would launch, as a whole module.

    `cc` is the compute capability. This needs Numba-CUDA, but no GPU or driver.
    """
    try:
        major, minor = map(operator.index, cc)
    except (TypeError, ValueError):
        raise TypeError(f"cc must be a pair of integers such as (9, 0), but is {cc!r}") from None
    if not nvvm.can_target((major, minor)):
        raise ValueError(f"cannot compile for compute capability {cc}; try (8, 0) or (9, 0)")
    compiled = Compiled(f, on_device, "cuda")
    captured, _ = dispatch.trace_call(compiled._find_family(), compiled, args, kwargs, {})
    program = compile_for_gpu(captured.program, on_gpu.by_value(captured))
    return nvvm.split(nvvm.to_ptx(program.text, (major, minor))) if program.names else []


def __dir__() -> list[str]:
    return __all__
