"""Linear algebra and distances, from NumPy and SciPy."""

import numpy as np

from registry.cases import cases


def squared(parts):
    """The sign of a singular vector or an eigenvector is arbitrary."""
    return [part * part for part in parts]


SHARED = {
    "inv det": lambda f, a: f(a),
    "solve": lambda f, a, x: f(a, x),
    "cholesky eigvalsh": lambda f, a: f(a @ a.T),
    "eigh": lambda f, a: squared(f(a + a.T)),
    "svd": lambda f, x: squared(f(x, full_matrices=False)),
    "qr svdvals pinv": lambda f, x: f(x),
    # The length of the residuals depends on the rank, which `vmap` cannot allow.
    "lstsq": lambda f, x, u: f(x.T, u)[::3],
    "norm": lambda f, x: (f(x), f(x, 1, axis=0), f(x, 2)),
}
NUMPY = {
    "slogdet trace diagonal matrix_transpose matrix_norm vector_norm": lambda f, a: f(a),
    "matrix_power": lambda f, a: (f(a, 3), f(a, -1)),
    "multi_dot": lambda f, a, x, u: f([a, x, u]),
    "matmul vecdot tensordot cross": lambda f, a, b: f(a, b),
    "outer": lambda f, u, v: f(u, v),
}
SCIPY = {
    "expm": lambda f, a: f(a / 3),
    "solve_triangular": lambda f, a, x: f(a, x, lower=True),
    "cho_factor": lambda f, a: np.triu(f(a @ a.T)[0]),
    "cho_solve": lambda f, a, x: f((a, True), x),
}
DISTANCES = {
    "cdist": lambda f, x, y: f(x, y),
    "pdist": lambda f, x: f(x, "cosine"),
    "squareform": lambda f, u: f(u[:3]),
}

cases("np.linalg", SHARED | NUMPY)
cases("scipy.linalg", SHARED | SCIPY)
cases("scipy.spatial.distance", DISTANCES)
