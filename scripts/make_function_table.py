"""Write docs/functions.md from the replacement table: `python scripts/make_function_table.py`."""

# ruff: noqa: E501  (a row of a Markdown table is one line)

import builtins
import cmath
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse.linalg
import scipy.spatial.distance
import scipy.spatial.transform
import scipy.special
import scipy.stats

import fastad.capture.entry  # registers the builtins that look at objects
import fastad.library  # fills the table
import fastad.ops
from fastad.capture.table import FUNCTIONS, METHODS, OBJECTS, ON_DEMAND, PROPERTIES, replacement_for
from fastad.library.pandas_objects.methods import FILTERING, MOVING, RANKED
from fastad.library.scipy_stats.further import FURTHER
from fastad.library.scipy_stats.univariate import FAMILIES

PAGE = Path(__file__).resolve().parent.parent / "docs" / "functions.md"
# Leaving out what later versions of NumPy lack makes the page the same under each.
REMOVED = {"row_stack"}
# Old names, which not every version of SciPy has.
ALIASES = {"pchip", "solve_lyapunov", "jn"}
# These are registered only to be refused.
REFUSED = {"as_strided", "may_share_memory", "shares_memory"}

TEMPLATE = """\
# Functions

<!-- Written by scripts/make_function_table.py. Edit that script, not this page. -->

Each function here is traced into the compiled program. It works in forward and reverse mode, at
any order and under `vmap`, on float64, float32, integers and bool. An option that is not supported
raises `fastad.UnsupportedError`.

A function that is not listed still works on data that is not being differentiated: the compiled
program calls back into Python for it.
To differentiate through one, give it a rule with `fastad.primitive`.

## NumPy

| Kind | Names |
|---|---|
{numpy}

Elementwise ufuncs take `out`, `where`, `dtype`, `casting` and `order`. Without `out`, the elements
that `where` leaves out are zero. Traced arrays have no addresses, so `shares_memory`,
`may_share_memory`, `as_strided` and the method `resize` are refused.

## Arrays

| Kind | Names |
|---|---|
{arrays}

All of Python's operators work, in place too, and so do reads and writes by basic, integer-array
and boolean-mask indices. `view` is traced for the array's own dtype, and between complex numbers and
pairs of reals. Any other is called back.

## Linear algebra

| Module | Names |
|---|---|
{linalg}

These and `np.linalg` take real matrices, or stacks of them, and factorise in float64. Up to 6 by 6,
solves, inverses, determinants and Cholesky factors are straight-line code that fuses. Larger ones,
and every `qr`, `eigh` and `svd`, call LAPACK from the compiled program.

A SciPy sparse matrix multiplies a dense vector or matrix from either side. Its elements are read on
each call, and a new number of them costs a new trace. For elements that are differentiated, see
[below](#traced-on-demand).

Some options are called back, and so have no derivative: `qr` with `pivoting`, `lwork` or raw
reflectors, `eigh` with `subset_by_value`, `svd` for the vectors with `hermitian`, and `lstsq` with
`"gelsy"`. So is any metric but `braycurtis`, `canberra`, `chebyshev`, `cityblock`, `correlation`,
`cosine`, `euclidean`, `mahalanobis`, `minkowski`, `seuclidean` and `sqeuclidean`.

| Case | Result |
|---|---|
| A function that reads one triangle | The derivative in the other triangle is zero. |
| A matrix that is singular only to rounding | Whether a solve raises `LinAlgError` depends on that rounding, as it does between builds of NumPy. |
| `det` of a singular matrix | First and second derivatives are right. |
| Eigenvalues or singular values that repeat, to rounding | The values have first derivatives. Their vectors' derivatives are NaN, and a second derivative may be. |
| The extra columns of a full Q, U or V | One has a derivative. With several, it is NaN. |
| `pinv`, `lstsq` | The derivative is that at constant rank. |
| `scipy.linalg.lstsq` of a tall matrix below full rank | For a vector or a stack the residues are NaN, where SciPy's are empty. |
| `eigh` of a matrix that is not finite, and `svd` of one with an infinity | Every result is NaN. |
| `overwrite_a`, `overwrite_b` | The argument is left as it was. |

## Complex numbers and Fourier transforms

| Module | Names |
|---|---|
{complex}

complex64 and complex128 pass through arithmetic, the elementary functions, `real`, `imag`, `conj`,
`angle`, `abs`, `sign` and rounding; through indexing, shaping and joining; through sums, means,
variances and products of every kind, running ones too; and through `convolve`, `correlate`, `cov`,
`gradient`, `interp`, `linspace`, `polyval` and `roots`. So they do through norms, `solve`, `inv`,
`det`, `slogdet`, `matrix_power`, `cholesky`, `svdvals`, `expm`, and NumPy's `eigvalsh` and `pinv`,
which work on a real matrix of twice the size. Any other function of a complex array is called back,
and so has no derivative.

| Case | Result |
|---|---|
| `det` or `slogdet` of a singular complex matrix | A derivative raises `LinAlgError`. |
| `eigvalsh` and `svdvals` of a complex matrix | The real matrix has each value twice, so a second derivative may be NaN. |

Kernels hold the two parts as real numbers, so complex arithmetic fuses and vectorises. A Fourier
transform calls back into `scipy.fft`, and a new length costs a new trace.

## Half types

float16, and bfloat16 from `ml_dtypes`, are stored as such. Each operation is computed in float32 and
rounded once, as NumPy does it. A reduction, a `cumsum`, an `add.at` or a matrix product is rounded
only at its end. One fused loop can mix them with every other type. Results have NumPy's dtypes: a
matrix product of bfloat16 is float32, and `np.linalg` refuses to factorise float16.

## Stable forms

These formulas are replaced before they are differentiated, so their values can be more accurate
than Python's. Reordered factors, signs and longer products are seen through, as in
`a * exp(x) * b / (exp(x) + 1)`. `fastad.explain` lists each replacement with its line.

| Written | Computed as |
|---|---|
| `exp(x) / (1 + exp(x))`, `1 / (1 + exp(-x))` | `expit(x)` |
| `1 - expit(x)`, `expit(x) * exp(-x)` | `expit(-x)` |
| `log(1 + exp(x))`, `log(expit(x))` | `softplus(x)`, `-softplus(-x)` |
| `log(1 + x)`, `log(1 - x)` | `log1p` |
| `exp(x) - 1`, `1 - exp(x)` | `expm1` |
| `log(1 - exp(x))` | `log1p(-exp(x))` or `log(-expm1(x))`, whichever is accurate at `x` |
| `log(sum(exp(x)))` | `logsumexp(x)` |
| `exp(x) / sum(exp(x))`, and its `log` | `softmax(x)`, `log_softmax(x)` |
| `log(ndtr(x))`, `1 - erf(x)` | `log_ndtr(x)`, `erfc(x)` |

## `scipy.special`

| Kind | Names |
|---|---|
{special}

`softplus` works too, where SciPy has it. `polygamma` and `zeta` have no derivative in their first
argument, and `zeta` without `q` is called back. [Accuracy](accuracy.md) has the measured errors.

## `scipy.stats`

| Methods | Distributions |
|---|---|
{stats}
| pdf, logpdf | `dirichlet` `multivariate_normal` |

Frozen forms work too, whether they are made inside the function or outside it. Each method is
differentiable in its shapes, `loc`, `scale` and point, except in counts and a count's `loc`.
Outside the support the derivative is zero, and within it an invalid parameter makes it NaN. More
distributions and quantiles are [traced on demand](#traced-on-demand). The others are called back, as is `multivariate_normal` with a `Covariance` object. A
singular covariance cannot be differentiated.

## Solvers

| Module | Names |
|---|---|
{solvers}

SciPy does the solving, on a compiled copy of your function, so values, warnings and errors are
SciPy's. Parameters may come through `args`, a closure, a method or a partial. The function may hold
loops, branches and other solvers, but may not change its argument or anything outside itself.
Under `vmap` the problems are solved in turn.

| Solver | Derivative | Extra work for a gradient |
|---|---|---|
| Root finders | In the parameters, by the implicit function theorem | One Jacobian and one linear solve |
| `quad` | In the parameters and the limits | One integral for each element of a parameter |
| `solve_ivp`, `odeint` | In the parameters, `y0`, the start and the output times, by sensitivity equations | One more solve, with a copy of the state for each element of a parameter or of `y0` |

The derivatives of integrals are found to the tolerances that you pass, so `solve_ivp`'s default
gives about three digits. A stiff method factorises the whole enlarged system, which is slow for
thousands of sensitivities.

| Case | Result |
|---|---|
| The solver fails, or stops at a jump or a minimum that is not a root | The derivative is NaN. |
| The integrand or rate jumps at a place that depends on what is differentiated, or on the state | The derivative is NaN; split the interval there. A kink has a first derivative. The search costs one more solve, and misses a jump made by a `while` condition or by `%`. |
| `solve_ivp` without `t_eval` | `y` is differentiated at fixed `t`. The first and last times move with `t_span`. |
| `solve_ivp` stops before the end of `t_eval` | `t` and `y` end in NaN, where SciPy's are shorter. |
| Error estimates, step sizes, `fjac` and the like | Their derivative is NaN. |
| `newton` on an array whose elements affect each other | The derivative is NaN. |
| `root` with `"lm"`; `quad` with `points` and `full_output` | The results lack `cov_x`, `fjac`, `ipvt` and `qtf`; and `pts`, `level` and `ndin`. |
| A parameter of an integral that is complex, or whose length varies | A derivative in it is refused. |
| `quad` with a `weight` | A derivative in the limits or in `wvar` is refused. |
| `solve_ivp` with `events` or `dense_output` | Each event's time is a root, which costs several more solves, and a new number of steps costs a new trace. `sol` can only be called, at distinct times within the interval, and each call is a solve. |
| `callback`, complex results, `wopts`, a `weight` with `full_output`, or more equations than unknowns | The call runs as plain Python, and a derivative is refused. |

## Traced on demand

These are traced only where a derivative may pass through them, and there only in double precision.
On data they are called back, with all of their options. With an option that is not traced, the
error says that the function has no derivative rule "with these arguments". Data in single
precision beside a differentiated number is widened.

| Module | Functions and classes |
|---|---|
{on_demand}

| Also | What is traced |
|---|---|
| `np.polynomial` | In each basis, the functions that end in `val`, `val2d`, `vander`, `fit`, `der` and `int`; and the class, with its call and `deriv` |
| Interpolators | Calls, `derivative`, `antiderivative` and `integrate`. One that was built from data can be called at differentiated points, and so can `PPoly`, `RectBivariateSpline` and a smoothing spline. |
| `Rotation` | `*`, indexing, `inv`, `apply`, `magnitude`, `as_matrix`, `as_quat`, `as_rotvec`, `as_euler` |
| Sparse matrices | `diags`, `diags_array`, `eye`, `identity`, arithmetic, indexing, changes of format, and writes into a `lil` or `dok` matrix that the function made |
| Linear systems | `step`, `impulse`, `output`, `freqresp` and `bode`, in continuous time, at times or frequencies that you give |
| k-d trees | `query`, `query_pairs`, `query_ball_point`, `count_neighbors` |
| `statistics` | `fmean` `mean` `median` `pstdev` `pvariance` `stdev` `variance` |
| Distributions | {further}, and `multinomial`. `betabinom`, `multinomial`, `skewnorm` and `vonmises` have only their densities. |
| Quantiles | `ppf` and `isf` of every continuous distribution whose `cdf` is traced |

| Case | Limit |
|---|---|
| `solve_banded`, `solveh_banded` | Time is linear in the length, and quadratic in the number of bands. A stack of matrices needs `vmap`. |
| Square sparse matrices of at most 32 diagonals, from `diags` or from data | Sums, products, `kron`, writes of single elements, and zeroing of rows or columns keep the diagonals. If they lie close together, `spsolve` and `splu` solve by bands, at any size. |
| Other sparse matrices, `solve_toeplitz`, `eigh_tridiagonal` | They work through a dense matrix, of at most 4096 by 4096. |
| Sparse products; `ndimage.convolve` and `correlate` | Zero times an infinity or a NaN is zero, whichever side the zero is on. |
| `fftconvolve`, `uniform_filter` | A NaN may reach only the windows that hold it, where SciPy's spreads further. |
| A singular matrix in `spsolve`, `lu_factor`, or `cond` with a norm other than 2 | It raises `LinAlgError`, where the library warns or gives an infinity. |
| Changing an object that was built under a derivative, as by `A.data[0] = 1` or `A.resize` | Refused, unless it is listed above |
| Sylvester, Lyapunov and Riccati equations | At most 64 by 64 |
| `eig`, `eigvals`, `lu_factor`, Riccati equations, and quantiles with no formula | Derivatives are exact up to the seventh order. |
| `eig`, `eigvals` | The matrix must have a basis of eigenvectors, and no value may repeat for `eig` or for a second derivative. |
| `sqrtm`, `logm`, `fractional_matrix_power` | The matrix must be real, with no eigenvalue at zero or on the negative axis. |
| Bessel and hypergeometric functions, and orthogonal polynomials | SciPy computes the value on each run. Only the last argument has a derivative. |
| `make_interp_spline`, FITPACK's splines | The positions of the samples have no derivative. |
| Grids, and `quantile` | The method must be `"linear"`. |
| `histogram` | Only its weights have a derivative. |
| `dblquad` | Its error estimate is that of the outer integral. |

## pandas

A Series or a DataFrame may have any index, and columns of any dtype. pandas decides the labels on
each run, so it takes about twice its usual time; arithmetic on Series with equal labels is compiled.

| Kind | With a derivative |
|---|---|
| Building | `Series`, `DataFrame`, `concat`, `merge`, `melt`, `pivot`, `pivot_table`, `assign`, and `map` with a dict or a Series |
| Indexing | `[]`, `loc`, `iloc`, `at`, `iat` and attributes, to read or to write. Before pandas 3, only whole columns can be written, unless the table is a copy that holds only data. |
| Arithmetic | Operators and ufuncs, with alignment; `add`, `mul` and their kin; `abs` `clip` `diff` `dot` `eval` `pct_change`; `interpolate`, if it is linear in the rows or in a sorted index |
| Summaries | `autocorr` `corr` `cov` `cumprod` `cumsum` `kurt` `max` `mean` `median` `min` `prod` `quantile` `sem` `skew` `std` `sum` `var` |
| Moving values | {moving} |
| `groupby`, `resample` | Iteration, `agg`, `transform`, `apply`, `first`, `last`, `shift`, `diff`, and the summaries but for `autocorr`, `corr`, `cov`, `kurt` and `skew` |
| `rolling`, `expanding` | `apply` `max` `mean` `median` `min` `quantile` `std` `sum` `var` |
| `ewm` | `mean` and `sum`, also in the rate of decay |
| Your functions | `pipe`; `apply` and `map`, which trace the function once for each element, row or group; `items`, `iterrows`, `itertuples` |

| Case | Result |
|---|---|
| Any other method | It works on data, and a derivative through it is refused. |
| A nullable or object column of numbers, or an Index, meets a differentiated value | It is converted to float64. If it holds `pd.NA`, that is refused. |
| A differentiated value becomes a label or a key, or is in a table with repeated column labels | A derivative is refused. |
| A column is written to the caller's DataFrame | The caller gets the column. |
| An array from `.values` is read after a write to its Series or table | Refused. Before pandas 3, so is a column or a slice, and a table after a write to either. |
| A differentiated whole number is put among integers, by `where` or `fill_value` | The result is float64, as it is for any other number. |
| A write to the caller's Series; `query` or `eval` with `@name` | Refused |

## `fastad.ops`

These work by position, so they ignore a Series' labels.

| Module | Names |
|---|---|
{ops}

## Python

| Module | Names |
|---|---|
{python}

The other builtins, such as `abs`, `pow`, `round`, `divmod`, `zip`, `enumerate` and `reversed`, work
through the operators and iteration.

## Differences from plain Python

| Function | When traced |
|---|---|
| `math.*`, and `/`, `//`, `%` and `**` on Python floats | Give inf or NaN where Python raises. A `try` that could catch that error is refused. |
| Arithmetic on a Python `int` that changes between calls | Raises `OverflowError` past 64 bits. A loop that grows a factorial is unrolled. |
| `min`, `max` of scalars | Choose without branching, so the result has the operands' common type: `max(x, 0)` is a float if `x` is. |
| `round(x, n)` of a Python float | Calls back into Python, to round as Python does. `np.round` is compiled. |
| `np.argsort`, `np.sort`, `np.median` | Call NumPy to find the order, which ends a fusion. |
| `np.roots`, and `det` and `slogdet` of a complex matrix | Call NumPy for the value. |
| `np.bincount` | The result's length is a size, so a new largest value costs a new trace unless `minlength` covers it. Under `vmap`, a `minlength` that is given must cover every value. |
| `np.errstate` | Has no effect, even with `"raise"`. It is refused if the error could be caught or would go to a handler. |
| `np.vectorize`, `np.apply_along_axis` | Trace the function once for all rows. One that branches on a row's value or keeps state is traced for each row, which is slow for long arrays. A write to a row is refused. |
| `np.piecewise` | Gives each function its selected elements, as NumPy does. `np.where` and `np.select` fuse better. |
"""


