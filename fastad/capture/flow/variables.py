"""Rewrites the uses of a function's variables that need care once its code is split up.

late                     ->   bound(late)
(gap := a - b)           ->   bind(lambda: gap, a - b)
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from fastad.capture.flow.liveness import SCOPES, Names
from fastad.capture.flow.nodes import hook, load, placed, thunk


class Variables(ast.NodeTransformer):
    """`own` are the function's variables, and `unsure` those that may be read while unset."""

    def __init__(self, own: Names, unsure: Names) -> None:
        self.own, self.unsure = own, unsure

    def visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, (*SCOPES, ast.pattern)) else super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_unsure = node.id in self.unsure and isinstance(node.ctx, ast.Load)
        return hook("bound", node, node) if is_unsure else node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        self.generic_visit(node)
        if node.target.id not in self.own:
            return node
        return hook("bind", node, thunk(placed(load(node.target.id), node)), node.value)


def bind(reader: Callable[[], Any], value: Any) -> Any:
    """Set the variable that a function reads. Unlike `:=`, this works from inside a lambda."""
    assert reader.__closure__ is not None
    reader.__closure__[0].cell_contents = value
    return value
