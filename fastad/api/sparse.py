"""Sparse Jacobians and Hessians: a linear map, applied to one vector for each colour."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

from fastad import autodiff
from fastad.api.arguments import Argnums, as_argnums, trace_for_derivative
from fastad.api.compiled import Compiled
from fastad.api.derivatives import grad
from fastad.api.jacobians import only_mode
from fastad.autodiff.directions import Directions
from fastad.autodiff.forward import Forward
from fastad.capture.trace import current, same_bits
from fastad.capture.tracer import Tracer
from fastad.errors import PathChanged, unsupported
from fastad.ir import INDEX, Block, Value, bind, build, building, constant
from fastad.primitives import elementwise as ew
from fastad.primitives import extents
from fastad.primitives.custom import STOP_GRADIENT
from fastad.primitives.effects import check
from fastad.primitives.indexing import concatenate, take
from fastad.primitives.rules import Batched
from fastad.primitives.shape import broadcast, full, reshape, zeros_like
from fastad.sparsity.analysis import find_pattern
from fastad.sparsity.colouring import colour, count_of
from fastad.sparsity.knowledge import Knowledge

Function = Callable[..., Any]
_CHANGED = "the data that a sparse derivative's pattern follows from"


def _csr(data: Any, indices: Any, starts: Any, width: int) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array((data, indices, starts), (len(starts) - 1, width), copy=False)
    matrix.has_canonical_format = True
    return matrix


class _Matrix:
    """What stands for the result until the compiled function returns."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def _fastad_export(self) -> tuple:
        return _csr, *self._parts

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(
            "compiled code can return a sparse derivative, but cannot compute with it",
            "Use it outside the compiled function, or multiply by it with fastad.jvp or hvp.",
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith(("_", "fastad_")):
            raise AttributeError(name)
        self._refuse()

    __matmul__ = __rmatmul__ = __mul__ = __rmul__ = __add__ = __radd__ = _refuse
    __sub__ = __rsub__ = __neg__ = __truediv__ = __getitem__ = __array__ = _refuse


class _Pattern:
    """The pattern of a block's first outputs. `data` are the values that it was found from."""

    def __init__(self, block: Block, count: int) -> None:
        trace, forward, half = current(), Forward(), len(block.inputs)

        def tangents(*inputs: Value) -> list[Value]:
            results = Block(block.inputs, block.ops, block.outputs[:count])
            pairs = zip(*forward.run(results, inputs[:half], inputs[half:]), strict=True)
            return [tangent or zeros_like(y) for y, tangent in pairs]

        joint = build([x.type for x in block.inputs] * 2, tangents)
        # Only what the function itself computed has examples, and can be checked on later calls.
        originals = {forward[y]: y for op in block.ops[::-1] for y in op.results}
        knowledge = Knowledge(
            joint, originals, lambda x: trace.examples[originals.get(x, x)], trace.is_constant
        )
        self.matrix = find_pattern(joint, knowledge)
        if not all(knowledge.is_exact(x.shape) for x in joint.outputs):
            raise unsupported(
                "the number of results depends on the point, so they have no one pattern",
                "Keep them all, and choose between them with np.where.",
            )
        self.shapes = [knowledge.shape(y.shape) for y in joint.outputs]
        self.input_shapes = [knowledge.shape(x.shape) for x in block.inputs]
        self._examples = [(x, False) for x in knowledge.relied_on.values()]
        self._examples += [(x, True) for x in knowledge.zeros.values()]
        self.data = [originals.get(x, x) for x in [*knowledge.relied_on, *knowledge.zeros]]

    def guard(self, data: Sequence[Value]) -> None:
        """Have the call traced again unless the data is as it was."""
        # Sizes are scalars, and must be settled before the arrays that have them are compared.
        for x, (example, is_zeros) in sorted(
            zip(data, self._examples, strict=True), key=lambda pair: pair[0].ndim
        ):
            for extent, length in zip(x.shape, example.shape, strict=True):
                if not isinstance(extent, int):
                    check(ew.equal(extent, length), PathChanged, _CHANGED)
            x, was = reshape(x, example.shape), constant(example)
            holds = ew.equal(ew.where(was, x, 0), 0) if is_zeros else same_bits(x, was)
            check(holds, PathChanged, _CHANGED)


def _products(linear: Block, shapes: list[tuple[int, ...]], colours: np.ndarray) -> list[Value]:
    """Apply a linear map to each colour's vector, all in one batch."""
    count, seeds, start = count_of(colours), [], 0
    for x, shape in zip(linear.inputs, shapes, strict=True):
        part = colours[start : (start := start + math.prod(shape))].reshape(shape)
        own = reshape(constant(part, np.int8 if count < 128 else np.int32), x.shape)
        spread = broadcast(own, (count, *x.shape), range(1, x.ndim + 1))
        numbers = broadcast(constant(np.arange(count), own.dtype), spread.shape, [0])
        seeds.append(Batched(ew.cast(ew.equal(spread, numbers), x.dtype)))
    return autodiff.batch(linear, count, seeds, batcher=Directions)


def _end_to_end(parts: list[Value], shapes: list[tuple[int, ...]], dtype: np.dtype) -> Value:
    pairs = zip(parts, shapes, strict=True)
    rows = [reshape(ew.cast(y, dtype), (y.shape[0], math.prod(shape))) for y, shape in pairs]
    joined = concatenate(rows, 1)
    return reshape(joined, (extents.product(joined.shape),))


def _sparse_jacobian(argnums: Argnums, f: Function, /, *args: Any, **kwargs: Any) -> _Matrix:
    trace = current()
    if len(trace.scopes) > 1:
        if trace.sites and all(scope.site for scope in trace.scopes[1:]):
            trace.give_up(trace.sites, "it finds a sparse derivative")
        raise unsupported(
            "a sparse derivative cannot be differentiated or mapped",
            "Apply sparse_jacobian or sparse_hessian last, around any other transform.",
        )
    traced, _, primals = trace_for_derivative(f, args, kwargs, argnums, "either")
    inputs, block, count = [x.value for x in primals], traced.block, len(traced.results)
    if any(x.dtype.kind == "c" for x in inputs):
        raise TypeError(
            "a sparse derivative needs real arguments; split them into real and imaginary parts"
        )
    if trace.gpu_inputs:
        raise unsupported(
            "a sparse derivative is a SciPy array, which cannot stay on a GPU",
            'Pass NumPy arrays, and name the GPU with fastad.jit(f, device="cuda").',
        )
    pattern, extras = _Pattern(block, count), len(block.outputs)
    with building(block):
        block.outputs += [bind(STOP_GRADIENT, x) for x in pattern.data]
    outputs, linear = autodiff.linearize(block, inputs, [True] * len(inputs))
    pattern.guard(outputs[extras:])
    traced.finish(outputs[:extras])
    del linear.outputs[count:]

    results = outputs[:count]
    dtype = np.result_type(np.float32, *(x.dtype for x in inputs + results if x.is_float))
    matrix = pattern.matrix
    colouring = colour(matrix, only_mode(linear) or ("forward" if dtype.kind == "c" else "either"))
    products = [full((0,), 0, dtype)] if not matrix.nnz else []
    if count_of(colouring.columns):
        parts = _products(linear, pattern.input_shapes, colouring.columns)
        products.append(_end_to_end(parts, pattern.shapes, dtype))
    if count_of(colouring.rows):
        transposed = build([y.type for y in results], lambda *c: autodiff.transpose(linear, c))
        parts = _products(transposed, pattern.shapes, colouring.rows)
        products.append(_end_to_end(parts, pattern.input_shapes, dtype))
    # Most of a call's time goes on reading and writing memory, so indices are narrow.
    is_small = colouring.sources.max(initial=0) < 2**31
    sources = ew.cast(constant(colouring.sources, np.int32 if is_small else INDEX), INDEX)
    parts = [
        take(concatenate(products, 0), (sources,)),
        *map(constant, (matrix.indices, matrix.indptr)),
    ]
    return _Matrix(*map(Tracer, parts), matrix.shape[1])


def sparse_jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """Return a function that gives the Jacobian of `f` as a `scipy.sparse.csr_array`.

    It has a row for each element of the result and a column for each of the argument, in C order,
    with the arrays of a container laid end to end. The pattern is found from the traced program.
    """
    return Compiled(f, _sparse_jacobian, as_argnums(argnums))


def sparse_hessian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """Return a function that gives the Hessian of a scalar `f` as a `scipy.sparse.csr_array`."""
    return sparse_jacobian(grad(f, argnums), argnums)
