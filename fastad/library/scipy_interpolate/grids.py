"""Linear interpolation on a grid."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
from scipy import interpolate

from fastad.library.on_demand import (
    differentiates,
    differentiates_method,
    ensure,
    floats,
    reals,
    require,
)
from fastad.library.operands import as_array
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_interpolate.pieces import (
    beside,
    interval_of,
)


@differentiates(interpolate.RegularGridInterpolator)
class Grid(Rebuilt):
    fastad_class = interpolate.RegularGridInterpolator
    fastad_fields = ("bounds_error", "fill_value")

    def __init__(
        self,
        points: Any,
        values: Any,
        method: Any = "linear",
        bounds_error: Any = True,
        fill_value: Any = np.nan,
    ) -> None:
        require(method == "linear")
        self._lines, self._table = tuple(map(reals, points)), floats(values)
        self.bounds_error, self.fill_value = bounds_error, fill_value
        sizes = tuple(len(line) for line in self._lines)
        require(sizes == self._table.shape[: len(sizes)] and min(sizes) > 1)
        for line in self._lines:
            is_monotonic = np.diff(line) * (line[-1] - line[0]) > 0
            ensure(is_monotonic, "The points must be strictly ascending or descending")

    @property
    def _descending(self) -> tuple[int, ...]:
        return tuple(k for k, line in enumerate(self._lines) if line[-1] < line[0])

    # SciPy turns each axis to ascend. Only these two attributes pay for a branch on that.
    @property
    def grid(self) -> tuple[Any, ...]:
        return tuple(x[::-1] if k in self._descending else x for k, x in enumerate(self._lines))

    @property
    def values(self) -> Any:
        return np.flip(self._table, self._descending)

    def _fastad_export(self) -> tuple:
        return (
            self.fastad_class,
            self._lines,
            self._table,
            "linear",
            self.bounds_error,
            self.fill_value,
        )

    def __call__(self, xi: Any, method: Any = None) -> Any:
        require(method in (None, "linear"))
        if isinstance(xi, tuple) and len(xi) > 1:
            points = np.stack(np.broadcast_arrays(*map(reals, xi)), axis=-1)
        else:
            points = reals(xi[0] if isinstance(xi, tuple) else xi)
            points = points.reshape(-1, len(self._lines)) if points.ndim == 1 else points
        if points.shape[-1] != len(self._lines):
            raise ValueError("The requested sample points xi have the wrong dimension")
        sides, is_outside = [], as_array(False)
        for axis, line in enumerate(self._lines):
            last, descends, x = len(line) - 1, line[-1] < line[0], points[..., axis]
            knots = np.where(descends, line[::-1], line)
            k = interval_of(knots, x)
            share = (x - knots[k]) / (knots[k + 1] - knots[k])
            low, high = (np.where(descends, last - j, j) for j in (k, k + 1))
            sides.append([(low, 1 - share), (high, share)])
            is_outside = is_outside | (x < knots[0]) | (x > knots[-1])
        widen = lambda x: beside(x[...], self._table, len(self._lines))
        total = sum(
            self._table[tuple(k for k, _ in corner)]
            * widen(functools.reduce(operator.mul, (weight for _, weight in corner)))
            for corner in itertools.product(*sides)
        )
        is_number = ~np.isnan(points).any(-1)
        if self.bounds_error:
            ensure(~is_outside & is_number, "One of the requested xi is out of bounds")
        elif self.fill_value is not None:
            total = np.where(widen(is_outside & is_number), self.fill_value, total)
        return floats(total)


@differentiates_method(interpolate.RegularGridInterpolator, "__call__")
def _grid_of_data(name: str, grid: Any, xi: Any) -> Any:
    return Grid(grid.grid, grid.values, grid.method, grid.bounds_error, grid.fill_value)(xi)


@differentiates(interpolate.interpn)
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: Any = "linear",
    bounds_error: Any = True,
    fill_value: Any = np.nan,
) -> Any:
    return Grid(points, values, method, bounds_error, fill_value)(xi)