def replaced_names(module: object) -> list[str]:
    """Return the module's public names, aliases included, that traced code replaces."""
    members = vars(module)
    return [
        name
        for name in getattr(module, "__all__", members)
        if name in members
        and name not in REMOVED | REFUSED
        and not name.startswith("_")
        and (replacement_for(members[name]) is not None or id(members[name]) in OBJECTS)
        and not is_on_demand(members[name])
    ]


def is_on_demand(member: object) -> bool:
    return callable(member) and replacement_for(member) is not None and member in ON_DEMAND


def on_demand_groups() -> dict[str, Iterable[str]]:
    modules = {"np": np, "np.emath": np.emath, "np.linalg": np.linalg}
    packages = (
        "fft integrate interpolate linalg ndimage optimize signal sparse spatial special stats"
    )
    for name in packages.split():
        modules[f"scipy.{name}"] = getattr(scipy, name)
    modules["scipy.spatial.distance"] = scipy.spatial.distance
    modules["scipy.sparse.linalg"] = scipy.sparse.linalg
    modules["scipy.spatial.transform.Rotation"] = scipy.spatial.transform.Rotation
    return {
        f"`{title}`": [
            name
            for name in vars(module)
            if name not in ALIASES
            and not name.startswith("_")
            and is_on_demand(getattr(module, name))
        ]
        for title, module in modules.items()
    }


