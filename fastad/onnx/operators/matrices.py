"""Matrix products and determinants."""

import numpy as np

from fastad.onnx.operators.elementwise import widened
from fastad.onnx.table import Tensor, operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return np.matmul(a, b)


@operator("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    product = widened(a.mT if transA and a.ndim > 1 else a) @ widened(b.T if transB else b)
    # A factor of one is left out, so that integers stay exact.
    product = product if alpha == 1 else alpha * product
    if c is None or beta == 0:
        return product
    return product + np.broadcast_to(c if beta == 1 else beta * widened(c), product.shape)


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return np.einsum(equation.replace(" ", ""), *map(widened, inputs))


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    return np.linalg.det(widened(x))
