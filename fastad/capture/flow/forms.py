"""One description for the values that a slot holds on different paths.

A form takes any of those values apart into IR values, and builds a like one from others.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastad.capture.flow.heap import Unjoinable, attributes_of
from fastad.capture.flow.slots import DEAD, UNBOUND, Absent
from fastad.capture.mirrors import Mirror, OutsideList, dict_like, own_state, real_class
from fastad.capture.sites import Site
from fastad.capture.storage import Presence, Storage
from fastad.capture.table import METHODS
from fastad.capture.templates import has_token
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer, contiguous_strides, is_supported
from fastad.ir import BOOL, INDEX, ArrayType, Shape, Value, constant
from fastad.ir.nodes import values_in
from fastad.primitives.elementwise import cast
from fastad.primitives.shape import zeros_like


@dataclass
class Parts:
    """IR values, and for each array among them the storage that it came from or went to."""

    values: list[Value] = field(default_factory=list)
    storages: list[Storage | None] = field(default_factory=list)


class Form:
    @property
    def types(self) -> list[ArrayType]:
        return []

    def take_apart(self, value: Any, parts: Parts) -> None:
        """`value` may also be absent."""

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Fixed(Form):
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and _same(self.value, other.value)

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Any:
        return self.value


@dataclass
class Leaf(Form):
    """A number or an array. If it may instead be None or unbound, a flag comes first."""

    dtype: np.dtype
    shape: Shape
    kind: Kind
    is_dense: bool
    missing: tuple[Any, ...]
    name: str = field(default="", compare=False)

    @property
    def types(self) -> list[ArrayType]:
        return [ArrayType(BOOL)] * len(self.missing) + [ArrayType(self.dtype, self.shape)]

    def take_apart(self, value: Any, parts: Parts) -> None:
        storage = value.storage if isinstance(value, Tracer) else None
        presence = value.presence if storage else None
        is_absent = value is None or isinstance(value, Absent)
        if self.missing:
            parts.values.append(presence.flag if presence else constant(not is_absent))
        if storage:
            storage.check()
            parts.values.append(cast(storage.unchecked if presence else value.value, self.dtype))
        else:
            parts.values.append(
                zeros_like(self.types[-1]) if is_absent else constant(value, self.dtype)
            )
        parts.storages += [storage] * (self.kind is Kind.ARRAY)

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Tracer:
        flag = next(supply) if self.missing else None
        tracer = Tracer(next(supply), self.kind)
        if flag is not None:
            tracer.storage.presence = Presence(flag, self.missing[0] is None, self.name, site)
        if not self.is_dense:
            tracer.steps = None
        if self.kind is Kind.ARRAY:
            parts.storages.append(tracer.storage)
        else:
            current().rebuilt[id(tracer)] = tracer, site
        return tracer


@dataclass
class Tree(Form):
    """A tuple, a list, a dict or an object. Unless `is_new`, other names may reach an original."""

    kind: type
    children: dict[Any, Form]
    originals: list[Any] = field(compare=False)
    is_new: bool = field(compare=False)

    @property
    def types(self) -> list[ArrayType]:
        return [each for child in self.children.values() for each in child.types]

    def take_apart(self, value: Any, parts: Parts) -> None:
        children = children_of(value)
        for key, child in self.children.items():
            child.take_apart(value if children is None else children[key], parts)

    def build(self, supply: Iterator[Value], parts: Parts, site: Site) -> Any:
        built = {key: child.build(supply, parts, site) for key, child in self.children.items()}
        new: Any
        if issubclass(self.kind, tuple):
            return tuple.__new__(self.kind, built.values())
        if issubclass(self.kind, list):
            new = list(built.values())
        elif issubclass(self.kind, dict):
            new = dict_like(self.originals[0], built.items())
        else:
            new = self.kind() if self.kind is SimpleNamespace else object.__new__(self.kind)
            (own_state(new) if isinstance(new, Mirror) else vars(new)).update(built)
        if not self.is_new:
            current().rebuilt[id(new)] = new, site
            reason = f"it rebinds a name to a {type(new).__name__} that then changes"
            for each in [new, *self.originals]:
                _watch(each, site, reason)
        return new


def _watch(node: Any, site: Site, reason: str) -> None:
    before = children_of(node) or {}

    def check() -> None:
        after = children_of(node) or {}
        if list(map(id, before.values())) != list(map(id, after.values())):
            current().give_up([site], reason)

    current().watches.append(check)
    current().watched[id(node)] = check


def forbid_changes(node: Any, site: Site, reason: str) -> None:
    """Give up at the end of the trace if any list, dict or object in a value has changed."""
    children = None if isinstance(node, Tracer) else children_of(node)
    if children is not None and not isinstance(node, tuple):
        _watch(node, site, reason)
        current().listed[id(node)] = node
    for child in (children or {}).values():
        forbid_changes(child, site, reason)


def children_of(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, tuple) or type(node) in (list, OutsideList):
        return dict(enumerate(node))
    if isinstance(node, dict):
        return dict(node)
    attributes = None if hasattr(type(node), "fastad_run") else attributes_of(node)
    return None if attributes is None else dict(attributes)


def is_number(x: Any) -> bool:
    if isinstance(x, np.generic):
        return is_supported(x.dtype)
    return type(x) in (bool, float) or (type(x) is int and -(2**63) <= x < 2**63)


def _same(a: Any, b: Any) -> bool:
    is_constant = type(a) is type(b) and (is_number(a) or isinstance(a, str))
    return a is b or (is_constant and repr(a) == repr(b))


class Joiner:
    """`existed` tells the objects from before the region, and `is_outer` its outer values."""

    def __init__(self, existed: Callable[[Any], bool], is_outer: Callable[[Value], bool]) -> None:
        self.existed, self.is_outer = existed, is_outer
        self._met: dict[int, Tree] = {}
        self._depth = 0
        self.keeps_constants = True

    def join(self, candidates: Sequence[Any], name: str = "") -> Form:
        values = [x for x in candidates if x is not DEAD] or [DEAD]
        first = values[0]
        is_whole = not isinstance(first, Tracer) and children_of(first) is None
        is_whole &= self.keeps_constants or not is_number(first)
        if all(_same(x, first) for x in values) and (is_whole or self.existed(first)):
            return Fixed(first)
        present = [x for x in values if x is not None and x is not UNBOUND]
        missing = {x for x in values if x is None or x is UNBOUND}
        for x in present:
            if isinstance(x, Tracer) and x.presence:
                missing.add(None if x.presence.is_none else UNBOUND)
        is_numeric = all(isinstance(x, Tracer) or is_number(x) for x in present)
        if present and is_numeric and len(missing) < 2:
            return self._leaf(present, tuple(missing), name)
        if None not in missing and not any(map(has_token, present)):
            return self._tree(present, list(missing), name)
        raise Unjoinable("it is None on one path only")

    def _leaf(self, values: list[Any], missing: tuple[Any, ...], name: str) -> Leaf:
        tracers = [x for x in values if isinstance(x, Tracer)]
        kinds = {x.kind if isinstance(x, Tracer) else _kind_of(x) for x in values}
        shapes = {x.extents if isinstance(x, Tracer) else () for x in values}
        if len(shapes) > 1 or (Kind.ARRAY in kinds and len(kinds) > 1):
            raise Unjoinable("its shape changes")
        (shape,) = shapes
        if not all(map(self.is_outer, values_in(shape))):
            raise Unjoinable("its length is found inside")
        dtype = np.result_type(*map(_promotes_as, values))
        dtypes = {np.result_type(_promotes_as(x)) for x in values if not _is_weak(x)}
        # Widening a narrow integer would stop it from wrapping, and a Python int must not start to.
        is_narrowed = dtype.kind in "iu" and dtype != INDEX and Kind.PYTHON_SCALAR in kinds
        if is_narrowed or (len(dtypes) > 1 and (Kind.ARRAY in kinds or dtype.kind not in "fc")):
            raise Unjoinable("its dtype changes")
        current().mixed_types += any(np.result_type(_promotes_as(x)) != dtype for x in values)
        kind = kinds.pop() if len(kinds) == 1 else Kind.NUMPY_SCALAR
        is_dense = all(x.steps == contiguous_strides(shape) for x in tracers)
        return Leaf(dtype, shape, kind, is_dense or not shape, missing, name)

    def _tree(self, values: list[Any], missing: list[Any], name: str) -> Form:
        if any(
            hasattr(type(x), "fastad_run") for each in values if type(each) is list for x in each
        ):
            return METHODS["join_lists"](values, missing)
        kinds = {real_class(type(x)) if isinstance(x, list | dict) else type(x) for x in values}
        children = [children_of(x) for x in values]
        if len(kinds) > 1 or any(x is None or list(x) != list(children[0] or ()) for x in children):
            raise Unjoinable("it holds Python objects that differ")
        if any(map(_has_two_kinds_of_state, values)):
            raise Unjoinable("its class extends a built-in one")
        if missing and not children[0]:
            raise Unjoinable("it is set on one path only")
        if self._depth > 32:
            raise Unjoinable("it holds a chain of objects")
        is_new = not any(self.existed(x) or id(x) in current().listed for x in values)
        tree = Tree(kinds.pop(), {}, values, is_new)
        for twin in [self._met[id(x)] for x in values if id(x) in self._met]:
            twin.is_new = tree.is_new = False
        self._met.update(dict.fromkeys(map(id, values), tree))
        self._depth += 1
        tree.children = {
            key: self.join([*(x[key] for x in children if x is not None), *missing], name)
            for key in children[0] or ()
        }
        self._depth -= 1
        return tree


def _has_two_kinds_of_state(x: Any) -> bool:
    """Whether an object has both attributes and contents, of which a tree holds only one."""
    attributes = attributes_of(x)
    if isinstance(x, tuple | dict):
        return bool(attributes)
    return attributes is not None and isinstance(x, list | set | deque | float | BaseException)


def _kind_of(number: Any) -> Kind:
    return Kind.NUMPY_SCALAR if isinstance(number, np.generic) else Kind.PYTHON_SCALAR


def _is_weak(x: Any) -> bool:
    return (x.kind if isinstance(x, Tracer) else _kind_of(x)) is Kind.PYTHON_SCALAR


def _promotes_as(x: Any) -> Any:
    kind = x.python_type if isinstance(x, Tracer) else type(x)
    return kind() if _is_weak(x) else x.dtype
