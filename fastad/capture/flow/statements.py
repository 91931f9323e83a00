"""Rewrites a function's branches and loops as calls, and its jumps as return values.

for x in xs:                    def body(item):
    if x < 0:                       nonlocal x, total
        break             ->        x = item
    total += x                      def then(): return flow.BREAK
                                    def otherwise(): nonlocal total; total += x
                                    return flow.branch(x < 0, then, otherwise)
                                flow.for_each(xs, body)
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence

from fastad.capture.flow.expressions import Expressions
from fastad.capture.flow.liveness import SCOPES, Liveness, Names, assigned, own_nodes
from fastad.capture.flow.nodes import PREFIX, arguments, hook, load, placed
from fastad.capture.flow.variables import Variables

# Each level of nesting is a level of recursion when the function is compiled and run.
DEEPEST_NESTING = 16
_CONTROL = (ast.If, ast.For, ast.While, ast.Assert)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_LOOKS_AT_ITS_FRAME = {"locals", "vars", "eval", "exec", "dir"}


def _jumps(body: Iterable[ast.AST], kinds: tuple[type, ...] = _JUMPS) -> bool:
    """Whether control can leave these statements other than by their end or by an exception."""
    for node in body:
        if isinstance(node, kinds):
            return True
        if isinstance(node, ast.For | ast.While):
            if _jumps(node.body, (ast.Return,)) or _jumps(node.orelse, kinds):
                return True
        elif isinstance(node, (*SCOPES, ast.expr)):
            continue
        elif _jumps(ast.iter_child_nodes(node), kinds):
            return True
    return False


def can_move_code(function: ast.AST) -> bool:
    """Whether parts of a function do the same when they run as inner functions."""
    for node in own_nodes(ast.iter_child_nodes(function)):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.Await() | ast.TryStar():
                return False
            case ast.Call(ast.Name(name), args) if name in _LOOKS_AT_ITS_FRAME:
                if not args or name in ("eval", "exec"):
                    return False
            case ast.Try(body, _, otherwise, last) if _jumps(last) or (otherwise and _jumps(body)):
                return False
    return not isinstance(function, ast.AsyncFunctionDef)


class _Lowering:
    def __init__(self, function: ast.FunctionDef) -> None:
        nodes = list(own_nodes(function.body))
        self.globals = {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
        self.outer = {name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names}
        self.own = assigned(function.body) - self.globals - self.outer
        self.liveness = Liveness(function.body, frozenset(self.outer))
        self.numbers = itertools.count()

    def inner(
        self, body: list[ast.stmt], at: ast.AST, depth: int, first: Sequence[ast.stmt] = ()
    ) -> ast.FunctionDef:
        """Return a function that runs the statements, after `first`, and returns how they end."""
        names = assigned([*first, *body]) - {x for x in assigned(first) if x.startswith(PREFIX)}
        lines: list[ast.stmt] = []
        if names - self.globals:
            lines.append(ast.Nonlocal(sorted(names - self.globals)))
        if self.globals:
            lines.append(ast.Global(sorted(self.globals)))
        lines += [*first, *self.block(body, depth + 1), ast.Pass()]
        template = ast.parse(f"def {PREFIX}{next(self.numbers)}__(): pass").body[0]
        assert isinstance(template, ast.FunctionDef)
        template.body, template.args = lines, arguments()
        return placed(template, at)

    def dead(self, nodes: Iterable[ast.AST], needed: Names) -> ast.expr:
        names = sorted(assigned(nodes) & self.own - needed)
        return ast.Tuple([ast.Constant(name) for name in names], ast.Load())

    def block(self, body: list[ast.stmt], depth: int) -> list[ast.stmt]:
        """Each statement that may jump ends a stretch, and the later stretches depend on it."""
        first = next((k for k, statement in enumerate(body) if _jumps([statement])), len(body))
        lines = [line for statement in body[:first] for line in self.statement(statement, depth)]
        if first == len(body):
            return lines
        node, rest = body[first], body[first + 1 :]
        if not rest or isinstance(node, _JUMPS):
            return lines + self.statement(node, depth)
        if isinstance(node, ast.If) and depth < DEEPEST_NESTING:
            ends = [bool(arm) and isinstance(arm[-1], _JUMPS) for arm in (node.body, node.orelse)]
            if any(ends):
                needed = self.needed_after(body[first:])
                (node.orelse if ends[0] else node.body).extend(rest)
                self.liveness.needed[node] = needed
                return lines + self.statement(node, depth)
        stretches: list[list[ast.stmt]] = [[]]
        for statement in body[first:]:
            stretches[-1].append(statement)
            stretches += [[]] if _jumps([statement]) and statement is not body[-1] else []
        leaving = self.liveness.at_jumps(body[first:])
        dead = [self.dead(x, leaving | self.liveness.after[x[-1]]) for x in stretches]
        parts = [self.inner(stretch, stretch[0], depth) for stretch in stretches]
        pairs = zip(parts, dead, strict=True)
        steps = (ast.Tuple([load(part.name), names], ast.Load()) for part, names in pairs)
        sequence = hook("in_turn", node, *steps)
        return [*lines, *parts, placed(ast.Return(sequence), node)]

    def needed_after(self, statements: list[ast.stmt]) -> Names:
        return self.liveness.at_jumps(statements) | self.liveness.after[statements[-1]]

    def statement(self, node: ast.stmt, depth: int) -> list[ast.stmt]:
        def finish(parts: list[ast.FunctionDef], outcome: ast.expr) -> list[ast.stmt]:
            return [*parts, placed(ast.Return(outcome) if jumps else ast.Expr(outcome), node)]

        jumps = _jumps([node])
        match node:
            case ast.Return(value):
                return finish([], hook("returning", node, value or ast.Constant(None)))
            case ast.Break() | ast.Continue():
                return finish([], hook("jumping", node, ast.Constant(type(node).__name__)))
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(ast.Name(), _, None):
                return [placed(ast.Pass(), node)]
            case ast.AnnAssign(ast.Name() as target, _, value) if value:
                return [placed(ast.Assign([target], value), node)]
            case ast.Assert(test, message):
                error = hook("assertion_error", node, *filter(None, [message]))
                failure = placed(ast.Raise(error, None), node)
                check = placed(ast.If(test, [placed(ast.Pass(), node)], [failure]), node)
                self.liveness.needed[check] = self.liveness.after[node]
                debugging = ast.If(load("__debug__"), self.statement(check, depth), [])
                return [placed(debugging, node)]
            case ast.If(test, then, otherwise):
                dead = self.dead(then + otherwise, self.liveness.needed[node])
                arms = [self.inner(arm, node, depth) for arm in (then, otherwise)]
                return finish(arms, hook("branch", node, test, *(load(x.name) for x in arms), dead))
            case ast.For() | ast.While():
                return finish(*self.loop(node, depth))
        for holder in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
            for name in () if isinstance(node, SCOPES) else _BLOCKS:
                if getattr(holder, name, None):
                    setattr(holder, name, self.block(getattr(holder, name), depth))
        return [node]

    def loop(self, node: ast.For | ast.While, depth: int) -> tuple[list[ast.FunctionDef], ast.expr]:
        dead = self.dead([node], self.liveness.needed[node])
        after = self.dead([node], self.liveness.after[node])
        if isinstance(node, ast.For):
            item = f"{PREFIX}item__"
            binding = placed(ast.Assign([node.target], load(item)), node.target)
            parts = [self.inner(node.body, node, depth, [binding])]
            parts[0].args = arguments(item)
            outcome = hook("for_each", node, node.iter, load(parts[0].name), dead)
        else:
            # The test belongs to the body, so that the two can share their work.
            test = placed(ast.If(node.test, node.body, [placed(Finish(), node)]), node)
            self.liveness.needed[test] = self.liveness.needed[node]
            parts = [self.inner([test], node, depth)]
            outcome = hook("repeat", node, load(parts[0].name), dead)
        if node.orelse:
            parts.append(self.inner(node.orelse, node.orelse[0], depth))
        return parts, hook("after_loop", node, outcome, after, *(load(x.name) for x in parts[1:]))


class Finish(ast.Break):
    """Leaves a loop as its test does, so that its `else` runs."""


_BLOCKS = ("body", "orelse", "finalbody")


def lower_function(function: ast.FunctionDef) -> None:
    function.body.append(placed(ast.Return(None), function.body[-1]))
    # This comes first, since afterwards the lambdas that we make would look like the user's.
    lowering = _Lowering(function)
    receiver = next((x.arg for x in function.args.posonlyargs + function.args.args), None)
    parameters = {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
    has_control = any(isinstance(node, _CONTROL) for node in own_nodes(function.body))
    unsure = (lowering.own - parameters) & lowering.liveness.at_entry
    for statement in function.body:
        if has_control:
            Variables(lowering.own, unsure).visit(statement)
        Expressions(receiver).visit(statement)
    if not has_control:
        return
    # An annotation makes a name local without giving it a value.
    lines: list[ast.stmt] = [
        ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
        for name in sorted(lowering.own - parameters)
    ]
    docstring = function.body[:1] if ast.get_docstring(function) is not None else []
    body = lowering.inner(function.body, function.body[0], 0)
    lines += [body, ast.Return(hook("result_of", function.body[0], load(body.name)))]
    function.body = docstring + [placed(line, function.body[0]) for line in lines]
