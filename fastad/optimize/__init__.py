"""SciPy's optimisers, with their signatures and results, and exact derivatives filled in."""

from fastad.optimize.fitting import curve_fit, least_squares
from fastad.optimize.minimization import minimize
from fastad.optimize.roots import root

__all__ = ["curve_fit", "least_squares", "minimize", "root"]


def __dir__() -> list[str]:
    return __all__