def listing(listed: Iterable[str]) -> str:
    return " ".join(f"`{name}`" for name in sorted(listed))


def rows(groups: dict[str, Iterable[str]]) -> str:
    listed = {
        title: " ".join(f"`{name}`" for name in sorted(set(names), key=lambda n: (n.lower(), n)))
        for title, names in groups.items()
    }
    return "\n".join(f"| {title} | {names} |" for title, names in listed.items() if names)


def numpy_groups() -> dict[str, Iterable[str]]:
    ufuncs, functions, types = [], [], []
    for name in replaced_names(np):
        member = getattr(np, name)
        if isinstance(member, type) and issubclass(member, np.generic):
            # The C names, such as `long`, mean other types on other platforms.
            types.append(np.dtype(member).name)
        else:
            is_elementwise = isinstance(member, np.ufunc) and member.signature is None
            (ufuncs if is_elementwise else functions).append(name)
    methods = [f.__name__ for f in FUNCTIONS if isinstance(getattr(f, "__self__", None), np.ufunc)]
    return {
        "Elementwise ufuncs": ufuncs,
        "Their methods": methods,
        "Other functions": functions,
        "Scalar types": types,
        "`np.linalg`": replaced_names(np.linalg),
        "`np.lib.stride_tricks`": [
            name
            for name, member in vars(np.lib.stride_tricks).items()
            if replacement_for(member) is not None and name not in REFUSED
        ],
    }


