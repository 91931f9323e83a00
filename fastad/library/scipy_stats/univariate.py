"""Mirrors of the distributions of one variable, and of their frozen forms."""

from __future__ import annotations

import functools
import math
from typing import Any

from scipy import stats

from fastad.capture.guards import Path
from fastad.capture.lifting import LIFTERS, read_attribute
from fastad.capture.trace import current
from fastad.library.scipy_stats import continuous, discrete
from fastad.library.scipy_stats.mirrors import Distribution, mirror, outside, trace_methods
from fastad.library.scipy_stats.quantiles import implicit_quantile

FAMILIES = continuous.FAMILIES | discrete.FAMILIES
_NAMES = {type(getattr(stats, name)): name for name in FAMILIES}
# Freezing is slow, so each class of frozen distribution is found from one sample.
FROZEN = {False: type(stats.norm()), True: type(stats.poisson(1))}


METHODS = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")


def _evaluate(name: str, method: str, point: Any, args: Any, kwds: Any) -> Any:
    family = FAMILIES[name]
    if method in family.methods:
        return family.evaluate(method, point, family.parameters(args, kwds))
    return implicit_quantile(name, family, method, point, family.parameters(args, kwds))


def _frozen_method(
    name: str, args: Any, kwds: Any, method: str, /, *point: Any, **named: Any
) -> Any:
    keyword = "q" if method in ("ppf", "isf") else "k" if method.endswith("pmf") else "x"
    if method not in METHODS or len(point) + len(named) != 1 or named.keys() - {keyword}:
        return NotImplemented
    return _evaluate(name, method, point[0] if point else named[keyword], args, kwds)


def _frozen(dist: Distribution, source: Any, args: Any, kwds: Any) -> Distribution:
    family = FAMILIES[_NAMES[dist.fastad_class]]
    evaluate = functools.partial(_frozen_method, _NAMES[dist.fastad_class], args, kwds)
    family.parameters(args, kwds)
    return mirror(FROZEN[family.is_discrete], evaluate, source, args=args, kwds=kwds, dist=dist)


def _unfrozen(value: Any, path: Path) -> Distribution:
    family, source = FAMILIES[_NAMES[type(value)]], outside(value, path)

    def evaluate(method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method in ("freeze", "__call__"):
            return _frozen(dist, functools.partial(source, *args, **kwargs), args, kwargs)
        keyword = "q" if method in ("ppf", "isf") else "k" if family.is_discrete else "x"
        if method not in METHODS or not (args or keyword in kwargs):
            return NotImplemented
        point = args[0] if args else kwargs.pop(keyword)
        return _evaluate(_NAMES[type(value)], method, point, args[1:], kwargs)

    dist = mirror(type(value), evaluate, source)
    return dist


def _is_standard(dist: Any) -> bool:
    """Whether it is one of the listed distributions, and was not made with another support."""
    if type(dist) not in _NAMES:
        return False
    standard = getattr(stats, _NAMES[type(dist)])
    return dist.a == standard.a and dist.b == standard.b and math.isnan(dist.badvalue)


def _lift(value: Any, path: Path) -> Any:
    guards = current().guards
    if type(value) in FROZEN.values() and _is_standard(value.dist):
        # Read through the guard, so that each call sees that call's parameters.
        dist, args, kwds = (read_attribute(value, path, name) for name in ("dist", "args", "kwds"))
        return _frozen(dist, outside(value, path), args, kwds)
    if not _is_standard(value):
        return NotImplemented
    if value is getattr(stats, _NAMES[type(value)]):
        guards.require_same(path, value)
    else:
        guards.require(f"{guards.constant(_is_standard)}({path})")
    return _unfrozen(value, path)


LIFTERS.append(_lift)
for _kind, _name in _NAMES.items():
    trace_methods(_kind, [*FAMILIES[_name].methods, "freeze", "__call__"])
    trace_methods(FROZEN[FAMILIES[_name].is_discrete], FAMILIES[_name].methods)
