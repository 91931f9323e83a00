"""Checks what Python's own tests and loops are given, wherever rewriting has left one as it is.

A list that a traced loop has filled would mislead them about its length.

    if items: ...            ->   if plain(items): ...
    {f(x) for x in items}    ->   {f(x) for x in plain_items(items)}
    islice(items, 3)         ->   callee(islice)(items, 3)
"""

from __future__ import annotations

import ast

from fastad.capture.flow.liveness import called
from fastad.capture.flow.nodes import HOOKS, hook


def _plain(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant | ast.Compare) else hook("plain", node, node)


def check_leftovers(tree: ast.AST) -> None:
    for node in list(ast.walk(tree)):
        match node:
            case ast.If() | ast.While() | ast.IfExp() | ast.Assert():
                node.test = _plain(node.test)
            case ast.BoolOp():
                node.values[:-1] = map(_plain, node.values[:-1])
            case ast.UnaryOp(ast.Not()):
                node.operand = _plain(node.operand)
            case ast.Compare():
                node.left, *node.comparators = map(_plain, [node.left, *node.comparators])
            case ast.Call(ast.Attribute(ast.Name(owner))) if owner == HOOKS:
                pass
            case ast.Call(function, [_, *_]):
                # `zip(*items)` can transpose the list as it is.
                for each in () if called(node) == "zip" else node.args:
                    if isinstance(each, ast.Starred):
                        each.value = hook("plain_items", each.value, each.value)
                node.func = hook("callee", function, function)
            case ast.YieldFrom():
                node.value = hook("plain_items", node.value, node.value)
            case ast.Match():
                node.subject = _plain(node.subject)
            case ast.For():
                node.iter = hook("plain_items", node.iter, node.iter)
            case ast.comprehension():
                node.iter = hook("plain_items", node.iter, node.iter)
                node.ifs = [_plain(condition) for condition in node.ifs]
