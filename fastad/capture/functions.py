"""Clones of the user's functions, whose globals, closure and defaults are mirrored."""

from __future__ import annotations

import builtins
import dis
import functools
import operator
import re
import types
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from fastad.capture import rewriting, syntax
from fastad.capture.flow.slots import UNBOUND, contents_of
from fastad.capture.guards import Path
from fastad.capture.mirrors import note_key, outside_write
from fastad.capture.places import Place
from fastad.capture.table import METHODS
from fastad.capture.trace import Trace, active
from fastad.errors import Location, unsupported

_STORES = re.compile(r"(STORE|DELETE)_(GLOBAL|DEREF|ATTR)")
_LOOKS_INTO_LISTS = re.compile(
    r".*_SUBSCR|.*_SLICE|.*JUMP.*_IF_|FOR_ITER|UNARY_NOT|COMPARE_OP|\[\]"
)


class _OutsideNames(dict):
    """Serves as a clone's builtins, so that it is asked for each global name that is read.

    Outside its trace, as when a callback calls a clone, it gives the real objects.
    """

    def __init__(self, trace: Trace, real: dict[str, Any]) -> None:
        super().__init__({"__import__": self.import_module, rewriting.HOOKS: syntax})
        self.trace, self.real = weakref.ref(trace), real
        self.known: dict[str, Any] = {}
        trace.cleanups.append(self.known.clear)

    def __missing__(self, name: str) -> Any:
        trace = self.trace()
        source = self.real if name in self.real else vars(builtins)
        if trace is None or trace is not active.trace:
            return source[name]
        if name in (assigned := trace.pending.attributes.get(id(self.real), {})):
            return assigned[name]
        if name not in self.known:
            guards = trace.guards
            if source is not self.real:
                guards.require(f"{guards.constant(name)} not in {guards.root(self.real)}")
            self.known[name] = METHODS["lift"](source[name], guards.item(guards.root(source), name))
        return self.known[name]

    # `globals()` returns this object too.
    def __contains__(self, name: Any) -> bool:
        if super().__contains__(name):
            return True
        note_key(name)
        if (trace := self.trace()) is not None and trace is active.trace:
            if name in trace.pending.attributes.get(id(self.real), {}):
                return True
            guards = trace.guards
            test = f"{guards.constant(name)} in {guards.root(self.real)}"
            guards.require(f"({test}) is {name in self.real}")
        return name in self.real

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401  (this is `get`)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(
            "traced code can only look names up in globals()",
            "Pass the values as arguments, and return the new ones.",
        )

    __setitem__ = __delitem__ = __iter__ = keys = values = items = update = pop = _refuse
    setdefault = copy = _refuse

    def import_module(
        self, name: str, _globals: Any = None, _locals: Any = None, *rest: Any
    ) -> Any:
        module = builtins.__import__(name, self.real, None, *rest)
        trace = active.trace
        return module if trace is None else METHODS["lift"](module, trace.guards.root(module))


def _globals_of(trace: Trace, function: types.FunctionType) -> dict[str, Any]:
    real = function.__globals__
    if isinstance(earlier := real.get("__builtins__"), _OutsideNames):
        # A closure that another trace returned.
        real = earlier.real
    if id(real) not in trace.namespaces:
        fixed = {"__builtins__": _OutsideNames(trace, real), "__name__": real.get("__name__")}
        names = trace.namespaces[id(real)] = dict(fixed)
        trace.cleanups += [names.clear, lambda: names.update(fixed)]
    return trace.namespaces[id(real)]


def clone(trace: Trace, function: types.FunctionType, path: Path) -> types.FunctionType:
    guards, code, closure = trace.guards, function.__code__, function.__closure__ or ()
    guards.require(
        f"{path}.__code__ is {guards.constant(code)} "
        f"and {path}.__globals__ is {guards.constant(function.__globals__)}"
    )
    names = _globals_of(trace, function)
    unfilled = [cell for cell in closure if id(cell) not in trace.mirrors]
    cells = tuple(_cell(trace, x, _cell_path(trace, path, k)) for k, x in enumerate(closure))
    new = types.FunctionType(rewriting.rewritten(code), names, function.__name__, None, cells)
    METHODS["remember"](trace, function, path, new)
    if new.__code__ is code:
        # From Python 3.14, a subscript is a kind of BINARY_OP.
        operations = {
            x.argrepr if x.opname == "BINARY_OP" else x.opname for _, x in _instructions(code)
        }
        trace.compares_identities |= "IS_OP" in operations
        trace.has_plain_code |= any(map(_LOOKS_INTO_LISTS.match, operations))

    for cell in unfilled:
        _fill_cell(trace, cell)
    # A function with no default to use fails to trace, so only one that has some needs a guard.
    for name in ("__defaults__", "__kwdefaults__", "__dict__"):
        if getattr(function, name):
            mirror = METHODS["read_attribute"](function, path, name)
            setattr(new, name, dict(mirror) if isinstance(mirror, dict) else mirror)
    if not vars(function):
        guards.require(f"not {path}.__dict__")
    new.__qualname__ = function.__qualname__

    _add_places(trace, function, path, new)
    attributes = dict(vars(new))

    def check_attributes() -> None:
        for name, value in vars(new).items():
            if attributes.get(name, UNBOUND) is not value:
                location = _stores(code).get(("STORE_ATTR", name))
                raise outside_write(f"{code.co_name}.{name}, which is new", location)

    trace.final_checks.append(check_attributes)
    return new


