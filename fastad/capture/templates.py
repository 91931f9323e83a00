"""Recipes that rebuild, on each call, a structure that traced code built once.

They serve the function's results and the arguments of callbacks.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import re
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastad.capture import mirrors
from fastad.capture.bytecode import assignments
from fastad.capture.mirrors import Mirror, OutsideDict, OutsideList, StandIn, real_class, state_of
from fastad.capture.provenance import Provenance, provenance
from fastad.capture.table import METHODS
from fastad.capture.trace import current
from fastad.capture.tracer import Kind, Tracer
from fastad.errors import unsupported
from fastad.ir import Block, Value, bind
from fastad.primitives.custom import STOP_GRADIENT

Builder = Callable[[Sequence[np.ndarray], Mapping[int, Any]], Any]

# Formatting a traced value gives a token, which a template turns into text on each call.
_TOKEN = re.compile(rf"{mirrors.TOKEN_START}(\d+){mirrors.TOKEN_END}")


class _Token(str):
    """Text that is not known yet. Code that looks into it is traced again, with the real text."""

    __hash__ = str.__hash__

    def __format__(self, spec: str) -> str:
        current().inspects_text |= bool(spec)
        return self


def _inspecting(name: str) -> Callable[..., Any]:
    def apply(token: _Token, *args: Any, **kwargs: Any) -> Any:
        current().inspects_text = True
        return getattr(str, name)(token, *args, **kwargs)

    return apply


for _name in ("len", "eq", "ne", "lt", "gt", "getitem", "contains", "iter"):
    setattr(_Token, f"__{_name}__", _inspecting(f"__{_name}__"))
for _name in dir(str):
    if not _name.startswith("_"):
        setattr(_Token, _name, _inspecting(_name))


def text_token(value: Any, render: Callable[[Any], str]) -> str:
    """Return what stands for `render(value)`: a token, or the text itself if code inspects it."""
    texts = current().texts
    if not current().defers_text:
        return METHODS["text_now"](value, render)
    texts.append((_snapshot(value), render))
    return _Token(f"{mirrors.TOKEN_START}{len(texts) - 1}{mirrors.TOKEN_END}")


def _snapshot(value: Any) -> Any:
    if isinstance(value, Tracer):
        # Text carries no derivative, whatever becomes of it.
        return Tracer(bind(STOP_GRADIENT, value.value), value.kind)
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    return tuple(map(_snapshot, value)) if type(value) is tuple else value


def has_token(text: Any) -> bool:
    return isinstance(text, str) and _TOKEN.search(text) is not None


class Template:
    """`build(arrays, objects)` gives the structure, from the run-time contents of `values`.

    With `exact`, Python scalars come back as Python scalars, not as NumPy's.
    """

    def __init__(self, tree: Any, exact: bool) -> None:
        self.values: list[Value] = []
        self.tracers: list[Tracer | None] = []
        self.slots: list[int] = []
        # Whether it holds an outside object that traced code reads through a mirror.
        self.exposes_outside = False
        # The classes of the objects, and the code of the functions, that traced code made.
        self.rebuilt: set[Any] = set()
        self._exact = exact
        self._open: set[int] = set()
        self.build = self._builder(tree)

    def _builder(self, node: Any) -> Builder:
        if isinstance(node, Tracer):
            return self._array(node)
        if type(node) is np.ndarray:
            frozen = node.copy()
            return lambda arrays, objects: frozen.copy()
        if hasattr(type(node), "fastad_values") and not self._exact:
            return self._array(node.fastad_values)
        if isinstance(node, StandIn):
            node = node.original
        elif (slot := self._slot(node)) is not None:
            self.slots.append(slot)
            return lambda arrays, objects: objects[slot]
        elif id(node) in self._open:
            raise unsupported("this value contains itself", "Pass the arrays in it instead.")
        else:
            self._open.add(id(node))
            builder = self._composite(node)
            self._open.remove(id(node))
            if builder is not None:
                return builder
        node = real_class(node) if isinstance(node, type) else node
        return lambda arrays, objects: node

    def _array(self, tracer: Tracer) -> Builder:
        if (presence := tracer.presence) and presence.is_none:
            tracer.storage.check()
            flag = self._array(Tracer(presence.flag))
            present = self._array(Tracer(tracer.storage.unchecked, tracer.kind))
            return lambda arrays, objects: (
                present(arrays, objects) if flag(arrays, objects) else None
            )
        position = len(self.values)
        self.values.append(tracer.value)
        self.tracers.append(tracer)
        if tracer.kind is Kind.ARRAY:
            return lambda arrays, objects: arrays[position]
        if tracer.kind is Kind.PYTHON_SCALAR and self._exact:
            return lambda arrays, objects: arrays[position].item()
        return lambda arrays, objects: arrays[position][()]

    def _slot(self, node: Any) -> int | None:
        """Return the run-time slot of an object that traced code did not make itself."""
        if hasattr(type(node), "fastad_slot"):
            if (found := node.fastad_slot()) is None:
                return None
            slot, token = found
            if token is not None:
                self.values.append(token)
                self.tracers.append(None)
            return slot
        trace = current()
        origin = trace.origins.get(id(node))
        if origin is None or isinstance(node, OutsideList | OutsideDict | type):
            return None
        if not self._exact and (isinstance(node, tuple) or dataclasses.is_dataclass(type(node))):
            # A result is fresh, so it must not share its arrays with an argument.
            return None
        self.exposes_outside = True
        return trace.new_slot(*origin)

    def _composite(self, node: Any) -> Builder | None:
        if has_token(node):
            return self._text(node)
        if hasattr(type(node), "_fastad_export"):
            return self._call(*node._fastad_export())
        if isinstance(node, tuple | list) and (run := METHODS["run_of"](node)) is not None:
            return self._run(type(node), run)
        if isinstance(node, tuple):
            kind = real_class(type(node))
            parts = [self._builder(item) for item in node]
            return lambda arrays, objects: tuple.__new__(kind, [p(arrays, objects) for p in parts])
        if isinstance(node, list):
            parts = [self._builder(item) for item in node]
            return lambda arrays, objects: [part(arrays, objects) for part in parts]
        if isinstance(node, dict):
            items = list(node.items())
            return self._call(mirrors.new_dict, type(node), mirrors.factory_of(node), items)
        if isinstance(node, set | frozenset):
            return self._call(type(node), list(node))
        if isinstance(node, slice):
            return self._call(slice, node.start, node.stop, node.step)
        if isinstance(node, functools.partial):
            return self._call(_partial, node.func, node.args, node.keywords)
        if isinstance(node, types.MethodType):
            return self._call(types.MethodType, node.__func__, node.__self__)
        if isinstance(node, types.FunctionType) and provenance(node) is Provenance.USER:
            self._check_function(node.__code__)
            self.rebuilt.add(node.__code__)
        if isinstance(node, types.FunctionType) and (node.__closure__ or node.__defaults__):
            cells = [cell.cell_contents for cell in node.__closure__ or ()]
            self.rebuilt.add(node.__code__)
            rebuild = functools.partial(_function, node.__code__, node.__globals__)
            return self._call(rebuild, cells, node.__defaults__, node.__kwdefaults__)
        if isinstance(node, Mirror | types.SimpleNamespace) or _is_local_instance(node):
            self.rebuilt.add(real_class(type(node)))
            return self._call(_instance, type(node), state_of(node))
        if isinstance(node, _SHAREABLE):
            return None
        raise unsupported(
            f"a {type(node).__name__} made by the traced function cannot leave it",
            "Use arrays, numbers, tuples, lists, dicts or dataclasses.",
        )

    def _run(self, kind: type, run: Any) -> Builder:
        """Build the items that a loop appended, each from its own row of the columns."""
        row = Template(run.sample, self._exact)
        self.slots += row.slots
        self.rebuilt |= row.rebuilt
        self.exposes_outside |= row.exposes_outside
        columns, build = self._builder([Tracer(column) for column in run.columns]), row.build
        return lambda arrays, objects: _rows(kind, build, columns(arrays, objects), objects)

    def _check_function(self, code: types.CodeType) -> None:
        """A function that traced code made keeps the trace's globals, and not its module's."""
        for (operation, name), location in assignments(code).items():
            if operation == "STORE_GLOBAL":
                raise unsupported(
                    f"{code.co_name} assigns to the global `{name}`, and would run untraced",
                    f"Define {code.co_name} outside the compiled function.",
                    location,
                )

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Builder:
        parts = [self._builder(argument) for argument in arguments]
        return lambda arrays, objects: function(*[part(arrays, objects) for part in parts])

    def _text(self, text: str) -> Builder:
        exact, self._exact = self._exact, True
        pieces, text = {}, str.__str__(text)
        for token in _TOKEN.finditer(text):
            value, render = current().texts[int(token[1])]
            current().used_texts.add(int(token[1]))
            pieces[token[0]] = self._call(render, value)
        self._exact = exact
        return lambda arrays, objects: _TOKEN.sub(lambda t: pieces[t[0]](arrays, objects), text)


_SHAREABLE = (
    *(type(None), type(...), str, bytes, int, float, complex, range, type),
    *(np.generic, np.dtype, np.finfo, np.iinfo, BaseException, enum.Enum),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType, Block),
    *(types.WrapperDescriptorType, operator.itemgetter, operator.attrgetter),
)


def _is_local_instance(node: Any) -> bool:
    return "<locals>" in type(node).__qualname__ and hasattr(node, "__dict__")


def _rows(kind: Any, build: Builder, columns: list[np.ndarray], objects: Mapping) -> Any:
    rows = ([column[k, ...] for column in columns] for k in range(len(columns[0])))
    return kind(build(row, objects) for row in rows)


def _partial(function: Any, args: tuple, keywords: dict) -> Any:
    return functools.partial(function, *args, **keywords)


def _function(code: Any, names: dict, cells: list, defaults: Any, keyword_defaults: Any) -> Any:
    function = types.FunctionType(code, names, None, defaults, tuple(map(types.CellType, cells)))
    function.__kwdefaults__ = keyword_defaults
    return function


def _instance(kind: Any, state: dict[str, Any]) -> Any:
    instance = kind() if kind is types.SimpleNamespace else object.__new__(kind)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance
