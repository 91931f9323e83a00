"""Compiled forward and reverse derivatives of unchanged NumPy code.

The names in `__all__` and the submodules in `dir(fastad)` are public. The rest is internal.
Each is loaded on first use, so importing the package costs nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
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
    from fastad.api.nans import debug_nans
    from fastad.api.sparse import sparse_hessian, sparse_jacobian
    from fastad.errors import PerformanceWarning, UnsupportedError
    from fastad_kernels.cpu.pool import get_num_threads, set_num_threads

del TYPE_CHECKING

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
    "debug_nans",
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
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]

_HOMES = {
    "fastad.api.checking": "check_grads",
    "fastad.api.checkpointing": "checkpoint",
    "fastad.api.custom": "custom_jvp custom_vjp primitive",
    "fastad.api.derivatives": "grad hvp jit jvp linearize stop_gradient value_and_grad vjp",
    "fastad.api.dispatch": "cache_info clear_cache disable_jit",
    "fastad.api.explanation": "explain",
    "fastad.api.jacobians": "hessian jacfwd jacobian jacrev",
    "fastad.api.mapping": "vmap",
    "fastad.api.nans": "debug_nans",
    "fastad.api.sparse": "sparse_hessian sparse_jacobian",
    "fastad.errors": "PerformanceWarning UnsupportedError",
    "fastad_kernels.cpu.pool": "get_num_threads set_num_threads",
}
_SUBMODULES = ("cuda", "dask", "onnx", "ops", "optimize")


def __getattr__(name: str) -> object:
    import importlib

    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(module), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
