"""The passes from a program in the IR to one that a GPU runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import Any

from fastad.compiler import pipeline
from fastad.compiler.options import Options
from fastad.errors import unsupported
from fastad.ir import Block
from fastad_kernels.cuda.program import MOST_PARAMETERS, Program, TooManyArrays
from fastad_kernels.language import Call, walk

ON_GPU = Options(device="cuda")


def _report(function: Callable[..., None], device: Any, inputs: list, outputs: list) -> None:
    """A call that gives nothing back, such as `print`, is there to bring values to the host."""
    function([device.to_host(x) for x in inputs], outputs)


def plan(fused: pipeline.Fused, by_value: Collection[int] = ()) -> Program:
    """Schedule a fused kernel, changing it in place. `by_value` are the host's scalar inputs."""
    for statement in walk(fused.kernel.body):
        if not isinstance(statement, Call) or statement.on_device is not None:
            continue
        if statement.outputs:
            raise unsupported(
                f"{statement.name} runs in Python, and has no form for the GPU",
                "Compute it outside the compiled function, or run the function on the CPU.",
                next(iter(statement.lines), None),
            )
        statement.on_device = functools.partial(_report, statement.function)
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
