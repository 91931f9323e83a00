"""How dependencies pass through each primitive. One without a rule mixes all with all."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastad.ir import Op, Primitive
from fastad.primitives import complex_parts, indexing, linalg, reduction, sequences, shape
from fastad.primitives import elementwise as ew
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.pointwise import Elementwise
from fastad.sparsity.elements import Elements, Store
from fastad.sparsity.graph import NOTHING, Nodes

# A rule's result need only broadcast to the right shape. With None, it declines.
Rule = Callable[..., Nodes | None]
_RULES: dict[Primitive, Rule] = {}


def _rule(*primitives: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(primitives, rule))
        return rule

    return register


def propagate(elements: Elements, op: Op, operands: list[Nodes]) -> list[Nodes]:
    default = _each if isinstance(op.primitive, Elementwise) else lambda *_: None
    nodes = _RULES.get(op.primitive, default)(elements, op, *operands)
    if nodes is None:
        merged = (elements.graph.merge(x, range(x.ndim)).reshape(()) for x in operands)
        nodes = functools.reduce(elements.graph.join, merged)
    shapes = (elements.knowledge.shape(y.shape) for y in op.results)
    return [nodes if nodes.shape == each else np.broadcast_to(nodes, each) for each in shapes]


@_rule(ew.CAST, complex_parts.PART, complex_parts.COMPLEX, STOP_GRADIENT)
def _each(elements: Elements, op: Op, *operands: Nodes) -> Nodes:
    return functools.reduce(elements.graph.join, operands)


@_rule(ew.multiply, ew.scale)
def _product(elements: Elements, op: Op, *operands: Nodes) -> Nodes:
    nodes: Nodes = _each(elements, op, *operands)
    for factor in op.operands:
        if (marks := elements.knowledge.nonzero(factor)) is not None:
            nodes = np.where(marks, nodes, NOTHING)
    return nodes


@_rule(ew.where)
def _where(elements: Elements, op: Op, condition: Nodes, a: Nodes, b: Nodes) -> Nodes:
    # If the choice makes no difference, the pattern need not depend on it.
    chosen = None if np.array_equal(a, b) else elements.knowledge.use_if_steady(op.operands[0])
    return elements.graph.join(a, b) if chosen is None else np.where(chosen, a, b)


@_rule(shape.BROADCAST)
def _broadcast(elements: Elements, op: Op, x: Nodes) -> Nodes:
    return op.primitive.evaluate(x, elements.knowledge.shape(op.result.shape), op.params["axes"])


@_rule(shape.PERMUTE)
def _permute(elements: Elements, op: Op, x: Nodes) -> Nodes:
    return x.transpose(op.params["order"])


@_rule(shape.RESHAPE)
def _reshape(elements: Elements, op: Op, x: Nodes) -> Nodes | None:
    before, after = ([n for n in y.shape if n != 1] for y in (op.operands[0], op.result))
    lengths = elements.knowledge.shape(op.result.shape)
    is_plain = before == after or elements.knowledge.is_exact((*before, *after))
    return x.reshape(lengths) if is_plain and x.size == math.prod(lengths) else None


@_rule(indexing.CONCATENATE)
def _concatenate(elements: Elements, op: Op, *parts: Nodes) -> Nodes:
    axis = op.params["axis"]
    joined = np.concatenate(parts, axis)
    is_exact = elements.knowledge.is_exact(tuple(x.shape[axis] for x in op.operands + op.results))
    return joined if is_exact else elements.graph.merge(joined, [axis])


@_rule(indexing.TAKE)
def _take(elements: Elements, op: Op, x: Nodes) -> Nodes:
    access = op.params["access"]
    if all(type(entry) is int for entry in access) and elements.knowledge.is_exact(
        op.operands[0].shape
    ):
        return x[access] if all(k < n for k, n in zip(access, x.shape, strict=True)) else NOTHING
    return elements.read(Store(x, op.operands[0].shape), access)


@_rule(indexing.PUT)
def _put(elements: Elements, op: Op, base: Nodes, new: Nodes) -> Nodes:
    store = Store(np.array(base, order="C"), op.result.shape, depth=elements.knowledge.doubts)
    elements.write(store, new, op.params["access"], bool(op.params["combine"]))
    return store.nodes


@_rule(reduction.REDUCE)
def _reduce(elements: Elements, op: Op, x: Nodes) -> Nodes:
    return elements.graph.merge(x, op.params["axes"]).squeeze(op.params["axes"])


@_rule(reduction.MATMUL)
def _matmul(elements: Elements, op: Op, a: Nodes, b: Nodes) -> Nodes:
    def flipped(x: Any) -> Any:
        return None if x is None else x.swapaxes(-1, -2)

    def marks(position: int, other: Nodes) -> Any:
        return elements.knowledge.nonzero(op.operands[position], True) if other.any() else None

    through_b = _left_product(elements, marks(0, b), b)
    through_a = flipped(_left_product(elements, flipped(marks(1, a)), flipped(a)))
    return elements.graph.join(through_a, through_b)


def _left_product(elements: Elements, marks: Any, x: Nodes) -> Nodes:
    if marks is None:
        return elements.graph.merge(x, [x.ndim - 2])
    *stack, rows, inner = np.nonzero(marks)
    nodes = np.zeros((*marks.shape[:-1], x.shape[-1]), np.int64)
    places = np.arange(nodes.size).reshape(nodes.shape)[*stack, rows]
    places, joined = elements.graph.collect(places, x[*stack, inner])
    nodes.flat[places] = joined
    return nodes


@_rule(sequences.SCAN, sequences.RECURRENCE)
def _scan(elements: Elements, op: Op, *operands: Nodes) -> Nodes:
    return elements.graph.running(_each(elements, op, *operands), op.params["axis"])


@_rule(linalg.SOLVE)
def _solve(elements: Elements, op: Op, matrix: Nodes, b: Nodes) -> Nodes | None:
    return None if matrix.any() else elements.graph.merge(b, [b.ndim - 2])


@_rule(complex_parts.FOURIER)
def _fourier(elements: Elements, op: Op, z: Nodes) -> Nodes:
    return elements.graph.merge(z, op.params["axes"])
