"""Rewrites the expressions that branch or loop. What may not be evaluated becomes a lambda.

a if c else b            ->   choose(c, lambda: a, lambda: b)
a and b                  ->   both(a, lambda: b)
a < x < b                ->   both(a < x, lambda: x < b)
[f(x) for x in xs]       ->   collect(lambda out: for_each(xs, lambda x: out.append(f(x))))
"""

from __future__ import annotations

import ast
import copy

from fastad.capture.flow.liveness import CONSUMERS, SCOPES, called, lasting_generators, own_nodes
from fastad.capture.flow.nodes import PREFIX, call, hook, is_thunk, load, placed, thunk

_OUT, _ITEM = f"{PREFIX}out__", f"{PREFIX}item__"
_TESTS = {ast.Is: "identical", ast.IsNot: "identical", ast.In: "contains", ast.NotIn: "contains"}


def comparison(node: ast.Compare) -> ast.expr:
    """Rewrite a single `is` or `in`, whose answer Python would not leave traced."""
    if (name := _TESTS.get(type(node.ops[0]))) is None:
        return node
    test = hook(name, node, node.left, node.comparators[0])
    return hook("negation", node, test) if isinstance(node.ops[0], ast.IsNot | ast.NotIn) else test


def _can_wait(*nodes: ast.AST) -> bool:
    return not any(isinstance(x, ast.NamedExpr) for node in nodes for x in ast.walk(node))


def _is_dotted_name(node: ast.expr) -> bool:
    return (
        _is_dotted_name(node.value) if isinstance(node, ast.Attribute) else type(node) is ast.Name
    )


class Expressions(ast.NodeTransformer):
    """Works on one scope, and leaves those within it alone."""

    def __init__(self, receiver: str | None) -> None:
        self.receiver = receiver

    def visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, SCOPES) else super().visit(node)

    def expression(self, node: ast.expr) -> ast.expr:
        new = self.visit(node)
        assert isinstance(new, ast.expr)
        return new

    def test(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression of which only the truth matters, so that its arms agree in type."""
        if isinstance(node, ast.BoolOp):
            node.values = [hook("truth", x, self.test(x)) for x in node.values]
            return self._short_circuit(node)
        return self.expression(node)

    def visit_If(self, node: ast.If | ast.While | ast.Assert | ast.IfExp) -> ast.AST:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self.test(test)
        return node

    visit_While = visit_Assert = visit_If

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return hook("negation", node, self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.visit_If(node)
        if not _can_wait(node.body, node.orelse):
            return node
        return hook("choose", node, node.test, thunk(node.body), thunk(node.orelse))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._short_circuit(node)

    def _short_circuit(self, node: ast.BoolOp) -> ast.expr:
        if not _can_wait(*node.values[1:]):
            return node
        result = node.values[-1]
        for value in reversed(node.values[:-1]):
            name = "both" if isinstance(node.op, ast.And) else "either"
            result = hook(name, node, value, thunk(result))
        return result

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        is_chain = len(node.ops) > 1 and _can_wait(*node.comparators)
        return self._chain(node, node.left, 0) if is_chain else node

    def _chain(self, node: ast.Compare, left: ast.expr, k: int) -> ast.expr:
        if k == len(node.ops) - 1:
            return comparison(placed(ast.Compare(left, [node.ops[k]], [node.comparators[k]]), node))
        # The middle operand is evaluated once, as an argument.
        first, middle = f"{PREFIX}left{k}__", f"{PREFIX}middle{k}__"
        test = comparison(placed(ast.Compare(load(first), [node.ops[k]], [load(middle)]), node))
        chain = hook("both", node, test, thunk(self._chain(node, load(middle), k + 1)))
        return call(thunk(chain, first, middle), node, left, node.comparators[k])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = called(node)
        if isinstance(node.func, ast.Name) and name == "super" and not node.args and self.receiver:
            node.args = [load("__class__"), load(self.receiver)]
        first = node.args[0] if node.args else None
        is_consumed = name in (*CONSUMERS, "any", "all") and _is_dotted_name(node.func)
        if not (is_consumed and isinstance(first, ast.GeneratorExp) and _can_loop(first)):
            return self.generic_visit(node)
        spare = copy.deepcopy(first)
        if name in CONSUMERS:
            loop = self.expression(
                ast.copy_location(ast.ListComp(spare.elt, spare.generators), first)
            )
        else:
            loop = self._search(spare, name == "any")
        self.generic_visit(node)
        # The name may be that of another function, which must get the generator itself.
        is_usual = hook("is_standard", first, copy.deepcopy(node.func), ast.Constant(name))
        node.args[0] = ast.copy_location(ast.IfExp(is_usual, loop, node.args[0]), first)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        if not _can_loop(node):
            return self.generic_visit(node)
        append = call(ast.Attribute(load(_OUT), "append", ast.Load()), node, node.elt)
        return hook("collect", node, thunk(self._clauses(node.generators, append), _OUT))

    def _search(self, node: ast.GeneratorExp, wanted: bool) -> ast.expr:
        """Stop at the first item that settles `any` or `all`, and give a tuple of the answer."""
        found = hook("stop_if", node, ast.Constant(wanted), node.elt)
        return hook("search", node, ast.Constant(wanted), self._clauses(node.generators, found))

    def _clauses(self, clauses: list[ast.comprehension], innermost: ast.expr) -> ast.expr:
        if not clauses:
            return self.expression(innermost)
        clause, body = clauses[0], self._clauses(clauses[1:], innermost)
        for condition in reversed(clause.ifs):
            body = hook("only_if", condition, self.test(condition), thunk(body))
        if isinstance(clause.target, ast.Name):
            step = thunk(body, clause.target.id)
        else:
            once = ast.comprehension(clause.target, ast.Tuple([load(_ITEM)], ast.Load()), [], 0)
            unpacked = placed(ast.ListComp(body, [once]), clause.target)
            step = thunk(placed(ast.Subscript(unpacked, ast.Constant(0), ast.Load()), body), _ITEM)
        items = self.expression(clause.iter)
        return hook("for_each", items, items, step)


def _can_loop(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """A lambda or a generator made in a comprehension sees its variable change, unlike ours."""
    is_async = any(clause.is_async for clause in node.generators)
    inside = own_nodes(ast.iter_child_nodes(node))
    has_lambda = any(isinstance(x, ast.Lambda) and not is_thunk(x) for x in inside)
    return _can_wait(node) and not (is_async or has_lambda or lasting_generators([node.elt]))
