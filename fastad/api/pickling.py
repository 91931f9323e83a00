"""Pickling the objects that stand in for functions, with pickle and with cloudpickle."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _is_sent_by_value(module: str) -> bool:
    """Whether cloudpickle would assume that the other process cannot import the module."""
    cloudpickle = sys.modules.get("cloudpickle")
    registered = cloudpickle.list_registry_pickle_by_value() if cloudpickle else ()
    return any(f"{module}.".startswith(f"{name}.") for name in ("__main__", *registered))


class PicklesLikeFunction:
    """Goes by name if a decorator has left it under its function's name, or else by its fields.

    In `__main__` the right way depends on who asks: pickle needs the name, and cloudpickle the
    fields. Both already make that choice for functions, so there a function carries the fields.
    """

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept_carrier"}

    @property
    def _carrier(self) -> Callable[[], None]:
        carrier = vars(self).setdefault("_kept_carrier", lambda: None)
        carrier.__module__ = self.__module__
        carrier.__qualname__ = f"{vars(self)['__qualname__']}._carrier"
        carrier.fields = self._fields()
        return carrier

    def __reduce__(self) -> Any:
        name, module = vars(self).get("__qualname__", ""), sys.modules.get(self.__module__)
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), module)
        if found is self and not _is_sent_by_value(self.__module__):
            return name
        # The fields come second, since a rule or a recursive function refers back to this object.
        return _blank, (type(self),), self._carrier if found is self else self._fields()

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else state.fields)
