"""Compiled forward and reverse derivatives of unchanged NumPy code.

The names in `__all__` are the public interface. The subpackages are internal.
"""

from fastad.api.checking import check_grads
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

__version__ = "0.1.0"

__all__ = [
    "PerformanceWarning",
    "UnsupportedError",
    "cache_info",
    "check_grads",
    "clear_cache",
    "custom_jvp",
    "custom_vjp",
    "disable_jit",
    "explain",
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
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
