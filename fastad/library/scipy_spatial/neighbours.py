"""k-d trees, whose answers are indices or the distances that those give."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import scipy.spatial

from fastad.capture.dependence import is_differentiated
from fastad.library.on_demand import (
    attempt,
    constant_call,
    differentiates,
    differentiates_method,
    reals,
    require,
    scalar_if_0d,
)
from fastad.library.rebuilt import Rebuilt

_INDICES = ("query_pairs", "query_ball_point", "count_neighbors")


def _ask(tree: Any, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(tree, name)(*args, **options)


def _query(
    tree: Any, points: Any, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, **rest: Any
) -> Any:
    own, chosen = constant_call(_ask, tree, "query", reals(x), k, eps, p, **rest)
    chosen, x = reals(chosen).astype(int), reals(x)
    # A neighbour that is missing has the index after the last, and an infinite distance.
    gaps = points[np.minimum(chosen, len(points) - 1)] - (
        x if chosen.ndim < x.ndim else x[..., None, :]
    )
    if (box := tree.boxsize) is not None:
        gaps = gaps - np.where(box > 0, box * np.rint(gaps / box), 0)
    distances = np.where(chosen < len(points), np.linalg.norm(gaps, p, axis=-1), own)
    return scalar_if_0d(distances), scalar_if_0d(chosen)


class Tree(Rebuilt):
    def __init__(self, kind: type, data: Any, *args: Any, **options: Any) -> None:
        require(not is_differentiated(args, options))
        self.fastad_class, self._data = kind, reals(data).copy()
        self._options = args, options
        self._real = constant_call(kind, self._data, *args, **options)

    def _fastad_export(self) -> tuple:
        return _real_tree, self.fastad_class, self._data, *self._options

    @property
    def data(self) -> Any:
        return self._data

    def __getattr__(self, name: str) -> Any:
        if name in _INDICES:
            return functools.partial(constant_call, _ask, self._real, name)
        return super().__getattr__(name)

    def query(self, *args: Any, **options: Any) -> Any:
        return attempt(_query, self._real, self._data, *args, **options)


def _real_tree(kind: type, data: Any, args: tuple, options: dict[str, Any]) -> Any:
    return kind(data, *args, **options)


for _kind in (scipy.spatial.KDTree, scipy.spatial.cKDTree):
    differentiates(_kind)(functools.partial(Tree, _kind))
    differentiates_method(_kind, "query")(
        lambda name, tree, *args, **options: attempt(
            _query, tree, reals(tree.data), *args, **options
        )
    )
