"""Where the releases of pandas differ."""

import pandas as pd

from fastad.capture.trace import current

IS_PANDAS_2 = pd.__version__.startswith("2.")


def _has_opted_in() -> bool:
    return pd.get_option("mode.copy_on_write") is True


def copies_on_write() -> bool:
    """Whether a write to one pandas object never reaches another."""
    if not IS_PANDAS_2:
        return True
    found, guards = _has_opted_in(), current().guards
    guards.require(f"{guards.constant(_has_opted_in)}() == {found}")
    return found
