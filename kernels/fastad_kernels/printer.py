"""Kernels as text. An array shows only the axes that it stores."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from fastad_kernels import language
from fastad_kernels.expressions import (
    Affine,
    Array,
    Compute,
    Constant,
    Expr,
    Indices,
    Load,
    Require,
    Variable,
)
from fastad_kernels.language import Kernel, Statement


class Printer:
    def __init__(self, kernel: Kernel) -> None:
        temporaries, variables = itertools.count(), itertools.count()
        self.arrays: dict[Array, str] = defaultdict(lambda: f"t{next(temporaries)}")
        self.variables: dict[Variable, str] = defaultdict(lambda: f"i{next(variables)}")
        outputs = [array for array, _ in kernel.outputs]
        for prefix, arrays in (("in", kernel.inputs), ("c", kernel.constants), ("out", outputs)):
            self.arrays.update({array: f"{prefix}{k}" for k, array in enumerate(arrays)})

    def element(self, array: Array, indices: Indices) -> str:
        if len(indices) == len(array.shape):
            indices = tuple(indices[s] if isinstance(s, int) else s for s, _ in array.axes)
        return self.arrays[array] + (f"[{', '.join(map(self.text, indices))}]" if indices else "")

    def text(self, x: Expr) -> str:
        match x:
            case Variable():
                return self.variables[x]
            case Constant():
                return str(x.value)
            case Load():
                return self.element(x.array, x.indices)
            case Affine():
                parts = [("" if k == 1 else f"{k}*") + self.text(t) for t, k in x.terms.items()]
                return " + ".join(parts + [str(x.offset)] * (x.offset != 0 or not parts))
            case Require():
                return f"checked({self.text(x.value)})"
        assert isinstance(x, Compute)
        name = x.function.__name__.removeprefix("_emit").lstrip("_")
        return f"{name}({', '.join(map(self.text, x.operands))})"

    def heading(self, statement: Statement) -> str:
        match statement:
            case language.Store(array, indices, value, combine):
                kind = "" if type(statement) is language.Store else "atomically "
                return f"{kind}{self.element(array, indices)} {combine or ''}= {self.text(value)}"
            case language.Evaluate(value):
                return self.text(value)
            case language.For(variable, _, start, stop, step):
                text = f"{self.text(variable)} from {self.text(start)} to {self.text(stop)}"
                text += f" by {step}" * (step > 1) + " backwards" * statement.reverse
                text += f" in {statement.lanes} lanes" * (statement.lanes > 1)
                return f"{'parallel' if statement.parallel else 'for'} {text}"
            case language.While(_, condition):
                return f"repeat, while {self.text(condition)}"
            case language.If(condition):
                return f"if {self.text(condition)}"
            case language.Group():
                return getattr(statement, "name", f"in {type(statement).__name__.lower()}")
            case language.Reserve(array) | language.Declare(array):
                return f"{type(statement).__name__.lower()} {self.arrays[array]}"
            case language.Call(name, _, inputs, outputs):
                results, operands = (
                    ", ".join(self.arrays[x] for x in xs) for xs in (outputs, inputs)
                )
                return f"{results}{' = ' * bool(outputs)}call {name}({operands})"
        if not isinstance(statement, language.MatrixProduct):
            name = getattr(statement, "name", type(statement).__name__)
            arrays = [self.arrays[use.array] for use in statement.touches]
            if hasattr(statement, "variable"):
                return " = ".join(map(self.text, [statement.variable, *statement.expressions]))
            return f"{name}({', '.join(arrays)})"
        out, left, right = (
            self.arrays[matrix.array] + ".T" * (not matrix.by_rows)
            for matrix in (statement.out, statement.left, statement.right)
        )
        return f"{out} = {left} @ {right}"

    def lines(self, body: list[Statement], indent: str = "") -> Iterator[str]:
        for statement in body:
            yield indent + self.heading(statement)
            for position, inner in enumerate(statement.bodies):
                if position and inner:
                    yield indent + ("else" if isinstance(statement, language.If) else "do")
                yield from self.lines(inner, indent + "  ")


def show(kernel: Kernel) -> str:
    return "\n".join(Printer(kernel).lines(kernel.body))
