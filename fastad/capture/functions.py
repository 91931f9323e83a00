"""Clones of the user's functions, whose globals, closure and defaults are mirrored."""

from __future__ import annotations

import re
import types

from fastad.capture import rewriting, variables
from fastad.capture.bytecode import instructions
from fastad.capture.flow.slots import UNBOUND, contents_of
from fastad.capture.guards import Path
from fastad.capture.interrupts import watch_for_ctrl_c
from fastad.capture.namespaces import globals_of
from fastad.capture.table import METHODS
from fastad.capture.trace import Trace

_LOOKS_INTO_LISTS = re.compile(
    r".*_SUBSCR|.*_SLICE|.*JUMP.*_IF_|FOR_ITER|UNARY_NOT|COMPARE_OP|\[\]"
)


def clone(trace: Trace, function: types.FunctionType, path: Path) -> types.FunctionType:
    guards, code, closure = trace.guards, function.__code__, function.__closure__ or ()
    guards.require(
        f"{path}.__code__ is {guards.constant(code)} "
        f"and {path}.__globals__ is {guards.constant(function.__globals__)}"
    )
    names = globals_of(trace, function)
    unfilled = [cell for cell in closure if id(cell) not in trace.mirrors]
    cells = tuple(_cell(trace, x, _cell_path(trace, path, k)) for k, x in enumerate(closure))
    new = types.FunctionType(rewriting.rewritten(code), names, function.__name__, None, cells)
    METHODS["remember"](trace, function, path, new)
    if new.__code__ is code:
        # From Python 3.14, a subscript is a kind of BINARY_OP.
        operations = {
            x.argrepr if x.opname == "BINARY_OP" else x.opname for _, x in instructions(code)
        }
        trace.compares_identities |= "IS_OP" in operations
        trace.has_plain_code |= any(map(_LOOKS_INTO_LISTS.match, operations))
        if "PUSH_EXC_INFO" in operations:
            watch_for_ctrl_c(trace)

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

    variables.add_globals(trace, function, new)
    variables.add_nonlocals(trace, function)
    variables.add_attributes(trace, function, path, new)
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
