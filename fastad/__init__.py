"""Compiled forward and reverse derivatives of unchanged NumPy code.

The names in `__all__` and `fastad.ops` are the public interface. The subpackages are internal.
"""

from fastad.api.checking import check_grads
from fastad.api.checkpointing import checkpoint
from fastad.api.custom import custom_jvp, custom_vjp, primitive
from fastad.api.derivatives import (
    grad,
    hvp,
    jit,
    jvp,
    linearize,
    stop_gradient,
    value_and_grad,
    vjp,
)
from fastad.api.dispatch import cache_info, clear_cache, disable_jit
from fastad.api.explanation import explain
from fastad.api.jacobians import hessian, jacfwd, jacobian, jacrev
from fastad.api.mapping import vmap
from fastad.errors import PerformanceWarning, UnsupportedError
from fastad_kernels.cpu.pool import get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "PerformanceWarning",
    "UnsupportedError",
    "cache_info",
    "check_grads",
    "checkpoint",
    "clear_cache",
    "custom_jvp",
    "custom_vjp",
    "disable_jit",
    "explain",
    "get_num_threads",
    "grad",
    "hessian",
    "hvp",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "linearize",
    "primitive",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

_SUBMODULES = ("ops",)


def __getattr__(name: str) -> object:
    """Load a public submodule on first use."""
    import importlib

    if name not in _SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
