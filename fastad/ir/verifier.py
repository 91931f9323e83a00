"""Checks that a program is well formed. Tests run it after every pass."""

from collections.abc import Iterable

from fastad.ir.nodes import Block, Value, values_in
from fastad.ir.printer import show
from fastad.ir.types import INDEX, ArrayType


class MalformedProgram(Exception):
    """A pass or a rule has a fault."""


def verify(program: Block) -> None:
    """Raise unless each value is defined once, is used in scope and has its inferred type."""
    try:
        _verify_block(program, set(), set())
    except (AssertionError, MalformedProgram) as error:
        raise MalformedProgram(f"{error}\n{show(program)}") from error


def _verify_block(block: Block, outer: set[Value], defined: set[Value]) -> None:
    scope = set(outer)

    def use(values: Iterable[Value], user: object) -> None:
        for value in values:
            if value not in scope:
                raise MalformedProgram(f"{user} uses {value} out of scope")

    def define(values: Iterable[Value]) -> None:
        for value in values:
            if value in defined:
                raise MalformedProgram(f"{value} is defined twice")
            extents = list(values_in(value.shape))
            use(extents, f"the type of {value}")
            if any(extent.type != ArrayType(INDEX) for extent in extents):
                raise MalformedProgram(f"an extent of {value} is not an int64 scalar")
            defined.add(value)
            scope.add(value)

    define(block.inputs)
    for op in block.ops:
        use(op.uses, op)
        for region in op.regions:
            _verify_block(region, scope, defined)
        types = op.primitive.infer(*op.operands, **op.params)
        if (types if isinstance(types, list) else [types]) != [r.type for r in op.results]:
            raise MalformedProgram(f"the results of {op} do not have their inferred types")
        define(op.results)
    use(block.outputs, "yield")
    if any(value.is_buffer for value in block.outputs):
        raise MalformedProgram("a buffer leaves its block")
