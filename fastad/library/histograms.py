"""Histograms whose weights are differentiated."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastad.capture.dependence import is_differentiated
from fastad.library.on_demand import constant_call, differentiates, reals, require, zeros


@differentiates(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    require(not is_differentiated(a, bins, range) and not isinstance(bins, str))
    x, w = reals(a), reals(weights)
    require(x.shape == w.shape)
    edges = constant_call(np.histogram_bin_edges, a, bins, range)
    # The last bin includes its right edge. What lies outside goes to a spare bin at either end.
    places = np.searchsorted(edges, x.ravel(), "right") - (x.ravel() == edges[-1])
    totals = zeros(len(edges) + 1)
    np.add.at(totals, places, w.ravel())
    counts = totals[1:-1]
    return counts / np.diff(edges) / np.sum(counts) if density else counts, edges
