"""The derivatives of quantiles that have no formula."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from fastad.capture.dependence import is_differentiated
from fastad.library.on_demand import NEWTON_STEPS, constant_call, scalar_if_0d, valued_as
from fastad.library.scipy_stats.families import Family, as_real


def _quantile(name: str, method: str, *arguments: Any) -> Any:
    return getattr(getattr(stats, name), method)(*arguments)


def implicit_quantile(name: str, family: Family, method: str, q: Any, parameters: list[Any]) -> Any:
    """Trace Newton steps from SciPy's quantile of the standard form. Decline any other method."""
    is_traced = method in ("ppf", "isf") and family.cdf and not family.is_discrete
    if not is_traced or not is_differentiated(q, parameters):
        return NotImplemented
    q, *shapes, loc, scale = map(as_real, (q, *parameters))
    z = first = constant_call(_quantile, name, method, q, *shapes)
    standard, lower = [*shapes, 0, 1], q if method == "ppf" else 1 - q
    upper = 1 - q if method == "ppf" else q
    for _ in range(NEWTON_STEPS if is_differentiated(q, shapes) else 0):
        below, above, density = (family.evaluate(m, z, standard) for m in ("cdf", "sf", "pdf"))
        z = z - np.where(lower < 0.5, below - lower, upper - above) / density
    # At 0 and 1 a quantile is the end of the support.
    ends = np.where(lower <= 0, *family.support(*shapes))
    z = np.where((q == 0) | (q == 1), ends, valued_as(first, z))
    return scalar_if_0d(
        np.where(scale > 0, np.where(np.isnan(first), np.nan, z) * scale + loc, np.nan)
    )
