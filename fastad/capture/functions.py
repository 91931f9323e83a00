"""Clones of the user's functions, whose globals, closure and defaults are mirrored."""

from __future__ import annotations

import builtins
import dis
import re
import types
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from fastad.capture import rewriting, syntax
from fastad.capture.guards import Path
from fastad.capture.mirrors import note_key, outside_write
from fastad.capture.table import METHODS
from fastad.capture.trace import Trace, active
from fastad.errors import Location, unsupported

_EMPTY = object()
_LOOKS_INTO_LISTS = re.compile(r".*_SUBSCR|.*_SLICE|.*JUMP.*_IF_|FOR_ITER|UNARY_NOT|COMPARE_OP")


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


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


def clone(trace: Trace, function: types.FunctionType, path: Path) -> types.FunctionType:
    guards, code, lift = trace.guards, function.__code__, METHODS["lift"]
    guards.require(
        f"{path}.__code__ is {guards.constant(code)} "
        f"and {path}.__globals__ is {guards.constant(function.__globals__)}"
    )
    names = _globals_of(trace, function)
    cells = tuple(types.CellType() for _ in code.co_freevars)
    new = types.FunctionType(rewriting.rewritten(code), names, function.__name__, None, cells)
    METHODS["remember"](trace, function, path, new)
    if new.__code__ is code:
        operations = {instruction.opname for _, instruction in _instructions(code)}
        trace.compares_identities |= "IS_OP" in operations
        trace.has_plain_code |= any(map(_LOOKS_INTO_LISTS.match, operations))

    for position, cell in enumerate(function.__closure__ or ()):
        if _contents(cell) is not _EMPTY:
            key = (*path.key, "__closure__", position)
            inside = guards.fetch(f"{path}.__closure__[{position}].cell_contents", key)
            cells[position].cell_contents = lift(cell.cell_contents, inside)
    # A function with no default to use fails to trace, so only one that has some needs a guard.
    for name in ("__defaults__", "__kwdefaults__", "__dict__"):
        if getattr(function, name):
            mirror = METHODS["read_attribute"](function, path, name)
            setattr(new, name, dict(mirror) if isinstance(mirror, dict) else mirror)
    if not vars(function):
        guards.require(f"not {path}.__dict__")
    new.__qualname__ = function.__qualname__

    before, attributes = [_contents(cell) for cell in cells], dict(vars(new))

    def check_writes() -> None:
        for name, cell, old in zip(code.co_freevars, cells, before, strict=True):
            if _contents(cell) is not old:
                raise outside_write(f"the variable `{name}`", _line_that_stores(code, name))
        for name in names.keys() - {"__builtins__", "__name__", "__warningregistry__"}:
            # `W += step` updates the array in place, and then stores it where it already is.
            is_kept = names["__builtins__"].known.get(name, _EMPTY) is names[name]
            if not is_kept and (location := _line_that_stores(code, name)):
                raise outside_write(f"the global `{name}`", location)
        for name, value in vars(new).items():
            if attributes.get(name, _EMPTY) is not value:
                raise outside_write(f"{code.co_name}.{name}", _line_that_stores(code, name))

    trace.final_checks.append(check_writes)
    return new


def _instructions(code: types.CodeType) -> Iterator[tuple[types.CodeType, dis.Instruction]]:
    for each in (code, *rewriting.nested(code)):
        yield from ((each, instruction) for instruction in dis.get_instructions(each))


def _line_that_stores(code: types.CodeType, name: str) -> Location | None:
    for owner, instruction in _instructions(code):
        stores = instruction.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        if stores and instruction.argval == name and instruction.positions:
            return Location(owner.co_filename, instruction.positions.lineno or 0, owner.co_name)
    return None
