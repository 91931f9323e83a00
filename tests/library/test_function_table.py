"""The core functions are all registered, and the manual's table says so."""

import builtins
import functools
import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import fastad.library  # noqa: F401  (fills the table)
from fastad.capture.table import METHODS, OBJECTS, replacement_for

NUMPY = """
add subtract multiply divide floor_divide mod fmod divmod power float_power negative positive
reciprocal square sqrt cbrt abs sign copysign maximum minimum fmax fmin clip where select heaviside
nan_to_num

exp exp2 expm1 log log2 log10 log1p logaddexp sin cos tan arcsin arccos arctan arctan2 sinh cosh
tanh arcsinh arccosh arctanh hypot sinc deg2rad rad2deg

floor ceil round rint trunc less less_equal greater greater_equal equal not_equal logical_and
logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
isnan isinf isfinite isclose allclose any all argmax argmin count_nonzero nonzero

sum prod mean average var std max min ptp trace nansum nanmean nanvar nanstd nanmax nanmin
add.reduce add.outer add.at multiply.reduce multiply.outer multiply.at maximum.reduce maximum.at

matmul dot vdot vecdot inner outer tensordot einsum kron cross polyval

array asarray copy astype zeros ones empty full zeros_like ones_like empty_like full_like eye
identity arange linspace meshgrid indices r_ c_

reshape ravel transpose swapaxes moveaxis squeeze expand_dims atleast_1d atleast_2d broadcast_to
broadcast_arrays concatenate stack hstack vstack column_stack block split append tile repeat roll
flip pad diff diag diagonal fill_diagonal tril triu tril_indices triu_indices diag_indices ix_

take take_along_axis errstate vectorize apply_along_axis piecewise
"""
MATH = """
fmod pow sqrt cbrt fabs copysign exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan
atan2 sinh cosh tanh asinh acosh atanh hypot radians degrees floor ceil trunc isnan isinf isfinite
isclose fsum prod
"""
BUILTINS = "min max sum float int bool len isinstance print"
# `abs`, `pow` and `round` reach a traced value through its operators.
ARRAY_METHODS = "flatten astype copy clip round __abs__ __pow__ __round__ __getitem__ __setitem__"


@pytest.mark.parametrize(
    ("module", "names"),
    [(np, NUMPY), (math, MATH), (builtins, BUILTINS)],
    ids=["numpy", "math", "builtins"],
)
def test_core_functions_are_registered(module, names):
    def is_registered(name):
        original = functools.reduce(getattr, name.split("."), module)
        return replacement_for(original) is not None or id(original) in OBJECTS

    assert [name for name in names.split() if not is_registered(name)] == []


def test_core_methods_are_registered():
    assert set(ARRAY_METHODS.split()) <= METHODS.keys()


def test_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "make_function_table.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["page"](), "run `python scripts/make_function_table.py`"
