"""Functions that NumPy cannot spell. Each works on plain arrays and under every transform."""

from fastad.api.operations import (
    add_n,
    cumlogsumexp,
    cumprod,
    cumsum,
    div_no_nan,
    mul_no_nan,
    rsqrt,
    squared_difference,
    truncate_div,
    xdivy,
)
from fastad.api.segments import (
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sqrt_n,
    segment_sum,
    sparse_segment_mean,
    sparse_segment_sqrt_n,
    sparse_segment_sum,
)

__all__ = [
    "add_n",
    "cumlogsumexp",
    "cumprod",
    "cumsum",
    "div_no_nan",
    "mul_no_nan",
    "rsqrt",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sqrt_n",
    "segment_sum",
    "sparse_segment_mean",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
    "squared_difference",
    "truncate_div",
    "xdivy",
]
