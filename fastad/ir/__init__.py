"""The intermediate representation: typed SSA values, nested regions and buffers."""

from fastad.ir.builder import Copier, at, bind, bind_all, build, building, constant, emit
from fastad.ir.nodes import Block, Op, Primitive, Value, constant_of, free_values, walk
from fastad.ir.types import (
    BOOL,
    FLOAT,
    INDEX,
    Access,
    ArrayType,
    BufferType,
    Extent,
    Shape,
    Span,
)

__all__ = [
    "BOOL",
    "FLOAT",
    "INDEX",
    "Access",
    "ArrayType",
    "Block",
    "BufferType",
    "Copier",
    "Extent",
    "Op",
    "Primitive",
    "Shape",
    "Span",
    "Value",
    "at",
    "bind",
    "bind_all",
    "build",
    "building",
    "constant",
    "constant_of",
    "emit",
    "free_values",
    "walk",
]
