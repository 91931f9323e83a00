"""Linear quantisation to integers of 8 bits or more."""

from typing import Any

import numpy as np

from fastad.onnx.operators.convolution import convolve
from fastad.onnx.operators.shapes import along, on_axis
from fastad.onnx.table import Tensor, operator
from fastad.onnx.tensors import dtype_of


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Shape a scale or a zero point, which is one for all of `x`, for each slice or each block."""
    if block_size:
        return np.repeat(parameter, block_size, axis)[along(axis % x.ndim, slice(x.shape[axis]))]
    if parameter.size == 1:
        return parameter.reshape(())
    return on_axis(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def _centred(x: Tensor, zero: Tensor, axis: int, block_size: int = 0) -> Tensor:
    return x.astype(np.int32) - (0 if zero is None else _spread(zero, x, axis, block_size))


def _saturated(x: Tensor, zero: Tensor, dtype: np.dtype) -> Tensor:
    limits = np.iinfo(dtype)
    return np.clip(np.rint(x).astype(float) + zero, limits.min, limits.max).astype(dtype)


# `saturate` bears only on 8-bit floats, which are refused as types.
@operator("QuantizeLinear")
def quantise(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    exact = dtype_of(precision) if precision else scale.dtype
    ratio = x.astype(exact) / _spread(scale, x, axis, block_size).astype(exact)
    if zero is None:
        return _saturated(ratio, 0, dtype_of(output_dtype) if output_dtype else np.dtype(np.uint8))
    return _saturated(ratio, _spread(zero, x, axis, block_size), zero.dtype)


@operator("DequantizeLinear")
def dequantise(
    x: Tensor,
    scale: Tensor,
    zero: Tensor = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    y = _centred(x, zero, axis, block_size).astype(np.float32) * _spread(scale, x, axis, block_size)
    return y.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("MatMulInteger")
def integer_product(a: Tensor, b: Tensor, a_zero: Tensor = None, b_zero: Tensor = None) -> Tensor:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@operator("QLinearMatMul")
def quantised_product(*inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    scale = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / y_scale
    return _saturated(integer_product(a, b, a_zero, b_zero) * scale, y_zero, y_zero.dtype)


@operator("ConvInteger", options_of=convolve)
def integer_convolution(
    x: Tensor, w: Tensor, x_zero: Tensor = None, w_zero: Tensor = None, **options: Any
) -> Tensor:
    return convolve(_centred(x, x_zero, 1), _centred(w, w_zero, 0), **options)


@operator("QLinearConv", options_of=convolve)
def quantised_convolution(*inputs: Tensor, **options: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    y = convolve(_centred(x, x_zero, 1), _centred(w, w_zero, 0), *bias, **options)
    return _saturated(y * (x_scale * _spread(w_scale, y, 1) / y_scale), y_zero, y_zero.dtype)
