"""Bringing an outside object into the trace: choosing its mirror, and guarding that choice."""

from __future__ import annotations

import collections
import enum
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture import classes, functions, inputs
from fastad.capture.guards import Path
from fastad.capture.mirrors import OutsideDict, OutsideList, OutsideSet, StandIn, outside_write
from fastad.capture.opaque import Opaque
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import OBJECTS, method, replacement_for
from fastad.capture.trace import Trace, active, current
from fastad.capture.tracer import is_supported
from fastad.errors import unsupported
from fastad.ir import Block

# Immutable, so an equal object of the same type behaves alike.
_VALUES = (str, bytes, range, frozenset, np.dtype, np.bool_)
_SINGLETONS = (
    *(type(None), bool, type(...), type(NotImplemented), enum.Enum, np.finfo, np.iinfo, Block),
    *(operator.itemgetter, operator.attrgetter, type(np._NoValue)),  # type: ignore[attr-defined]
)
_ROUTINES = (
    *(types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum)),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_LONG_LIST = 32

# Mirrors for other libraries' types. Each entry takes an object and its path, and may decline.
LIFTERS: list[Callable[[Any, Path], Any]] = []


@method("lift")
def lift(value: Any, path: Path) -> Any:
    """Return what traced code holds in place of the outside object at `path`."""
    trace = current()
    guards, kind = trace.guards, type(value)
    if kind in (int, float) or (isinstance(value, np.number) and is_supported(value.dtype)):
        return inputs.lift_number(trace, value, path)
    if isinstance(value, _SINGLETONS) or kind is object:
        guards.require_same(path, value)
        return value
    if isinstance(value, _VALUES):
        guards.require_type(path, value)
        guards.require(f"{path} == {guards.constant(value)}")
        return value
    if kind is complex:
        guards.require(f"repr({path}) == {guards.constant(repr(value))}")
        return value
    if kind is tuple:
        guards.require(f"type({path}) is tuple and len({path}) == {len(value)}")
        return tuple(lift_items(value, path))
    if kind is slice:
        guards.require_type(path, value)
        return slice(*(read_attribute(value, path, name) for name in ("start", "stop", "step")))
    if id(value) in trace.mirrors:
        _, first_path, mirror = trace.mirrors[id(value)]
        if first_path != path:
            guards.require(f"{path} is {first_path}")
        return mirror
    return remember(trace, value, path, _mirror(trace, value, path))


def remember(trace: Trace, value: Any, path: Path, mirror: Any) -> Any:
    """Record a mirror. Containers do so before they are filled, since they may hold themselves."""
    trace.mirrors[id(value)] = value, path, mirror
    if mirror is not value:
        trace.origins[id(mirror)] = value, path
    return mirror


def lift_items(sequence: Any, path: Path) -> list[Any]:
    guards = current().guards
    return [lift(item, guards.item(path, k)) for k, item in enumerate(sequence)]


@method("read_attribute")
def read_attribute(owner: Any, path: Path, name: str) -> Any:
    guards = current().guards
    try:
        value = getattr(owner, name)
    except AttributeError:
        guards.require(f"not hasattr({path}, {guards.constant(name)})")
        raise
    return lift(value, guards.attribute(path, name))


def _mirror(trace: Trace, value: Any, path: Path) -> Any:
    guards, kind = trace.guards, type(value)
    if id(value) in OBJECTS:
        guards.require_same(path, value)
        return OBJECTS[id(value)]
    if isinstance(value, np.ndarray):
        if kind not in (np.ndarray, np.memmap, np.recarray):
            raise unsupported(
                f"a {kind.__name__} does not follow the rules of a plain array",
                "Convert it with np.asarray first, and pass any mask as an array of its own.",
            )
        if is_supported(value.dtype):
            return inputs.lift_array(trace, value, path)
        guards.require(f"{path}.dtype == {guards.constant(value.dtype)}")
    if isinstance(value, (*_ROUTINES, types.MethodType, type)):
        return _callable(trace, value, path)
    if isinstance(value, types.ModuleType):
        guards.require_same(path, value)
        return ModuleMirror(value)

    guards.require_type(path, value)
    if kind is list:
        return _list(trace, value, path)
    if kind in (dict, collections.OrderedDict, collections.defaultdict, types.MappingProxyType):
        guards.require(f"list({path}) == {guards.constant(list(value))}")
        mirror = remember(trace, value, path, OutsideDict())
        dict.update(mirror, {k: lift(item, guards.item(path, k)) for k, item in value.items()})
        return mirror
    if kind is set:
        guards.require(f"{path} == {guards.constant(set(value))}")
        return OutsideSet(value)
    if kind is functools.partial:
        function, args, keywords = (
            read_attribute(value, path, n) for n in ("func", "args", "keywords")
        )
        return functools.partial(function, *args, **keywords)
    if hasattr(kind, "_fastad_lift"):
        return value._fastad_lift(functools.partial(read_attribute, value, path), path)
    if (numba := sys.modules.get("numba")) and isinstance(value, numba.core.dispatcher.Dispatcher):
        return read_attribute(value, path, "py_func")
    for lifter in LIFTERS:
        if (mirror := lifter(value, path)) is not NotImplemented:
            return mirror
    if classes.can_clone(kind):
        return classes.mirror_instance(trace, value, path)
    return Opaque(trace.new_slot(value, path), path=path)


