"""`to_numba`: one trace, wrapped in generated Numba source that checks and passes its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from fastad.api import dispatch
from fastad.api.compiled import Compiled
from fastad.capture.entry import Captured
from fastad.capture.mirrors import real_class
from fastad.capture.trace import active
from fastad.capture.tracer import Kind, Tracer
from fastad.compiler import pipeline
from fastad.errors import PathChanged, unsupported
from fastad.ir import walk
from fastad.ir.types import is_half, is_static
from fastad.primitives.effects import CALLBACK
from fastad_kernels.cpu import from_numba

_Number = bool | int | float | complex | np.bool_ | np.number
_WAY_OUT = "Call this function from Python instead."


class _Source:
    """Makes functions from lines. Values enter as globals, so none is ever read as source."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"np": np, "KernelError": from_numba.KernelError}

    def name(self, value: Any) -> str:
        self.names[name := f"c{len(self.names)}"] = value
        return name

    def function(self, count: int, lines: list[str]) -> Callable[..., Any]:
        parameters = ", ".join(f"a{k}" for k in range(count))
        text = "\n    ".join([f"def to_numba({parameters}):", *lines])
        names = dict(self.names)
        exec(compile(text, "<fastad to_numba>", "exec"), names)
        return names["to_numba"]


def _parts(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(node, tuple):
        for k, part in enumerate(node):
            yield from _parts(part, f"{path}[{k}]")
    else:
        yield path, node


def _stand_in(example: Any) -> np.ndarray:
    """A fresh array for an argument, so that a number is an input and never a constant."""
    if type(example) not in (np.ndarray, np.memmap) and not isinstance(example, _Number):
        raise TypeError(
            "to_numba takes NumPy arrays, numbers, strings, None and tuples of them, "
            f"but got {type(example).__name__}"
        )
    array = np.asarray(example)
    if array.dtype.kind not in "biufc" or array.dtype.char in "egG":
        raise TypeError(f"Numba cannot pass values of type {array.dtype}")
    return np.array(array, array.dtype.newbyteorder("="), order="A")


def _is_fixed(example: Any) -> bool:
    return example is None or isinstance(example, str)


def _rebuilt(example: Any, leaves: Iterator[Tracer]) -> Any:
    if isinstance(example, tuple):
        return tuple.__new__(type(example), [_rebuilt(part, leaves) for part in example])
    if _is_fixed(example):
        return example
    if isinstance(example, np.ndarray):
        return next(leaves)
    kind = Kind.NUMPY_SCALAR if isinstance(example, np.generic) else Kind.PYTHON_SCALAR
    return Tracer(next(leaves).value, kind)


class _Call:
    """Traces a call with its arguments and results laid flat. `result` puts the results back."""

    def __init__(self, examples: tuple, source: _Source) -> None:
        self.examples, self.source, self.result = examples, source, ""

    def __call__(self, function: Callable[..., Any], /, *leaves: Tracer) -> tuple:
        outputs: list[Tracer] = []
        self.result = self._spelled(function(*_rebuilt(self.examples, iter(leaves))), outputs)
        return tuple(outputs)

    def _spelled(self, node: Any, outputs: list[Tracer]) -> str:
        if isinstance(node, tuple):
            kind = self.source.name(real_class(type(node))) if hasattr(node, "_fields") else ""
            return f"{kind}({''.join(f'{self._spelled(part, outputs)}, ' for part in node)})"
        if _is_fixed(node) or isinstance(node, _Number):
            return self.source.name(node)
        if not isinstance(node, Tracer) or node.presence or is_half(node.dtype):
            raise TypeError(
                "to_numba needs results that are arrays and numbers of Numba's types, "
                "or tuples of them"
            )
        outputs.append(node)
        return f"y{len(outputs) - 1}"


def _refuse_what_needs_python(captured: Captured) -> None:
    program = captured.program
    if captured.device == "cuda":
        raise unsupported("a function on a GPU cannot be called from Numba code", _WAY_OUT)
    for op in walk(program):
        if op.primitive is CALLBACK:
            cause = f"{op.params['callback'].name} runs in Python, so Numba code cannot call it"
            raise unsupported(cause, _WAY_OUT, op.location)
    if captured.written:
        raise unsupported(
            "a function for Numba code cannot write to an array from outside it",
            "Write to a copy, and return that.",
        )
    for y in program.outputs:
        if not is_static(y.shape):
            raise unsupported(
                "Numba code cannot be given a result whose shape depends on the arguments' values",
                "Return an array of one size, with a count or a mask beside it.",
                y.op.location if y.op else None,
            )


def _translated(error: BaseException) -> BaseException:
    if not isinstance(error, PathChanged):
        return error
    return ValueError(
        f"these arguments differ from the examples given to to_numba in {error}\n"
        "Numba code cannot trace again. Call to_numba with examples like these."
    )


def _fits(kind: Any, example: Any) -> bool:
    """Whether a value of a Numba type can take an example's place."""
    kind, types = numba.types.unliteral(kind), numba.types
    if isinstance(example, tuple):
        is_alike = isinstance(kind, types.BaseTuple) and len(kind) == len(example)
        return is_alike and all(map(_fits, kind, example))
    if _is_fixed(example):
        return kind == numba.typeof(example)
    dtype = _stand_in(example).dtype if np.ndim(example) == 0 else example.dtype.newbyteorder("=")
    if isinstance(example, np.ndarray):
        is_alike = isinstance(kind, types.Array) and kind.ndim == example.ndim and kind.aligned
        return is_alike and kind.dtype == numba.from_dtype(dtype)
    return isinstance(kind, types.Number | types.Boolean) and np.can_cast(str(kind), dtype)


def _described(example: Any) -> str:
    if isinstance(example, tuple):
        return f"({', '.join(map(_described, example))})"
    if isinstance(example, np.ndarray):
        return f"{example.dtype.name}{list(example.shape)}"
    return repr(example) if _is_fixed(example) else np.asarray(example).dtype.name


def _passed(source: _Source, path: str, example: Any, stand_in: np.ndarray) -> str:
    """The expression for an argument as the kernel takes it."""
    if not isinstance(example, np.ndarray):
        return f"{source.name(stand_in.dtype.type)}({path})"
    return f"np.ascontiguousarray({path}{'' if stand_in.flags.c_contiguous else '.T'})"


def to_numba(function: Compiled, examples: tuple) -> Any:
    if active.trace is not None:
        raise unsupported("to_numba cannot be called from traced code", "Call it beforehand.")
    source = _Source()
    parts = [part for k, example in enumerate(examples) for part in _parts(example, f"a{k}")]
    given = [(path, x, _stand_in(x)) for path, x in parts if not _is_fixed(x)]
    call = _Call(examples, source)
    flat, stand_ins = Compiled(function, call), tuple(array for *_, array in given)
    captured, (arrays, _) = dispatch.trace_call(dispatch.Family(), flat, stand_ins, {}, {})
    _refuse_what_needs_python(captured)

    passed = {id(stand_in): _passed(source, path, x, stand_in) for path, x, stand_in in given}
    values = [passed.get(id(array.base)) for array in arrays]
    assert sum(map(bool, values)) == len(given), "an argument would be frozen"
    outputs = list(enumerate(captured.program.outputs))
    source.names["run"] = from_numba.caller(
        pipeline.prepare(pipeline.fuse(captured.program).kernel),
        [None if value else array for value, array in zip(values, arrays, strict=True)],
        [y.dtype if k in captured.scalars else None for k, y in outputs],
        _translated,
    )
    room = {f"y{k}": y for k, y in outputs if k not in captured.scalars}
    scalars = {f"y{k}": y for k, y in outputs if k in captured.scalars}
    allocations = [f"{k} = np.empty({y.shape}, {source.name(y.dtype)})" for k, y in room.items()]
    refusal = f"raise ValueError({source.name(f'to_numba expects {_described(examples)}')})"

    def listed(names: Any) -> str:
        return f"({''.join(f'{name}, ' for name in names if name)})"

    def implementation(*kinds: Any) -> Callable[..., Any]:
        if _fits(numba.types.Tuple(kinds), examples):
            tests = [f"{p}.shape != {x.shape}" for p, x in parts if isinstance(x, np.ndarray)]
            tests += [f"{p} != {source.name(x)}" for p, x in parts if isinstance(x, str)]
            lines = [f"if {test}: {refusal}" for test in tests] + allocations
            lines += [f"{listed(['failed', *scalars])} = run({listed(values)}, {listed(room)})"]
            lines += ["if failed: raise KernelError"]
        else:
            # The caller must still be typed, or it would get Numba's error in place of this one.
            lines = [f"if np.empty(1).size: {refusal}", *allocations]
            lines += [f"{k} = {source.name(y.dtype.type(0))}" for k, y in scalars.items()]
        return source.function(len(examples), [*lines, f"return {call.result}"])

    # Numba wants a typing function with the same parameters as what it returns.
    arguments, count = ", ".join(f"a{k}" for k in range(len(examples))), len(examples)
    source.names["body"] = body = source.function(count, ["pass"])
    overload(body)(source.function(count, [f"return {source.name(implementation)}({arguments})"]))
    return numba.njit(source.function(count, [f"return body({arguments})"]), nogil=True)
