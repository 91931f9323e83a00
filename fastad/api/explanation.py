"""`explain`: what a call compiles to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fastad.api import dispatch, pictures
from fastad.api.compiled import Compiled
from fastad.api.on_gpu import by_value
from fastad.capture.entry import Captured
from fastad.compiler import gpu, pipeline
from fastad.compiler.fusion import Obstacle
from fastad.compiler.options import Options
from fastad.errors import NOWHERE, Location
from fastad.ir import printer
from fastad_kernels import language
from fastad_kernels import printer as kernel_printer
from fastad_kernels.cuda import statements
from fastad_kernels.expressions import Array
from fastad_kernels.language import For, Kernel, Statement, uses, walk

# A temporary with no more elements than this is not worth a line in the report.
NEGLIGIBLE = 64


@dataclass(frozen=True, order=True)
class Line:
    """A line of the user's code."""

    file: str
    line: int
    source: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}: {self.source}".rstrip(": ")


@dataclass(frozen=True)
class Loop:
    """An outermost fused loop, or a sequential one. `extent` is None if it is found at run time."""

    extent: int | None
    fused: bool
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class Temporary:
    """An array that the program keeps in memory, and why fusion could not remove it."""

    dtype: str
    shape: tuple[int | None, ...]
    line: Line | None
    reason: str


@dataclass(frozen=True)
class Call:
    """A call out of the compiled code: to Python, BLAS or LAPACK."""

    name: str
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class Launch:
    """A kernel on the GPU. `kind` is its schedule, and `repeats` whether the host loops over it."""

    name: str
    kind: str
    blocks: int
    threads: int
    repeats: bool
    lines: tuple[Line, ...]

    def __str__(self) -> str:
        grid = f", {self.blocks:,} x {self.threads} threads" * (self.blocks * self.threads > 1)
        return f"{self.name}: {self.kind}{grid}" + ", within a loop on the host" * self.repeats


@dataclass(frozen=True)
class Rewrite:
    """A formula that is computed as the stable function `name` instead."""

    name: str
    line: Line


def _lines(locations: Iterable[Location | None]) -> tuple[Line, ...]:
    known = {place for place in locations if place and place != NOWHERE}
    return tuple(sorted({Line(place.file, place.line, place.source) for place in known}))


def _lines_in(statement: Statement) -> tuple[Line, ...]:
    return _lines(place for each in walk([statement]) for place in each.lines)


def _steps(body: list[Statement]) -> Iterator[tuple[Statement, Loop | Call]]:
    for statement in body:
        match statement:
            case For(variable):
                yield (
                    statement,
                    Loop(variable.extent.known, statement.parallel, _lines_in(statement)),
                )
                if statement.parallel:
                    continue
            case language.While():
                yield statement, Loop(None, False, _lines_in(statement))
            case language.Call(name):
                yield statement, Call(name, _lines_in(statement))
            case language.MatrixProduct():
                yield statement, Call("BLAS gemm", _lines_in(statement))
            case language.Routine(name):
                yield statement, Call(f"LAPACK {name}", _lines_in(statement))
            case language.If(rare=True):
                continue
        for inner in statement.bodies:
            yield from _steps(inner)


def _launches(body: list[Statement], names: dict, repeats: bool = False) -> Iterator[Launch]:
    for x in body:
        if isinstance(x, statements.Launch):
            yield Launch(names[x], x.kind, x.blocks * x.tiles, x.threads, repeats, _lines_in(x))
            continue
        for inner in x.bodies:
            yield from _launches(inner, names, repeats or isinstance(x, For | language.While))


def _shape(array: Array) -> tuple[int | None, ...]:
    return tuple(axis.extent.known for axis in array.axes)


def _describe(dtype: Any, shape: Iterable[int | None]) -> str:
    return f"{dtype}[{', '.join('?' if extent is None else str(extent) for extent in shape)}]"


def _title(step: Loop | Call) -> str:
    if isinstance(step, Call):
        return f"call to {step.name}"
    count = "a number found at run time" if step.extent is None else f"{step.extent:,}"
    return f"{'fused' if step.fused else 'sequential'} loop over {count}"


def _temporaries(kernel: Kernel, obstacles: dict[Array, Obstacle]) -> Iterator[Temporary]:
    given = {*kernel.inputs, *kernel.constants, *(array for array, _ in kernel.outputs)}
    for array in dict.fromkeys(use.array for use in uses(kernel.body)):
        if array in given or (array.is_static and array.bytes <= NEGLIGIBLE * array.dtype.itemsize):
            continue
        reason = obstacles[array].value if array in obstacles else "several loops share it"
        line = next(iter(_lines([array.origin])), None)
        yield Temporary(str(array.dtype), _shape(array), line, reason)


