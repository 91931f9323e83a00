"""The passes from a program in the IR to one that a GPU runs."""

from __future__ import annotations

from collections.abc import Collection

from fastad.compiler import pipeline
from fastad.compiler.options import Options
from fastad.errors import unsupported
from fastad.ir import Block
from fastad_kernels.cuda.program import MOST_PARAMETERS, Program, TooManyArrays
from fastad_kernels.language import Call, walk

ON_GPU = Options(device="cuda")


def plan(fused: pipeline.Fused, by_value: Collection[int] = ()) -> Program:
    """Schedule a fused kernel, changing it in place. `by_value` are the host's scalar inputs."""
    for statement in walk(fused.kernel.body):
        if isinstance(statement, Call) and statement.on_device is None:
            raise unsupported(
                f"{statement.name} runs in Python, and has no form for the GPU",
                "Compute it outside the compiled function, or run the function on the CPU.",
                next(iter(statement.lines), None),
            )
    try:
        return Program(fused.kernel, by_value)
    except TooManyArrays:
        raise unsupported(
            f"one loop uses more than {MOST_PARAMETERS} arrays, which a GPU cannot be handed",
            "Stack some of them into one array.",
        ) from None


def compile_for_gpu(
    program: Block, by_value: Collection[int] = (), options: Options = ON_GPU
) -> Program:
    return plan(pipeline.fuse(program, options), by_value)
