"""A value and its gradient, summed over the row chunks of Dask arrays."""

try:
    from fastad.dask.summing import value_and_grad
except ImportError as _error:
    if (_error.name or "").startswith("fastad"):
        raise
    raise ModuleNotFoundError(
        'fastad.dask needs Dask 2025.1 or later: pip install "dask[array,distributed]"', name="dask"
    ) from _error

__all__ = ["value_and_grad"]


def __dir__() -> list[str]:
    return __all__
