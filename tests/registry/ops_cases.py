"""`fastad.ops`. On plain arrays these are the reference; tests/api holds that to NumPy."""

from registry.cases import cases

SEGMENTS = [2, 0, 2, 1]
OPS = {
    "segment_sum segment_mean segment_sqrt_n segment_prod": lambda f, x, i: f(x.T, i, 3),
    "segment_max segment_min": lambda f, x: f(x.T, SEGMENTS, 3),
    "sparse_segment_sum sparse_segment_mean sparse_segment_sqrt_n": lambda f, x, i, j: f(
        x, i, j, 3
    ),
    "cumsum cumprod": lambda f, x: f(x, axis=1, exclusive=True, reverse=True),
    "cumlogsumexp": lambda f, x: f(x, axis=1, reverse=True),
    "xdivy div_no_nan mul_no_nan squared_difference truncate_div": lambda f, x, q: f(x, q),
    "rsqrt": lambda f, p: f(p),
    "add_n": lambda f, x, y: f([x, y, x]),
}

cases("fastad.ops", OPS)
