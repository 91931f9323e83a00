"""Cuts a failing program down, for as long as it fails in the same way.

It edits the syntax tree, and so takes tens of compiles where a search over Hypothesis's draws would
take thousands. It also serves for programs that were not generated.
"""

import ast
import re
import warnings

from random_programs.checks import ORDERS, Case, Check, Disagreement
from random_programs.program import Point, without_unused_inputs

_COUNTED_WHILE = re.compile(r"while (\w) < \d+( and .*)?:\n +\1 \+= 1\n")


def failure_of(case, check):
    try:
        case.run(check)
    except Disagreement as error:
        return error
    return None


def _places(node):
    """Each list or field that holds a node, with a function that puts others in its place."""
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.AST):
            yield value, lambda new, field=field: setattr(node, field, *new)
        for k, item in reversed(list(enumerate(value if isinstance(value, list) else ()))):
            yield item, lambda new, value=value, k=k: value.__setitem__(slice(k, k + 1), new)


def _replacements(node, parent):
    if isinstance(node, ast.stmt) and not isinstance(node, ast.Return):
        yield []
        if isinstance(node, ast.If):
            yield from (node.body, node.orelse)
        elif isinstance(node, ast.For):
            yield [ast.parse(f"{ast.unparse(node.target)} = 0").body[0], *node.body]
        elif isinstance(node, ast.AugAssign):
            yield [ast.Assign([node.target], node.value, lineno=0)]
    elif isinstance(parent, ast.Return):
        yield from ([ast.Tuple([x], ast.Load())] for x in node.elts if len(node.elts) > 1)
    elif isinstance(node, ast.Constant) and node.value in ("F", "reversed", "strided"):
        yield [ast.Constant("C")]
    elif isinstance(node, ast.Constant) and node.value == "float32":
        yield [ast.Constant("float64")]
    elif isinstance(node, ast.expr) and not isinstance(node, ast.Tuple | ast.Slice | ast.Name):
        if isinstance(node, ast.Constant | ast.Attribute) or isinstance(parent, ast.arg):
            return
        parts = [x for x in ast.walk(node) if isinstance(x, ast.Name) and x.id != "np"][:2]
        parts += [getattr(x, "value", x) for x in ast.iter_child_nodes(node)]
        parts += list(ast.iter_child_nodes(node))
        yield from ([x] for x in [*parts, ast.Constant(0.5)] if isinstance(x, ast.expr))


def _edits(function):
    """Statements come first, and then expressions from the outermost in."""
    edits = [
        (not isinstance(node, ast.stmt) and not isinstance(parent, ast.Return), put, new)
        for parent in ast.walk(function)
        for node, put in _places(parent)
        for new in _replacements(node, parent)
    ]
    return [edit[1:] for edit in sorted(edits, key=lambda edit: edit[0])]


def _edited(source, number):
    module = ast.parse(source)
    if number >= len(edits := _edits(module.body[-1])):
        return None
    put, new = edits[number]
    put(new)
    return without_unused_inputs(module)


def shrink(source, check, most_runs=150):
    """Return a smaller source, and the cheapest check that it fails."""
    if (failure := failure_of(Case(source), check)) is None:
        # It does not fail every time, as with a race.
        return source, check
    kind, tried = failure.kind, {source}
    raises = isinstance(Case(source).plain(Point()), Exception)

    def fails(source, check):
        nonlocal most_runs
        if source.count("while ") != len(_COUNTED_WHILE.findall(source)):
            return False
        try:
            with warnings.catch_warnings(action="error"):
                case = Case(source)
                outcomes = [case.plain(point) for point in case.program.points]
        except Exception:
            # The edit has left something that is no program.
            return False
        if isinstance(outcomes[0], Exception) != raises:
            return False
        most_runs -= 1
        return getattr(failure_of(case, check), "kind", None) == kind

    simpler = ORDERS[: ORDERS.index(check.order if check.order in ORDERS else "hessian")]
    orders = *simpler, check.order
    cheaper = (Check(x, order) for x in ("interpreted", check.variant) for order in orders)
    check = next((each for each in cheaper if fails(source, each)), check)
    before = None
    while source != before:
        before, number = source, 0
        while most_runs > 0 and (candidate := _edited(source, number)):
            if candidate not in tried and len(candidate) <= len(source) and fails(candidate, check):
                source = candidate
            else:
                number += 1
            tried.add(candidate)
    return source, check