def _cell_path(trace: Trace, path: Path, position: int) -> Path:
    key = *path.key, "__closure__", position
    return trace.guards.fetch(f"{path}.__closure__[{position}]", key)


def _cell(trace: Trace, real: types.CellType, path: Path) -> types.CellType:
    """Closures that share a variable must share its mirror."""
    if id(real) in trace.mirrors:
        return METHODS["lift"](real, path)
    return METHODS["remember"](trace, real, path, types.CellType())


def _fill_cell(trace: Trace, real: types.CellType) -> None:
    _, path, mirror = trace.mirrors[id(real)]
    if (contents := contents_of(real)) is not UNBOUND:
        inside = trace.guards.attribute(path, "cell_contents")
        mirror.cell_contents = METHODS["lift"](contents, inside)


def _set_cell(cell: types.CellType, _: None, value: Any) -> None:
    cell.cell_contents = value


def _add_places(
    trace: Trace, function: types.FunctionType, path: Path, new: types.FunctionType
) -> None:
    """Nothing intercepts a store to a variable, so each that the code may assign gets a place."""
    code, places = function.__code__, trace.pending.places
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    names = new.__globals__["__builtins__"]
    for (operation, name), location in _stores(code).items():
        if operation == "DELETE_GLOBAL":
            raise outside_write(f"the global `{name}`, by deleting it", location)
        if operation == "STORE_GLOBAL" and (id(names.real), name) not in places:
            root = trace.guards.root(names.real)
            trace.pending.attributes[id(names.real)] = new.__globals__
            places[id(names.real), name] = _Global(new.__globals__, name, root, location)
        elif operation.endswith("_DEREF") and name in cells and (id(cells[name]), 0) not in places:
            real, where, mirror = trace.mirrors[id(cells[name])]
            route, label = where.to_attribute("cell_contents"), f"the variable `{name}`"
            places[id(real), 0] = Place(
                mirror, None, _set_cell, (real, where), route, label, location
            )
    for name in vars(new).keys() - {"__wrapped__"}:
        route, label = (*path.to_attribute("__dict__"), repr(name)), f"{code.co_name}.{name}"
        trace.pending.attributes[id(function)] = vars(new)
        places[id(function), name] = Place(
            vars(new),
            name,
            setattr,
            (function, path),
            route,
            label,
            Location(code.co_filename, code.co_firstlineno, code.co_name),
        )


class _Global(Place):
    def __init__(self, holder: dict[str, Any], name: str, root: Path, location: Location) -> None:
        self.names: _OutsideNames = holder["__builtins__"]
        origin, label = (self.names.real, root), f"the global `{name}`"
        super().__init__(
            holder, name, operator.setitem, origin, root.to_item(name), label, location, self._read
        )

    def _read(self) -> Any:
        return self.names.get(self.key, UNBOUND)

    def held(self) -> Any:
        self.old = self.names.known.get(self.key, UNBOUND)
        return super().held()


def _instructions(code: types.CodeType) -> Iterator[tuple[types.CodeType, dis.Instruction]]:
    for each in (code, *rewriting.nested(code)):
        yield from ((each, instruction) for instruction in dis.get_instructions(each))


@functools.lru_cache(maxsize=1024)
def _stores(code: types.CodeType) -> dict[tuple[str, str], Location]:
    """Where the code assigns or deletes each name that may be an outside one."""
    return {
        (each.opname, each.argval): Location(
            owner.co_filename, each.positions.lineno or 0, owner.co_name
        )
        for owner, each in _instructions(code)
        if _STORES.fullmatch(each.opname) and each.positions
    }
