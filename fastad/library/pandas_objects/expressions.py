"""`DataFrame.eval`, for arithmetic on columns."""

from __future__ import annotations

import ast
import operator
from typing import Any

import numpy as np

from fastad.library.on_demand import Untraceable, require, traced

_OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Pow: operator.pow}
_OPERATORS |= {ast.Mult: operator.mul, ast.Div: operator.truediv, ast.USub: operator.neg}
_FUNCTIONS = "abs arctan cos cosh exp expm1 log log10 log1p sin sinh sqrt tanh".split()  # noqa: SIM905


def _value(table: Any, node: ast.AST) -> Any:
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.Name(name) if name in table:
            return table[name]
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(table, left), _value(table, right))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(table, operand)
        case ast.Call(ast.Name(name), [operand], []) if name in _FUNCTIONS:
            return traced(getattr(np, name), _value(table, operand))
    raise Untraceable


def evaluate(table: Any, expr: str) -> Any:
    try:
        statements = ast.parse("\n".join(map(str.strip, expr.splitlines()))).body
    except SyntaxError:
        raise Untraceable from None
    if len(statements) == 1 and isinstance(statements[0], ast.Expr):
        return _value(table, statements[0].value)
    require(statements)
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                table = table.assign(**{name: _value(table, value)})
            case _:
                raise Untraceable
    return table
