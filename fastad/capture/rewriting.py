"""Rewriting a function's source, for the syntax that no object can intercept.

    weights[k]              ->   __fastad__.indexable(weights)[k]
    "%.3f" % loss           ->   __fastad__.percent("%.3f", loss)
    a is b                  ->   __fastad__.identical(a, b)
    a in b                  ->   __fastad__.contains(a, b)
    x.__class__             ->   __fastad__.class_of(x)
    with a: ...             ->   with __fastad__.entering(a): ...
    try: ... except E: ...  ->   the same, with its body in `with __fastad__.catching(E)`

`flow` rewrites its branches and loops.

A function whose source is missing, or no longer matches its code, is traced as it stands.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import linecache
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType

from fastad.capture.flow.expressions import Expressions, comparison
from fastad.capture.flow.leftovers import check_leftovers
from fastad.capture.flow.nodes import HOOKS, MARKER, PREFIX, hook, load
from fastad.capture.flow.statements import can_move_code, lower_function
from fastad.capture.sources import text_of
from fastad.errors import edited_files
from fastad_kernels import locks

# Lets tests run the whole front end without source.
use_source = True

# The methods of a list that depend on where its items are.
_POSITIONAL = {"count", "index", "insert", "pop", "remove", "sort"}
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class _Patterns(ast.NodeTransformer):
    def visit_MatchSingleton(self, node: ast.MatchSingleton) -> ast.AST:
        """`case True` tests identity, which a tracer cannot answer as it can `isinstance`."""
        kind = ast.Attribute(load(HOOKS), "singletons", ast.Load())
        kind = ast.Attribute(kind, f"is_{node.value}", ast.Load())
        return ast.copy_location(ast.MatchClass(kind, [], [], []), node)


class _Rewriter(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        self.generic_visit(node)
        if can_move_code(node):
            lower_function(node)
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.generic_visit(node)
        if can_move_code(node):
            node.body = Expressions(receiver=None).expression(node.body)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = hook("indexable", node, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr in _POSITIONAL:
            node.value = hook("plain", node, node.value)
        elif node.attr == "reverse":
            node.value = hook("reversible", node, node.value)
        is_class = node.attr == "__class__" and isinstance(node.ctx, ast.Load)
        return hook("class_of", node, node.value) if is_class else node

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        # A pattern may hold an attribute, but no call.
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = _Patterns().visit(pattern)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        is_text = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
        if is_text and isinstance(node.op, ast.Mod):
            return hook("percent", node, node.left, node.right)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        return node if len(node.ops) > 1 else comparison(node)

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = hook("entering", item.context_expr, item.context_expr)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        # A dataclass may read the annotation as text.
        annotation, node.annotation = node.annotation, ast.Constant(None)
        self.generic_visit(node)
        node.annotation = annotation
        return node

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        self.generic_visit(node)
        # A handler that always raises cannot turn an error into a different number.
        caught = [
            handler.type or ast.Constant(None)
            for handler in node.handlers
            if not isinstance(handler.body[-1], ast.Raise)
            or any(isinstance(x, ast.Return | ast.Break | ast.Continue) for x in ast.walk(handler))
        ]
        contexts = [ast.withitem(hook("catching", node, *copy.deepcopy(caught)))]
        # It can still raise another error in its place, as `finally` can.
        if caught and (len(caught) < len(node.handlers) or node.finalbody):
            contexts.append(ast.withitem(hook("catching", node)))
        node.body = [ast.copy_location(ast.With(contexts, node.body), node)]
        return node


@functools.lru_cache(maxsize=64)
def _parse(source: str) -> list[ast.stmt]:
    try:
        with locks.SOURCE, warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError):
        return []


def nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested(constant)


def _compile(statements: list[ast.stmt], file: str, flags: int) -> list[CodeType]:
    module = ast.fix_missing_locations(ast.Module(statements, []))
    with locks.SOURCE, warnings.catch_warnings(action="ignore"):
        code = _renamed(compile(module, file, "exec", flags, dont_inherit=True), "", "")
    written = (x for x in nested(code) if not is_part(x) and x.co_name not in _COMPREHENSIONS)
    return sorted(written, key=lambda x: (x.co_firstlineno, x.co_name))


def is_part(code: CodeType) -> bool:
    """Whether rewriting made this code out of a part of a function."""
    return MARKER in code.co_varnames


def _renamed(code: CodeType, name: str, qualified: str) -> CodeType:
    """Give each part the name of its function, which is what tracebacks should show."""
    if not is_part(code):
        name, qualified = code.co_name, re.sub(rf"{PREFIX}\d+__\.<locals>\.", "", code.co_qualname)
    inner = (_renamed(x, name, qualified) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_consts=tuple(inner), co_name=name, co_qualname=qualified)


@functools.lru_cache(maxsize=256)
def _pairs(
    source: str, file: str, index: int, with_imports: bool, moved: int, flags: int
) -> list[tuple[CodeType, CodeType]]:
    """Return the functions in one top-level statement, compiled as written and as rewritten."""
    body = _parse(source)
    # Python compiles `np.f()` differently once it has seen `np` imported in the same unit.
    imports: list[ast.stmt] = [
        node
        for node in body
        if isinstance(node, ast.Import | ast.ImportFrom)
        and (with_imports or getattr(node, "module", None) == "__future__")
    ]
    written = ast.increment_lineno(copy.deepcopy(body[index]), -moved)
    statement = _Rewriter().visit(copy.deepcopy(written))
    check_leftovers(statement)
    try:
        plain = _compile([*imports, written], file, flags)
        changed = _compile([*imports, statement], file, flags)
    except (SyntaxError, ValueError):
        return []
    return list(zip(plain, changed, strict=True)) if len(plain) == len(changed) else []


def _is_source_of(plain: CodeType, code: CodeType) -> bool:
    # Equal code has equal instructions, constants, names and source positions.
    if plain == code:
        return True
    # Where pytest has rewritten an `assert`, only the outline is left to compare.
    names = (name for each in (code, *nested(code)) for name in each.co_names + each.co_varnames)
    outlines = {(x.co_qualname, x.co_firstlineno, x.co_argcount) for x in (plain, code)}
    return len(outlines) == 1 and code.co_name != "<lambda>" and any(x[:3] == "@py" for x in names)


def _source(file: str) -> str:
    text = text_of(file)
    if not text and file == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)] if len(sys.orig_argv) > len(sys.argv) else ""
    return text


def _places(source: str, code: CodeType) -> Iterator[tuple[int, int]]:
    """Yield each statement that may hold the code, with the lines by which it has since moved."""
    body = _parse(source)
    ends = [node.end_lineno or node.lineno for node in body]
    if (
        index := next((k for k, end in enumerate(ends) if end >= code.co_firstlineno), None)
    ) is not None:
        yield index, 0
    for index, statement in enumerate(body):
        for node in ast.walk(statement):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                yield (
                    index,
                    min([node.lineno, *(x.lineno for x in node.decorator_list)])
                    - code.co_firstlineno,
                )


def _find(source: str, code: CodeType) -> tuple[CodeType, int] | None:
    # In a notebook, the import from `__future__` may have been in an earlier cell.
    flags = code.co_flags & __future__.annotations.compiler_flag
    for index, moved in _places(source, code):
        for with_imports in (True, False):
            for plain, changed in _pairs(
                source, code.co_filename, index, with_imports, moved, flags
            ):
                if (
                    plain == code if moved else _is_source_of(plain, code)
                ) and changed.co_freevars == code.co_freevars:
                    return changed, moved
    return None


def rewritten(code: CodeType) -> CodeType:
    """Return the code to trace in place of `code`, which is itself if there is no source."""
    file = code.co_filename
    if not use_source:
        return code
    found = _find(source := _source(file), code)
    if found is None or found[1]:
        # The text that is cached may be older than a module that has been reloaded.
        linecache.checkcache(file)
        found = _find(source := _source(file), code)
    if found is not None and not found[1]:
        edited_files.discard(file)
    elif code.co_name.isidentifier() and 0 not in [moved for _, moved in _places(source, code)][1:]:
        edited_files.add(file)
    return code if found is None else found[0]


def is_rewritten(code: CodeType) -> bool:
    return HOOKS in code.co_names or is_part(code)
