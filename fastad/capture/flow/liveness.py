"""Which of a function's variables may still be read at each branch and loop."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

Names = frozenset[str]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)
# These use up a generator at once, so a list serves them as well.
CONSUMERS = {"sum", "min", "max", "list", "tuple", "fsum", "prod", "sorted"}


def called(node: ast.Call) -> str | None:
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes that belong to one scope. Of a scope within, only its own node is yielded."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def lasting_generators(body: Iterable[ast.AST]) -> list[ast.GeneratorExp]:
    """The generator expressions of one scope that are not used up where they are made."""
    nodes, consumers = list(own_nodes(body)), {*CONSUMERS, "any", "all"}
    used_up = {
        x.args[0] for x in nodes if isinstance(x, ast.Call) and x.args and called(x) in consumers
    }
    return [x for x in nodes if isinstance(x, ast.GeneratorExp) and x not in used_up]


def assigned(nodes: Iterable[ast.AST]) -> Names:
    names: set[str | None] = set()
    for node in own_nodes(nodes):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.MatchMapping():
                names.add(node.rest)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
                names.add(node.name)
            case ast.MatchAs() | ast.MatchStar():
                names.add(node.name)
    return frozenset(name for name in names if name)


def _read(*nodes: ast.AST | None) -> Names:
    """The names that are read, less those that an inner scope binds for itself."""
    names: set[str] = set()
    for node in filter(None, nodes):
        inner = _read(*ast.iter_child_nodes(node))
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                inner |= {name}
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                bound = assigned(clause.target for clause in node.generators)
                inner = inner - bound | _read(*(clause.iter for clause in node.generators))
            case ast.FunctionDef() | ast.Lambda():
                parameters = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
                inner = inner - parameters | _read(node.args)
        names |= inner
    return frozenset(names)


@dataclass(frozen=True)
class _Exits:
    """What is live after a `break`, after a `continue`, and everywhere."""

    always: Names
    after_break: Names = frozenset()
    after_continue: Names = frozenset()


class Liveness:
    """`needed[node]` is what may be read once an `if` is over, or on a loop's next iteration.

    `after[node]` is what may be read after any statement, wherever it jumps to.
    """

    def __init__(self, body: list[ast.stmt], shared: Names) -> None:
        self.needed: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self._exits: dict[ast.stmt, _Exits] = {}
        # A closure or a generator can read a variable at any time.
        scopes = (x for x in own_nodes(body) if isinstance(x, SCOPES))
        self.always = shared | _read(*scopes, *lasting_generators(body))
        # What is live on entry may be read before it is set.
        self.at_entry = self._block(body, self.always, _Exits(self.always))

    def at_jumps(self, statements: list[ast.stmt]) -> Names:
        """What is live where the jumps in some statements of one block lead."""
        exits, kinds = self._exits[statements[0]], set(map(type, own_nodes(statements)))
        broken = exits.after_break if ast.Break in kinds else frozenset()
        continued = exits.after_continue if ast.Continue in kinds else frozenset()
        return broken | continued | exits.always

    def _block(self, body: list[ast.stmt], live: Names, exits: _Exits) -> Names:
        for statement in reversed(body):
            self._exits[statement] = exits
            self.after[statement] = live | self.at_jumps([statement])
            live = self._statement(statement, live, exits) | exits.always
        return live

    def _statement(self, node: ast.stmt, live: Names, exits: _Exits) -> Names:
        match node:
            case ast.If(test, then, otherwise):
                self.needed[node] = self.after[node]
                return (
                    _read(test)
                    | self._block(then, live, exits)
                    | self._block(otherwise, live, exits)
                )
            case ast.For() | ast.While():
                return self._loop(node, live, exits)
            case ast.Break():
                return exits.after_break
            case ast.Continue():
                return exits.after_continue
            case ast.Return() | ast.Raise():
                return _read(node)
            case ast.Assign(targets):
                return live - assigned(targets) | _read(node)
            case ast.With(items, body):
                # The context may swallow an exception, and so skip the assignments inside.
                inside = replace(exits, always=exits.always | live)
                return _read(*items) | live | self._block(body, live, inside)
            case ast.Try() | ast.Match():
                # Control can leave any point of these for any later part.
                inside = replace(exits, always=self.after[node] | _read(node))
                holders = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
                blocks = [
                    getattr(x, k, []) for x in holders for k in ("body", "orelse", "finalbody")
                ]
                return inside.always.union(*(self._block(x, inside.always, inside) for x in blocks))
        return live | _read(node)

    def _loop(self, node: ast.For | ast.While, live: Names, exits: _Exits) -> Names:
        is_for = isinstance(node, ast.For)
        first = node.target if isinstance(node, ast.For) else node.test
        head = self._block(node.orelse, live, exits) | live | _read(first)
        while True:
            inside = self._block(node.body, head, _Exits(exits.always, live, head))
            inside -= assigned([first]) if is_for else frozenset()
            if inside <= head:
                break
            head |= inside
        self.needed[node] = head | self.after[node]
        return head | _read(getattr(node, "iter", None))