def special_groups() -> dict[str, Iterable[str]]:
    names = [name for name in replaced_names(scipy.special) if name != "softplus"]
    ufuncs = [name for name in names if isinstance(getattr(scipy.special, name), np.ufunc)]
    return {"Elementwise ufuncs": ufuncs, "Other functions": set(names) - set(ufuncs)}


def distribution_groups() -> dict[str, Iterable[str]]:
    groups: dict[str, list[str]] = {}
    for name, family in FAMILIES.items():
        groups.setdefault(", ".join(family.methods), []).append(name)
    return dict(groups)


def page() -> str:
    def on_arrays(names: Iterable[str]) -> list[str]:
        return [name for name in names if not name.startswith("_") and hasattr(np.ndarray, name)]

    attributes = ["dtype", "ndim", "shape", "size", *PROPERTIES]
    return TEMPLATE.format(
        numpy=rows(numpy_groups()),
        arrays=rows(
            {"Methods": on_arrays(METHODS.keys() - {"resize"}), "Attributes": on_arrays(attributes)}
        ),
        linalg=rows(
            {
                "`scipy.linalg`": replaced_names(scipy.linalg),
                "`scipy.spatial.distance`": replaced_names(scipy.spatial.distance),
            }
        ),
        complex=rows(
            {
                "`np.fft`": replaced_names(np.fft),
                "`scipy.fft`": replaced_names(scipy.fft),
                "`cmath`": replaced_names(cmath),
            }
        ),
        special=rows(special_groups()),
        stats=rows(distribution_groups()),
        solvers=rows(
            {
                "`scipy.optimize`": replaced_names(scipy.optimize),
                "`scipy.integrate`": replaced_names(scipy.integrate),
            }
        ),
        on_demand=rows(on_demand_groups()),
        further=listing(FURTHER),
        moving=listing(MOVING | RANKED | FILTERING),
        ops=rows({"`fastad.ops`": fastad.ops.__all__}),
        python=rows({"`math`": replaced_names(math), "Builtins": replaced_names(builtins)}),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
