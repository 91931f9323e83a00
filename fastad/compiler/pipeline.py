"""The list of passes, from a program in the IR to a function that runs it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

import fastad.compiler.linalg
import fastad.compiler.linalg_decompose
import fastad.compiler.regions
import fastad.compiler.sequences  # noqa: F401  (these four add their rules)
from fastad.compiler import tensors
from fastad.compiler.contraction import contract
from fastad.compiler.fusion import Obstacle
from fastad.compiler.lowering import Lowering, Shared
from fastad.compiler.options import Options
from fastad.compiler.parallel_scans import with_parallel_scans
from fastad.compiler.plain_types import has_unusual_types, restate
from fastad.compiler.simplify import simplify, strip
from fastad.compiler.stored_types import as_stored, from_stored
from fastad.ir import Block, Value
from fastad.ir.builder import within
from fastad.ir.types import is_half, is_static, static
from fastad_kernels.cpu.native import vector_bytes
from fastad_kernels.cpu.runtime import Executable
from fastad_kernels.cpu.schedule import schedule
from fastad_kernels.expressions import Array
from fastad_kernels.language import Kernel

# A temporary this large, and this many times all that the caller holds, is worth recomputing.
HUGE_BYTES, HUGE_RATIO = 4 << 20, 16


@dataclass
class Fused:
    """A program after the passes that every device shares."""

    program: Block
    kernel: Kernel
    obstacles: dict[Array, Obstacle]


def _lower(program: Block, shared: Shared) -> Kernel:
    block = Lowering(shared)
    inputs = [block.array_for(value) for value in program.inputs]
    taken = set(inputs)
    outputs: list[tuple[Array, tuple[int, ...] | None]] = []
    results = block.run(program, [tensors.stored(array) for array in inputs])
    for value, tensor in zip(program.outputs, results, strict=True):
        shape = static(value.shape) if is_static(value.shape) else None
        array = tensor.array if tensor.is_whole_array or shape is not None else None
        if (
            array is None
            or array in taken
            or array.exchanged
            or array in shared.constants
            or (shape is not None and not array.is_static)
        ):
            array = block.stages.copy(block.stages.temporary(tensor), tensor)
        taken.add(array)
        outputs.append((array, shape))
    for array in taken:
        array.pinned = True
    kernel = Kernel(inputs, shared.constants, outputs, block.finish())
    if shared.options.contract:
        contract(kernel.body)
    return kernel


def _huge_values(kernel: Kernel, shared: Shared) -> frozenset[Value]:
    held = sum(array.bytes for array in kernel.inputs + [array for array, _ in kernel.outputs])
    limit = max(HUGE_BYTES, HUGE_RATIO * held)
    return frozenset(x for array, x in shared.sources.items() if array.bytes > limit)


def fuse(program: Block, options: Options = Options()) -> Fused:  # noqa: B008
    if has_unusual_types(program):
        program = restate(strip(program))
    if options.device == "cuda":
        program = with_parallel_scans(strip(program))
    program = simplify(program) if options.simplify else strip(program)
    shared = Shared(options)
    kernel = _lower(program, shared)
    while huge := _huge_values(kernel, shared) - shared.recomputed:
        shared = Shared(options, shared.recomputed | huge)
        kernel = _lower(program, shared)
    return Fused(program, kernel, shared.obstacles)


def prepare(kernel: Kernel, options: Options = Options()) -> Executable:  # noqa: B008
    """Schedule a kernel for this CPU, changing it in place, and emit its LLVM text."""
    if options.vectorise:
        schedule(kernel, options.vector_bytes or vector_bytes(), options.threads)
    return Executable(kernel)


def compile_program(
    program: Block,
    options: Options = Options(),  # noqa: B008
    scalars: Collection[int] = (),
) -> Callable[..., Sequence[np.ndarray]]:
    """Outputs with no axes come back as NumPy scalars if their positions are in `scalars`."""
    # A trace may need a compile, whose copies of the program are no part of its size.
    executable = within(None, lambda: prepare(fuse(program, options).kernel, options))
    inputs, outputs = ([x.dtype for x in values] for values in (program.inputs, program.outputs))
    if not any(dtype.kind == "c" or is_half(dtype) for dtype in inputs + outputs):
        return executable.load(scalars)
    call = executable.load()

    def converting(*arrays: np.ndarray) -> tuple:
        results = map(from_stored, call(*map(as_stored, arrays, inputs)), outputs)
        return tuple(x[()] if k in scalars else x for k, x in enumerate(results))

    return converting
