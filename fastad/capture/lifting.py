"""Bringing an outside object into the trace: choosing its mirror, and guarding that choice."""

from __future__ import annotations

import collections
import enum
import functools
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.capture import classes, devices, enums, functions, inputs, mirrors, series, stores
from fastad.capture.guards import Path
from fastad.capture.logs import as_log
from fastad.capture.mirrors import OutsideDict, OutsideList, OutsideSet, StandIn, outside_write
from fastad.capture.opaque import Opaque
from fastad.capture.places import EARLIER
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import METHODS, OBJECTS, load_deferred, method, replacement_for
from fastad.capture.trace import Trace, active, current, tracing
from fastad.capture.tracer import is_supported
from fastad.errors import unsupported, user_location
from fastad.ir import Block

# Immutable, so an equal object of the same type behaves alike.
_VALUES = (str, bytes, range, frozenset, np.dtype, np.bool_)
_SINGLETONS = (
    *(type(None), bool, type(...), type(NotImplemented), enum.Enum, np.finfo, np.iinfo, Block),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller, type(np._NoValue)),
    *(types.GenericAlias, types.UnionType, type(typing.Optional[int]), typing.TypeVar),  # noqa: UP045
    *(type(typing.ClassVar), type(getattr(functools, "Placeholder", None))),
)
_ROUTINES = (
    *(types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.sum)),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
_DICTS: dict[type, type[OutsideDict]] = {
    dict: OutsideDict,
    types.MappingProxyType: OutsideDict,
    collections.OrderedDict: mirrors.OutsideOrderedDict,
    collections.defaultdict: mirrors.OutsideDefaultDict,
}

# Mirrors for other libraries' types. Each entry takes an object and its path, and may decline.
LIFTERS: list[Callable[[Any, Path], Any]] = [series.lift_series]


@method("lift")
def lift(value: Any, path: Path) -> Any:
    """Return what traced code holds in place of the outside object at `path`."""
    trace = current()
    if (had_derivative := stores.had_derivative(trace, path)) is None:
        return _lift(trace, value, path)
    first, outer, trace.lifts_stored = len(trace.program.inputs), trace.lifts_stored, True
    try:
        return _lift(trace, value, path)
    finally:
        trace.lifts_stored = outer
        for each in trace.program.inputs[first:] if had_derivative else ():
            if each.is_float:
                trace.examples.varying[each], trace.pending.has_earlier_values = EARLIER, True


def _lift(trace: Trace, value: Any, path: Path) -> Any:
    guards, kind = trace.guards, type(value)
    is_numpys = isinstance(value, np.generic) and kind is not np.bool_ and is_supported(value.dtype)
    if is_numpys or kind in (int, float, complex):
        return inputs.lift_number(trace, value, path)
    if isinstance(value, _SINGLETONS) or kind is object:
        guards.require_same(path, value)
        enums.pin_methods(trace, kind)
        return value
    if isinstance(value, _VALUES):
        guards.require_type(path, value)
        guards.require(f"{path} == {guards.constant(value)}")
        if kind is range:
            # Ranges with the same items are equal, whatever their bounds.
            guards.require(f"repr({path}) == {guards.constant(repr(value))}")
        elif isinstance(value, frozenset):
            members = [_key(key, guards.root(key)) for key in value]
            return value if all(map(operator.is_, members, value)) else frozenset(members)
        return value
    if kind is tuple:
        guards.require(f"type({path}) is tuple and len({path}) == {len(value)}")
        if path not in trace.numbers:
            packed = inputs.lift_long_sequence(trace, value, path)
            trace.numbers[path] = tuple(packed[1] if packed else lift_items(value, path))
            if value:
                trace.immutables[id(trace.numbers[path])] = value, path
        return trace.numbers[path]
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
    trace = current()
    guards = trace.guards
    mirrors.note_key(name)
    if name in (assigned := trace.pending.assigned(owner)):
        return assigned[name]
    try:
        with tracing(None):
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
    if (on_gpu := devices.lift_if_on_gpu(trace, value, path)) is not None:
        return on_gpu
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
        log = as_log(trace, value, path)
        return _list(trace, value, path) if log is None else log
    # Of the thousands of modules, only those that are looked up should be guarded.
    if kind in _DICTS and value is not sys.modules:
        return _dict(trace, value, path)
    if kind is set:
        guards.require(f"list({path}) == {guards.constant(list(value))}")
        return OutsideSet(_key(key, guards.root(key)) for key in value)
    if kind is functools.partial:
        function, args, keywords = (
            read_attribute(value, path, n) for n in ("func", "args", "keywords")
        )
        return functools.partial(function, *args, **keywords)
    if hasattr(kind, "_fastad_lift"):
        return value._fastad_lift(functools.partial(read_attribute, value, path), path)
    if (numba := sys.modules.get("numba")) and isinstance(value, numba.core.dispatcher.Dispatcher):
        return read_attribute(value, path, "py_func")
    # SciPy's transforms are objects that dispatch to a backend.
    if callable(value) and replacement_for(value) is not None:
        guards.require_same(path, value)
        return stand_in(value)
    load_deferred()
    for lifter in LIFTERS:
        if (mirror := lifter(value, path)) is not NotImplemented:
            return mirror
    if classes.can_clone(kind):
        return classes.mirror_instance(trace, value, path)
    if provenance(kind) is Provenance.USER:
        # The guard runs its properties.
        trace.pending.note_reader(user_location())
    return Opaque(trace.new_slot(value, path), path=path)


