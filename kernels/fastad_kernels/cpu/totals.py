"""Subroutines that prepare and combine the copies of a total that chunks keep."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir

from fastad_kernels.cpu.assembly import WORD, Code
from fastad_kernels.cpu.memory import POINTER, Elements
from fastad_kernels.emitter import COMBINE
from fastad_kernels.language import identity
from fastad_kernels.vector import Vector


def _element(code: Code, address: Vector, index: Vector, dtype: np.dtype) -> Elements:
    return Elements(code.builder.inttoptr(address.value, POINTER), dtype, None, index)


def _begin(module: ir.Module, name: str, parameters: int) -> Code:
    code = Code(module, name, parameters)
    code.builder.function.linkage = "internal"
    for attribute in ("noinline", "optsize"):
        code.builder.function.attributes.add(attribute)
    return code


def _call(builder: ir.IRBuilder, name: str, *arguments: Any) -> None:
    words = [x.value if isinstance(x, Vector) else builder.ptrtoint(x, WORD) for x in arguments]
    builder.call(builder.module.globals[name], words)


def fill(address: ir.Value, size: Vector, dtype: np.dtype, combine: str) -> None:
    """Set `size` bytes to what the combine starts from."""
    module, name = size.builder.module, f"fill_{combine}_{dtype}"
    if name not in module.globals:
        code = _begin(module, name, 2)
        start, count = code.arguments
        with code.each(0, count) as k:
            value = Vector.constant(code.builder, identity(combine, dtype), dtype, 1)
            _element(code, start, k, dtype).store(value, None)
        code.give(0)
    _call(size.builder, name, address, size >> dtype.itemsize.bit_length() - 1)


def merge(
    target: ir.Value,
    copies: ir.Value,
    pitch: Vector,
    size: Vector,
    chunks: Vector,
    dtype: np.dtype,
    combine: str,
) -> None:
    """Combine the later chunks' copies into the first one's, in pairs, for accuracy."""
    module, name = size.builder.module, f"merge_{combine}_{dtype}"
    if name not in module.globals:
        _write_merge(_begin(module, name, 5), dtype, combine)
    _call(
        size.builder, name, target, copies, pitch, size >> dtype.itemsize.bit_length() - 1, chunks
    )


def _write_merge(code: Code, dtype: np.dtype, combine: str) -> None:
    target, copies, pitch, count, chunks = code.arguments
    with code.each(0, 62) as level:
        gap = level.like(1) << level
        code.stop_if(gap >= chunks)
        with code.each(0, chunks) as pair:
            left = 2 * pair * gap
            code.stop_if(left + gap >= chunks)
            into = (left == 0).select(target, copies + (left - 1) * pitch)
            source = copies + (left + gap - 1) * pitch
            with code.each(0, count) as k:
                term = _element(code, source, k, dtype).load()
                _element(code, into, k, dtype).store(term, COMBINE[combine])
    code.give(0)
