"""NumPy's functions, other than the elementwise ufuncs and linear algebra."""

import numpy as np

from registry.cases import cases


def with_gaps(x):
    return np.where(np.eye(3, 4) > 0, np.nan, x)


def filled(array, value):
    array[...] = value
    return array


def quietly(errstate, x):
    with errstate(all="ignore"):
        return np.sin(x)


CREATION = {
    "array asarray asanyarray": lambda f, u, s: (f(u), f([s, 2 * s, 1.0]), f([u, u], float)),
    "ascontiguousarray asfortranarray copy": lambda f, x: f(x.T),
    "astype": lambda f, x: (f(x, complex), f(3 * x, np.int32)),
    "zeros ones": lambda f, u: f((2, 4)) + u,
    "zeros_like ones_like": lambda f, x: (f(x) + x, f(x, dtype=int)),
    "empty": lambda f, u: filled(f((2, 4)), u),
    "empty_like": lambda f, x, u: filled(f(x), u),
    "full": lambda f, s: f((2, 3), s),
    "full_like": lambda f, x, s: f(x, s),
    "eye tri": lambda f, x: f(3, 4, k=1) * x,
    "identity": lambda f, a: f(3) * a,
    "fromiter": lambda f, u: f((e * e for e in u), float),
    "fromfunction": lambda f, s: f(lambda row, column: s * row + column, (2, 3)),
    "arange": lambda f, s: f(1, 9, 2) * s,
    "linspace logspace geomspace": lambda f, s, t: f(s, t, 5),
    "meshgrid": lambda f, u, v: f(u, v[:3]),
    "indices": lambda f, x: f(x.shape) * x,
    "mgrid ogrid": lambda f, x: [grid * x for grid in f[0:3, 0:1:4j]],
    "r_": lambda f, u, s: f[u, s, 1.0, 0:2],
    "c_": lambda f, u, v: f[u, v],
    "s_ index_exp": lambda f, x: x[f[1:, ::2]],
    "bool int8 int16 int32 int64 longlong": lambda f, x: f(9 * x),
    "uint8 uint16 uint32 uint64 ulonglong": lambda f, p: f(9 * p),
    "float16 float32 float64 complex64 complex128": lambda f, x, s: (f(x), f(s)),
}
SHAPES = {
    "reshape": lambda f, x: f(x, (2, -1)),
    "resize": lambda f, x: f(x, (3, 5)),
    "ravel transpose matrix_transpose flipud fliplr rot90": lambda f, x: f(x),
    "atleast_1d atleast_2d atleast_3d": lambda f, s, u: f(s, u),
    "expand_dims flip": lambda f, x: f(x, axis=1),
    "squeeze": lambda f, x: f(x[:1]),
    "swapaxes moveaxis rollaxis": lambda f, cube: f(cube, 2, 0),
    "broadcast_to": lambda f, u: f(u, (2, 4)),
    "broadcast_arrays": lambda f, x, u: f(x, u),
    "broadcast_shapes": lambda f, x, u: f(x.shape, u.shape),
    "shape ndim size isscalar iscomplexobj isrealobj": lambda f, x, c: (f(x), f(c)),
    "concatenate stack": lambda f, x, y: f([x, y], axis=1),
    "hstack vstack row_stack dstack column_stack": lambda f, x, y: f([x, y]),
    "append": lambda f, x, u: f(x, u),
    "block": lambda f, x, y: f([[x, y], [y, x]]),
    "split array_split hsplit vsplit dsplit": lambda f, cube: f(cube, [1]),
    "unstack": lambda f, x: f(x, axis=1),
    "tile": lambda f, x: f(x, (2, 1, 2)),
    "repeat roll delete": lambda f, x: f(x, 2, axis=1),
    "insert": lambda f, x, u: f(x, 1, u, axis=0),
    "pad": lambda f, x, s: (f(x, 1, constant_values=s), f(x, (2, 1), mode="reflect")),
    "tril triu diagonal trace": lambda f, x: f(x, 1),
    "diag diagflat": lambda f, x, u: (f(x, 1), f(u, -1)),
    "lib.stride_tricks.sliding_window_view": lambda f, x: f(x, 2, axis=1),
}
INDEXING = {
    "take": lambda f, x, i: f(x, i, axis=1),
    "take_along_axis": lambda f, x, i: f(x, i[None], axis=0),
    "choose": lambda f, x, i: f(i, x),
    "compress": lambda f, x: f([True, False, True], x, axis=0),
    "extract": lambda f, x, m: np.sum(f(m, x) ** 2),
    "nonzero": lambda f, x, m: np.sum(x[f(m)] ** 2),
    "flatnonzero argwhere": lambda f, m: np.sum(f(m) ** 2),
    "ix_": lambda f, x, i, j: x[f(i, j)],
    "diag_indices tril_indices triu_indices": lambda f, a: a[f(3)],
    "diag_indices_from tril_indices_from triu_indices_from": lambda f, a: a[f(a)],
    "unravel_index": lambda f, n: f(n, (2, 3)),
    "ravel_multi_index": lambda f, i, j: f((i, j), (3, 4)),
    "ndindex": lambda f, x: [x[index] for index in f(2, 2)],
    "ndenumerate": lambda f, u: [index[0] * e for index, e in f(u)],
    "fill_diagonal": lambda f, x, s: f(x, s),
    "put": lambda f, x, u: f(x, [7, 0, 3, 5], u),
    "put_along_axis": lambda f, x, i, u: f(x, i[None], u, axis=0),
    "putmask place": lambda f, x, m, u: f(x, m, u),
    "copyto": lambda f, x, m, u: f(x, u, where=m),
}
ELEMENTWISE = {
    "where": lambda f, m, x, u: f(m, x, u),
    "select": lambda f, m, x, y: f([m, x > 0], [x, y], 2.0),
    "clip": lambda f, x, s: f(x, -s, s),
    "nan_to_num": lambda f, x: f(with_gaps(x), nan=2.0),
    "round around": lambda f, x: f(x, 1),
    "fix sinc": lambda f, x: f(2 * x),
    "isposinf isneginf": lambda f, x, m: f(np.where(m, x * np.inf, x)),
    "isclose allclose": lambda f, x, y: f(x, y, atol=1.0),
    "array_equal": lambda f, x, y: (f(x, x), f(x, y)),
    "real imag angle": lambda f, z, x: (f(z), f(x)),
    "errstate": lambda f, x: quietly(f, x),
    "vectorize": lambda f, x, u: f(lambda e, g: e * np.sin(g))(x, u),
    "apply_along_axis": lambda f, x: f(lambda row: row * row[0], 1, x),
    "piecewise": lambda f, x: f(x, [x < 0], [np.sin, np.square]),
}
REDUCTIONS = {
    "sum prod mean max amax min amin ptp median": lambda f, x: f(x, axis=1, keepdims=True),
    "var std": lambda f, x: f(x, axis=0, ddof=1),
    "nansum nanprod nanmean nanmax nanmin nanvar nanstd": lambda f, x: f(with_gaps(x), axis=1),
    "nanargmax nanargmin nancumsum nancumprod": lambda f, x: f(with_gaps(x), axis=1),
    "argmax argmin argsort sort diff": lambda f, x: f(x, axis=0),
    "cumsum cumprod cumulative_sum cumulative_prod": lambda f, x: f(x, axis=1),
    "any all count_nonzero": lambda f, m: f(m, axis=0),
    "average": lambda f, x, q: f(x, axis=1, weights=q),
    "ediff1d gradient cov corrcoef": lambda f, x: f(x),
    "trapezoid": lambda f, x, q: f(x, np.cumsum(q)),
    "searchsorted": lambda f, q, p: f(np.cumsum(q), 3 * p),
    "interp": lambda f, p, q, u: f(3 * p, np.cumsum(q), u),
    "bincount": lambda f, i, u: f(i, u, minlength=3),
}
PRODUCTS = {
    "dot matmul": lambda f, x, y: f(x, y.T),
    "inner vdot vecdot kron": lambda f, x, y: f(x, y),
    "matvec": lambda f, x, u: f(x, u),
    "vecmat": lambda f, u, x: f(u, x.T),
    "outer convolve correlate polyval": lambda f, u, v: f(u, v[:3]),
    "polynomial.polynomial.polyval": lambda f, x, u: f(x, u),
    "roots": lambda f, q: f(q),
    "tensordot": lambda f, cube, x: f(cube, x),
    "cross": lambda f, a, b: f(a, b),
    "einsum": lambda f, x, y, u: f("ij,kj,j->ik", x, y, u),
}
FOURIER = {
    "fft ifft irfft": lambda f, z: f(z, 5, norm="ortho"),
    "fft2 ifft2 irfft2 fftn ifftn irfftn fftshift ifftshift": lambda f, z: f(z),
    "rfft rfft2 rfftn": lambda f, x: f(x),
}

cases("np", CREATION | SHAPES | INDEXING | ELEMENTWISE | REDUCTIONS | PRODUCTS)
cases("np.fft", FOURIER)
cases("scipy.fft", FOURIER)
