"""Small builders of syntax trees."""

import ast
from typing import TypeVar

HOOKS = "__fastad__"
# The start of every name that rewriting makes up. Each ends in "__", so that none is mangled.
PREFIX = "__fastad_"
MARKER = f"{PREFIX}thunk__"

Node = TypeVar("Node", bound=ast.AST)


def placed(node: Node, at: ast.AST) -> Node:
    """Put a new node on the first line of `at`, which is the line that errors should name."""
    ast.copy_location(node, at)
    if getattr(at, "end_lineno", None) != getattr(at, "lineno", None):
        vars(node).update(end_lineno=vars(at)["lineno"], end_col_offset=vars(at)["col_offset"])
    return node


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def call(function: ast.expr, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return placed(ast.Call(function, list(arguments), []), at)


def hook(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return call(placed(ast.Attribute(load(HOOKS), name, ast.Load()), at), at, *arguments)


def arguments(*names: str) -> ast.arguments:
    """The parameters of a function of our own making. A keyword that it never uses marks it."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], ast.arg(MARKER), [])


def thunk(body: ast.expr, *names: str) -> ast.expr:
    return placed(ast.Lambda(arguments(*names), body), body)


def is_thunk(node: ast.Lambda) -> bool:
    return node.args.kwarg is not None and node.args.kwarg.arg == MARKER
