"""Places for the globals, nonlocals and attributes of a cloned function.

Nothing intercepts an assignment to one of these, so each gets its place in advance.
"""

from __future__ import annotations

import operator
from types import CellType, FunctionType
from typing import Any

from fastad.capture.bytecode import assignments
from fastad.capture.flow.slots import UNBOUND
from fastad.capture.guards import Path
from fastad.capture.mirrors import outside_write
from fastad.capture.namespaces import OutsideNames
from fastad.capture.places import Place
from fastad.capture.trace import Trace
from fastad.errors import Location


class _Global(Place):
    def __init__(self, holder: dict[str, Any], name: str, root: Path, location: Location) -> None:
        self.names: OutsideNames = holder["__builtins__"]
        origin, label = (self.names.real, root), f"the global `{name}`"
        super().__init__(
            holder, name, operator.setitem, origin, root.to_item(name), label, location, self._read
        )

    def _read(self) -> Any:
        return self.names.get(self.key, UNBOUND)

    def held(self) -> Any:
        self.old = self.names.known.get(self.key, UNBOUND)
        return super().held()


def add_globals(trace: Trace, function: FunctionType, clone: FunctionType) -> None:
    pending, real = trace.pending, clone.__globals__["__builtins__"].real
    for (operation, name), location in assignments(function.__code__).items():
        if operation == "DELETE_GLOBAL":
            raise outside_write(f"the global `{name}`, by deleting it", location)
        if operation == "STORE_GLOBAL" and (id(real), name) not in pending.places:
            pending.attributes[id(real)] = clone.__globals__
            root = trace.guards.root(real)
            pending.places[id(real), name] = _Global(clone.__globals__, name, root, location)


def _set_cell(cell: CellType, _: None, value: Any) -> None:
    cell.cell_contents = value


def add_nonlocals(trace: Trace, function: FunctionType) -> None:
    code, places = function.__code__, trace.pending.places
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for (operation, name), location in assignments(code).items():
        if operation.endswith("_DEREF") and name in cells and (id(cells[name]), None) not in places:
            real, path, mirror = trace.mirrors[id(cells[name])]
            route, label = path.to_attribute("cell_contents"), f"the variable `{name}`"
            places[id(real), None] = Place(
                mirror, None, _set_cell, (real, path), route, label, location
            )


def add_attributes(trace: Trace, function: FunctionType, path: Path, clone: FunctionType) -> None:
    """The attributes that the function already has may be assigned, and a new one is refused."""
    code, pending, attributes = function.__code__, trace.pending, vars(clone)
    definition = Location(code.co_filename, code.co_firstlineno, code.co_name)
    for name in attributes.keys() - {"__wrapped__"}:
        route, label = (*path.to_attribute("__dict__"), repr(name)), f"{code.co_name}.{name}"
        pending.attributes[id(function)] = attributes
        pending.places[id(function), name] = Place(
            attributes, name, setattr, (function, path), route, label, definition
        )
    before = dict(attributes)

    def check() -> None:
        for name, value in attributes.items():
            if before.get(name, UNBOUND) is not value:
                location = assignments(code).get(("STORE_ATTR", name))
                raise outside_write(f"{code.co_name}.{name}, which is new", location)

    trace.final_checks.append(check)