def _list(trace: Trace, value: list, path: Path) -> OutsideList:
    guards, kinds = trace.guards, set(map(type, value))
    guards.require(f"len({path}) == {len(value)}")
    mirror = remember(trace, value, path, OutsideList())
    if len(value) > _LONG_LIST and kinds == {float}:
        mirror.packed, items = inputs.lift_float_list(trace, value, path)
    elif len(value) > _LONG_LIST and kinds in ({int}, {str}, {bool}):
        items = list(value)
        guards.require(f"{path} == {guards.constant(items)}")
        guards.require(f"set(map(type, {path})) == {guards.constant(kinds)}")
    else:
        items = lift_items(value, path)
    list.extend(mirror, items)
    return mirror


def _callable(trace: Trace, value: Any, path: Path) -> Any:
    guards, origin = trace.guards, provenance(value)
    owner = getattr(value, "__self__", None)
    if (
        not isinstance(value, type)
        and owner is not None
        and not isinstance(owner, types.ModuleType)
    ):
        return _bound_method(trace, value, path)
    if isinstance(value, types.FunctionType) and origin is Provenance.USER:
        return functions.clone(trace, value, path)
    if isinstance(value, types.FunctionType) and origin is Provenance.STRUCTURAL:
        # A decorator such as contextmanager keeps the user's function in its closure.
        if value.__closure__ and "<locals>" in value.__code__.co_qualname:
            return functions.clone(trace, value, path)
    guards.require_same(path, value)
    if isinstance(value, type) and classes.can_clone(value):
        return classes.clone(trace, value)
    is_exception = isinstance(value, type) and issubclass(value, BaseException | enum.Enum)
    if is_exception or (origin is Provenance.STRUCTURAL and replacement_for(value) is None):
        return value
    return stand_in(value)


def stand_in(value: Any) -> StandIn:
    """Return the one stand-in that this trace has for a library's function or class."""
    trace = current()
    if id(value) not in trace.stand_ins:
        read = functools.partial(read_attribute, value, trace.guards.root(value))
        trace.stand_ins[id(value)] = StandIn(value, read)
    return trace.stand_ins[id(value)]


def _bound_method(trace: Trace, value: Any, path: Path) -> Any:
    guards = trace.guards
    guards.require_type(path, value)
    if replacement_for(value) is not None or isinstance(value.__self__, np.ufunc):
        guards.require(f"{path} == {guards.constant(value)}")
        return stand_in(value)
    owner = read_attribute(value, path, "__self__")
    if isinstance(owner, Opaque | StandIn):
        if isinstance(owner, Opaque):
            return Opaque(trace.new_slot(value, path), path=path)
        guards.require(f"{path} == {guards.constant(value)}")
        return stand_in(value)
    if isinstance(value, types.MethodType):
        return types.MethodType(read_attribute(value, path, "__func__"), owner)
    return getattr(owner, read_attribute(value, path, "__name__"))


class ModuleMirror:
    def __init__(self, module: types.ModuleType) -> None:
        vars(self)["fastad_module"] = module

    def __getattr__(self, name: str) -> Any:
        module = self.fastad_module
        if active.trace is None:
            return getattr(module, name)
        return read_attribute(module, current().guards.root(module), name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise outside_write(f"{self.fastad_module.__name__}.{name}")


method("remember")(remember)
