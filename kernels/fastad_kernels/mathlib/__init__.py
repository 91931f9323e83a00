"""Elementary functions of float32 and float64 Vectors, at any width.

A call to libm would keep a loop scalar, so these are built from arithmetic and bit operations.
A lane's result depends neither on the width nor on the other lanes. docs/accuracy.md has the
measured errors.
"""

from fastad_kernels.mathlib.exponential import exp, exp2, expm1
from fastad_kernels.mathlib.hyperbolic import (
    arccosh,
    arcsinh,
    arctanh,
    cosh,
    sech_squared,
    sinh,
    tanh,
)
from fastad_kernels.mathlib.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from fastad_kernels.mathlib.logarithm import log, log1p, log2, log10, logaddexp
from fastad_kernels.mathlib.powers import cbrt, hypot, power
from fastad_kernels.mathlib.trigonometric import cos, sin, tan

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "power",
    "sech_squared",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
