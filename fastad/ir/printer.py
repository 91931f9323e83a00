"""The IR as text.

program (a: f64[5])
  b: f64[5] = exp a                              # model.py:3
  c: f64 = reduce b axes=(0,) combine=add        # model.py:3
  yield c
"""

import os
import string
from typing import Any

import numpy as np

from fastad.ir.nodes import Block, Op, Value
from fastad.ir.types import BufferType, Span


class Printer:
    def __init__(self) -> None:
        self.names: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        if value not in self.names:
            lap, letter = divmod(len(self.names), 26)
            self.names[value] = string.ascii_lowercase[letter] + (str(lap) if lap else "")
        return self.names[value]

    def declare(self, value: Value) -> str:
        dtype = value.dtype
        text = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
        text = dtype.name if dtype.kind == "V" else text
        if value.shape:
            text += f"[{', '.join(map(self.param, value.shape))}]"
        if isinstance(value.type, BufferType):
            text = f"{'tape' if value.type.growable else 'buffer'}<{text}>"
        return f"{self.name(value)}: {text}"

    def param(self, param: Any) -> str:
        match param:
            case Value():
                return self.name(param)
            case Span(start, extent, step):
                stride = "" if step == 1 else f"*{step}"
                return f"{self.param(start)}:+{self.param(extent)}{stride}"
            case tuple():
                return f"({', '.join(map(self.param, param))})"
            case np.ndarray():
                return " ".join(np.array2string(param, threshold=8, edgeitems=2).split())
            case type():
                return param.__name__
        return str(param)

    def op(self, op: Op) -> str:
        words = [op.primitive.name, *map(self.name, op.operands)]
        for name, param in op.params.items():
            if param is not None and param is not False and not isinstance(param, Block):
                words.append(f"{name}={self.param(param)}")
        results = ", ".join(map(self.declare, op.results))
        return (f"{results} = " if results else "") + " ".join(words)

    def block(self, title: str, block: Block, indent: str = "") -> list[str]:
        lines = [f"{indent}{title} ({', '.join(map(self.declare, block.inputs))})"]
        for op in block.ops:
            place = f"{os.path.basename(op.location.file)}:{op.location.line}"
            lines.append(f"{indent + '  ' + self.op(op):72}  # {place}")
            for name, param in op.params.items():
                if isinstance(param, Block):
                    lines += self.block(name, param, indent + "    ")
        lines.append(f"{indent}  yield {', '.join(map(self.name, block.outputs))}".rstrip())
        return lines


def show(program: Block) -> str:
    return "\n".join(Printer().block("program", program))
