"""Tracing the less common distributions, only where a derivative needs them."""

from __future__ import annotations

from typing import Any

from scipy import stats

from fastad.capture.callbacks import call_back
from fastad.capture.trace import current
from fastad.library.on_demand import attempt, differentiates_method, require
from fastad.library.rebuilt import Rebuilt
from fastad.library.scipy_stats.further import FURTHER
from fastad.library.scipy_stats.quantiles import implicit_quantile
from fastad.library.scipy_stats.univariate import FROZEN, METHODS


def _evaluate(name: str, method: str, point: Any, /, *args: Any, **kwargs: Any) -> Any:
    family = FURTHER[name]
    if method in family.methods:
        return family.evaluate(method, point, family.parameters(args, kwargs))
    result = implicit_quantile(name, family, method, point, family.parameters(args, kwargs))
    require(result is not NotImplemented)
    return result


class Frozen(Rebuilt):
    fastad_fields = ("args", "kwds")

    def __init__(self, name: str, args: Any, kwds: Any) -> None:
        self._name, self.args, self.kwds = name, args, kwds
        self.fastad_class = FROZEN[FURTHER[name].is_discrete]

    def _fastad_export(self) -> tuple:
        return _freeze, self._name, self.args, self.kwds

    def __getattr__(self, name: str) -> Any:
        untraced = super().__getattr__(name)

        def call(*point: Any, **named: Any) -> Any:
            result = NotImplemented
            if len(point) == 1 and not named:
                result = attempt(_evaluate, self._name, name, *point, *self.args, **self.kwds)
            return untraced(*point, **named) if result is NotImplemented else result

        return call if name in METHODS else untraced


def _freeze(name: str, args: Any, kwds: Any) -> Any:
    return getattr(stats, name)(*args, **kwds)


def _name_of(dist: Any) -> str:
    """Return the name of a distribution that has its usual class and support, or else nothing."""
    usual: Any = getattr(stats, dist.name, None)
    is_usual = type(dist) is type(usual) and (dist.a, dist.b) == (usual.a, usual.b)
    return dist.name if is_usual and dist.name in FURTHER else ""


def _checked_name(dist: Any) -> str:
    name = _name_of(dist.fastad_example)
    require(name)
    if (path := dist.fastad_path) is None:
        call_back("a distribution's name", _name_of, (dist,), {}, remembers=False, pure=True)
    else:
        guards = current().guards
        guards.require(f"{guards.constant(_name_of)}({path}) == {guards.constant(name)}")
    return name


def _unfrozen(method: str, dist: Any, /, *args: Any, **kwargs: Any) -> Any:
    if method in ("__call__", "freeze"):
        return Frozen(_checked_name(dist), args, kwargs)
    require(args)
    return _evaluate(_checked_name(dist), method, *args, **kwargs)


def _frozen(method: str, frozen: Any, point: Any, /) -> Any:
    return _evaluate(_checked_name(frozen.dist), method, point, *frozen.args, **frozen.kwds)


for _name in FURTHER:
    differentiates_method(type(getattr(stats, _name)), "__call__", "freeze", *METHODS)(_unfrozen)
for _kind in FROZEN.values():
    differentiates_method(_kind, *METHODS)(_frozen)