def _graph(kernel: Kernel, steps: list[tuple[Statement, Loop | Call]]) -> pictures.Graph:
    graph = pictures.Graph()
    makers: dict[Array, list[int]] = {}
    for k, array in enumerate(kernel.inputs):
        if array.axes:
            makers[array] = [graph.add(f"input {k}: {_describe(array.dtype, _shape(array))}")]
    nodes = {statement: graph.add(_title(step), *map(str, step.lines)) for statement, step in steps}
    for statement in kernel.body:
        # Scalar work has no box, so it hands on the boxes that it reads from.
        sources = {x: use.array for use in uses([statement]) for x in makers.get(use.array, ())}
        own = [nodes[each] for each in walk([statement]) if each in nodes]
        for source, array in sources.items():
            if own and source != own[0]:
                graph.edges.append((source, own[0], _describe(array.dtype, _shape(array))))
        graph.edges += [(own[0], inner, "contains") for inner in own[1:]]
        makers.update(dict.fromkeys(language.written([statement]), own[:1] or list(sources)))
    return graph


class Explanation:
    """A report on one compiled program. Print it, or display it in a notebook.

    `loops`, `calls` and `temporaries` list what runs and what is kept in memory, and `rewrites`
    the formulas that were made stable. `ir` and `kernel` are the program as text, before and after
    fusion, in forms that may change between releases. `temporary_bytes` is the working memory of
    one call on one thread, but for arrays sized at run time. `device` is "cpu" or "cuda", and
    `launches` lists the kernels of the latter.
    """

    def __init__(self, captured: Captured) -> None:
        self.device, rewrites = captured.device, captured.rewrites
        self.rewrites = [Rewrite(name, line) for name, at in rewrites for line in _lines([at])]
        fused = pipeline.fuse(captured.program, Options(device=self.device))
        kernel, steps = fused.kernel, list(_steps(fused.kernel.body))
        self._steps = [step for _, step in steps]
        self._graph = _graph(kernel, steps)
        self.ir = printer.show(fused.program)
        self.loops = [step for step in self._steps if isinstance(step, Loop)]
        self.calls = [step for step in self._steps if isinstance(step, Call)]
        self.temporaries = list(_temporaries(kernel, fused.obstacles))
        self.launches: list[Launch] = []
        if self.device == "cuda":
            program = gpu.plan(fused, by_value(captured))
            names = dict(zip(program.launches, program.names, strict=True))
            self.launches = list(_launches(kernel.body, names))
            self.temporary_bytes = program.working_bytes
        else:
            self.temporary_bytes = pipeline.prepare(kernel).working_bytes
        self.kernel = kernel_printer.show(kernel)

    def to_dot(self) -> str:
        """Return the flow of data between loops and calls, in Graphviz's language."""
        return self._graph.to_dot()

    def _repr_svg_(self) -> str:
        return self._graph.to_svg()

    def __repr__(self) -> str:
        text = ["IR", *(f"  {line}" for line in self.ir.splitlines()), "", "Loops and calls"]
        for step in self._steps:
            text += [f"  {_title(step)}", *(f"    {line}" for line in step.lines)]
        text += ["", f"Kernels on the GPU: {len(self.launches)}"] if self.device == "cuda" else []
        for launch in self.launches:
            text += [f"  {launch}", *(f"    {line}" for line in launch.lines)]
        text += ["", "Rewritten to stable forms"] if self.rewrites else []
        text += [f"  {rewrite.name} at {rewrite.line}" for rewrite in self.rewrites]
        text += ["", f"Temporaries: {self.temporary_bytes:,} bytes"]
        for each in self.temporaries:
            text.append(f"  {_describe(each.dtype, each.shape)} is stored, as {each.reason}")
            text += [f"    {each.line}"] if each.line else []
        return "\n".join(text)


def explain(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Report on the program that `f(*args, **kwargs)` compiles to, without running it.

    Pass the transformed function to see a derivative: `explain(value_and_grad(loss), w, X)`.
    """
    compiled = f if isinstance(f, Compiled) else Compiled(f)
    captured, _ = dispatch.trace_call(compiled._find_family(), compiled, args, kwargs, {})
    return Explanation(captured)
