"""Lets a replacement module that is not loaded yet supply the mirror of its library's objects."""

from typing import Any

from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS
from fastad.capture.table import load_deferred


def _load(value: Any, path: Path) -> Any:
    # The lifters that this appends are tried next, on the same object.
    load_deferred()
    return NotImplemented


LIFTERS.append(_load)
