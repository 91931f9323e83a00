"""Copies scattered elements that a nest reads repeatedly into an order that suits its vectors.

parallel i                          packed[k, j] = x[j, k]
  parallel j in lanes      ->       parallel i
    ... x[j, k] ...                   parallel j in lanes
                                        ... packed[k, j] ...
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fastad_kernels.cpu import costs
from fastad_kernels.expressions import (
    SHORT,
    Array,
    Axis,
    Expr,
    Load,
    Substitution,
    Variable,
    affine,
    nodes,
)
from fastad_kernels.language import For, Statement, Store, leaves, nest, substitute_in, written
from fastad_kernels.storage import ALIGNMENT

_Site = tuple[Load, tuple[For, ...]]


def _unchanging_loads(body: list[Statement]) -> Iterator[_Site]:
    changed = written(body)
    for statement, loops in leaves(body):
        for node in nodes(statement.expressions):
            if (
                isinstance(node, Load)
                and changed.isdisjoint(node.arrays)
                and costs.is_packable(node)
            ):
                yield node, loops


def align_rows(array: Array) -> None:
    """Start each long row on a cache line, since a vector across two takes twice as long."""
    if len(array.axes) > 1 and array.lanes == 1 and (array.axes[-1].extent.known or 0) > SHORT:
        source, extent = array.axes[-1]
        line = ALIGNMENT // array.dtype.itemsize
        array.axes[-1] = Axis(source, affine((extent.offset // line + 2) * line))


def _is_scattered(load: Load, variable: Variable) -> bool:
    return costs.stride_along(load.array, load.indices, variable) not in (0, 1, -1)


class _Packer:
    """Gathers the loads that read the same elements under different loop variables."""

    def __init__(self) -> None:
        self.names: dict[tuple, Variable] = {}
        self.groups: dict[tuple, dict[Load, Sequence[Variable]]] = defaultdict(dict)

    def add(self, load: Load, variables: Sequence[Variable]) -> tuple:
        names = tuple(
            self.names.setdefault((position, variable.extent), Variable(variable.extent))
            for position, variable in enumerate(variables)
        )
        key = Substitution(dict(zip(variables, names, strict=True)))(load), names
        self.groups[key][load] = variables
        return key

    def pack(self, body: list[Statement], lanes: int) -> list[Statement]:
        """Redirect the loads in `body`, and return the statements that make the copies."""
        copies: list[Statement] = []
        replacements: dict[Load, Expr] = {}
        for (source, names), loads in self.groups.items():
            shape = tuple(name.extent for name in names)
            packed = Array(source.dtype, shape, source.array.origin, lanes=lanes)
            align_rows(packed)
            copies += nest(names, [Store(packed, tuple(map(affine, names)), source)], parallel=True)
            for load, variables in loads.items():
                replacements[load] = packed[tuple(map(affine, variables))]
        if replacements:
            substitute_in(body, Substitution(replacements))
        return copies


def pack_lanes(loop: For) -> None:
    """In a vector loop, gather once what its inner loops would gather again and again."""
    packer, repeated = _Packer(), set()
    for load, loops in _unchanging_loads(loop.body):
        inner = costs.inner_variables(load.indices, loops)
        fits = costs.region_bytes(load.array, inner) * loop.lanes <= costs.HOT_BYTES
        if inner and fits and _is_scattered(load, loop.variable):
            key = packer.add(load, inner)
            if len(loops) > len(inner) or len(packer.groups[key]) > 1:
                repeated.add(key)
    packer.groups = {key: loads for key, loads in packer.groups.items() if key in repeated}
    loop.body[:0] = packer.pack(loop.body, loop.lanes)


def pack_invariants(loop: For) -> list[Statement]:
    """Return copies, to run before `loop`, of what all its iterations gather alike."""
    packer = _Packer()
    if costs.trips(loop.variable) >= costs.WORTH_PACKING:
        for load, loops in _unchanging_loads(loop.body):
            wide = [each.variable for each in loops if each.lanes > 1]
            if wide and loop.variable not in load.variables and _is_scattered(load, wide[0]):
                others = [x for x in costs.inner_variables(load.indices, loops) if x is not wide[0]]
                packer.add(load, [*others, wide[0]])
    return packer.pack(loop.body, 1)
