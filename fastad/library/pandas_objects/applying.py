"""`apply`, `map` and their kin, with a function that must be traced.

pandas is called twice: to collect what it would pass to the function, and to combine the results.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from fastad.capture.mirrors import original_of
from fastad.capture.table import METHODS
from fastad.library.pandas_objects.calls import invoke, moved


def _collect(owner: Any, name: str, options: dict[str, Any]) -> list[Any]:
    pieces = []

    def keep(piece: Any) -> float:
        # pandas reuses one object for every row.
        is_labelled = isinstance(piece, pd.Series | pd.DataFrame | np.ndarray)
        pieces.append((piece.copy() if is_labelled else piece, _group_name(piece)))
        return 0.0

    invoke(name, owner, keep, **options)
    return pieces


def _group_name(piece: Any) -> Any:
    return vars(piece).get("name") if isinstance(piece, pd.DataFrame) else None


def _combine(owner: Any, name: str, options: dict[str, Any], results: list[Any]) -> Any:
    supply = iter(results)
    combined = invoke(name, owner, lambda piece: next(supply), **options)
    if next(supply, supply) is not supply:
        raise ValueError(f"pandas' {name} did not use every result")
    return combined


_OWN_OPTIONS = ("axis", "raw", "result_type", "na_action", "include_groups")


def apply(owner: Any, name: str, func: Any, *extra: Any, args: Any = (), **keywords: Any) -> Any:
    if isinstance(original_of(func), np.ufunc) and name in ("apply", "map", "transform"):
        is_whole = not (extra or args or keywords or hasattr(type(owner), "fastad_steps"))
        if is_whole:
            return METHODS["dispatch"](original_of(func), (owner,), {})
    if extra and not hasattr(type(owner), "fastad_steps"):
        return NotImplemented
    options = {key: keywords.pop(key) for key in _OWN_OPTIONS if key in keywords}
    results, title = [], f"pandas' {name}"
    for piece, group in moved(title, _collect, owner, name, options):
        if group is not None:
            object.__setattr__(piece, "fastad_group", group)
        results.append(func(piece, *extra, *args, **keywords))
    return moved(title, _combine, owner, name, options, results)
