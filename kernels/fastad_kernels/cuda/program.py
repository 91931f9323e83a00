"""A kernel as CUDA text, and the steps that the host takes to run it."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from fastad_kernels.cuda.emitter import GpuEmitter, Unit
from fastad_kernels.cuda.plan import Planner, has_long_rows
from fastad_kernels.cuda.statements import Launch
from fastad_kernels.expressions import INDEX, Array, Require, Variable, affine, nodes
from fastad_kernels.language import Call, Kernel, MatrixProduct, uses, walk
from fastad_kernels.storage import plan_storage

_HEADER = """\
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-\
f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
"""
# A kernel's parameters may take 4 KiB.
MOST_PARAMETERS = 512
_FIRST_ANNOTATION = 900_000_000


class TooManyArrays(Exception):
    """One launch would need more parameters than CUDA allows."""


class Program:
    """`kernel` is changed in place. Inputs at the positions `by_value` are the host's scalars."""

    def __init__(self, kernel: Kernel, by_value: Collection[int] = ()) -> None:
        self.kernel, planner = kernel, Planner(kernel)
        self.computed = planner.computed
        self.launches = [each for each in walk(kernel.body) if isinstance(each, Launch)]
        fixed_outputs = [array for array, shape in kernel.outputs if shape is not None]
        self.storage = plan_storage(
            kernel.body, {*kernel.inputs, *kernel.constants, *fixed_outputs}
        )
        self.unit = self._unit({kernel.inputs[k] for k in by_value})
        self.parameters: dict[Launch, list[Array | Variable]] = {}
        self.names = [f"fastad_{k}" for k in range(len(self.launches))]
        functions = []
        for launch, name in zip(self.launches, self.names, strict=True):
            emitter = GpuEmitter(self.unit, launch, name)
            self.parameters[launch] = list(emitter.parameters)
            if len(emitter.parameters) > MOST_PARAMETERS:
                raise TooManyArrays
            functions.append(emitter.function)
        self.text = self._text(functions)

    def _unit(self, by_value: set[Array]) -> Unit:
        statements = list(walk(self.kernel.body))
        privates = {array for launch in self.launches for array in launch.privates}
        arrays = dict.fromkeys(use.array for use in uses(self.kernel.body))
        tapes = [x for x in arrays if x.growable and x not in privates and not has_long_rows(x)]
        growing = {array: Array(INDEX, (affine(2),)) for array in tapes}
        small, end = {}, 0
        for array in [*growing.values(), *self.storage.stack]:
            small[array], end = end, end + array.bytes + -array.bytes % 16
        checks = (x for each in statements for x in nodes(each.expressions))
        can_fail = any(isinstance(x, Require) for x in checks) or bool(tapes)
        can_fail |= any(x.growable or not x.is_static for x in privates)
        arena = Array(np.dtype(np.uint8), (affine(end),))
        # A library takes addresses.
        libraries = [x for x in statements if isinstance(x, Call | MatrixProduct)]
        by_value = by_value - {use.array for x in libraries for use in x.touches}
        return Unit(by_value, small, arena, growing, can_fail)

    def _text(self, functions: list) -> str:
        module = self.unit.module
        for function in module.functions:
            # A call would have its caller's registers spilled around it.
            if "readnone" in function.attributes:
                function.attributes.difference_update(["noinline", "cold"])
                function.attributes.add("alwaysinline")
        body = re.sub(r"(?m)^(target|; ModuleID).*\n", "", str(module))
        body = body.replace("llvm.fmuladd", "llvm.fma")
        # Two intrinsics have become one, which may be declared only once.
        lines = [line for line in body.splitlines() if not line.startswith("declare")]
        lines += dict.fromkeys(line for line in body.splitlines() if line.startswith("declare"))
        # Without "minctasm", ptxas spills registers to make room for a block more.
        marks = '!"kernel", i32 1, !"minctasm", i32 1, !"maxntidx"'
        notes = [
            f'!{{{f.ftype}* @"{f.name}", {marks}, i32 {x.threads}}}'
            for f, x in zip(functions, self.launches, strict=True)
        ]
        numbers = [f"!{_FIRST_ANNOTATION + k}" for k in range(len(notes))]
        lines += [f"{number} = {note}" for number, note in zip(numbers, notes, strict=True)]
        return _HEADER + "\n".join([*lines, f"!nvvm.annotations = !{{{', '.join(numbers)}}}\n"])

    @property
    def working_bytes(self) -> int:
        return self.storage.bytes