def _list(trace: Trace, value: list, path: Path) -> OutsideList:
    trace.guards.require(f"len({path}) == {len(value)}")
    mirror = remember(trace, value, path, OutsideList())
    packed = inputs.lift_long_sequence(trace, value, path)
    mirror.packed, items = packed or (None, lift_items(value, path))
    list.extend(mirror, items)
    mirrors.forbid_writes(mirror)
    return mirror


def _dict(trace: Trace, value: Any, path: Path) -> OutsideDict:
    guards, keys = trace.guards, list(value)
    listed = guards.fetch(f"list({path})", (*path.key, "keys"))
    guards.require(f"{listed} == {guards.constant(keys)}")
    if not all(type(key) is str for key in keys):
        # 1, 1.0 and True are equal keys.
        guards.require(f"list(map(type, {listed})) == {guards.constant(list(map(type, keys)))}")
    mirror = remember(trace, value, path, _DICTS[type(value)]())
    if isinstance(value, collections.defaultdict):
        mirror.default_factory = read_attribute(value, path, "default_factory")
    for position, key in enumerate(keys):
        item = lift(value[key], guards.item(path, key))
        mirrored = key if type(key) in (str, int) else _key(key, guards.item(listed, position))
        dict.__setitem__(mirror, mirrored, item)
    mirrors.forbid_writes(mirror)
    return mirror


def _key(key: Any, path: Path) -> Any:
    """Mirror a key that is the user's object, since traced code looks it up by its mirror."""
    if type(key) is tuple:
        return tuple(_key(part, current().guards.item(path, k)) for k, part in enumerate(key))
    is_users = isinstance(key, types.FunctionType | type) or classes.can_clone(type(key))
    return lift(key, path) if is_users else key


def _callable(trace: Trace, value: Any, path: Path) -> Any:
    guards, origin = trace.guards, provenance(value)
    owner = getattr(value, "__self__", None)
    if (
        not isinstance(value, type)
        and owner is not None
        and not isinstance(owner, types.ModuleType)
    ):
        return _bound_method(trace, value, path)
    if isinstance(value, types.FunctionType):
        if value.__code__ is _SINGLE_DISPATCH:
            return functools.partial(_dispatch_on_type, value, path)
        # A decorator such as contextmanager keeps the user's function in its closure.
        is_wrapper = value.__closure__ and "<locals>" in value.__code__.co_qualname
        if origin is Provenance.USER or (origin is Provenance.STRUCTURAL and is_wrapper):
            return functions.clone(trace, value, path)
    guards.require_same(path, value)
    if isinstance(value, type) and classes.can_clone(value):
        return classes.clone(trace, value)
    enums.pin_methods(trace, value)
    if typing.is_typeddict(value):
        return value
    is_exception = isinstance(value, type) and issubclass(value, BaseException | enum.Enum)
    if is_exception or (origin is Provenance.STRUCTURAL and replacement_for(value) is None):
        return value
    return stand_in(value)


_SINGLE_DISPATCH = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]


def _dispatch_on_type(generic: Any, path: Path, first: Any, /, *args: Any, **kwargs: Any) -> Any:
    guards = current().guards
    kind = mirrors.real_class(mirrors.original_of(METHODS["dispatch"](type, (first,), {})))
    chosen = guards.fetch(f"{path}.dispatch({guards.constant(kind)})", (*path.key, kind))
    return lift(generic.dispatch(kind), chosen)(first, *args, **kwargs)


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
        if getattr(self, name, self) is not value:
            raise outside_write(f"{self.fastad_module.__name__}.{name}")


method("remember")(remember)
