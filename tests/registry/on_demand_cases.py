"""The functions that are traced only under a derivative. tests/library has their options."""

import numpy as np
import scipy.linalg
import scipy.signal

from registry.cases import cases

KNOTS, POINTS = np.array([0.0, 0.4, 1.0, 1.3]), np.array([0.1, 0.7, 1.2])
SECTIONS = scipy.signal.butter(3, 0.3, output="sos")

for _module, _prefix, _kind in [
    ("polynomial", "poly", "Polynomial"),
    ("chebyshev", "cheb", "Chebyshev"),
    ("legendre", "leg", "Legendre"),
    ("laguerre", "lag", "Laguerre"),
    ("hermite", "herm", "Hermite"),
    ("hermite_e", "herme", "HermiteE"),
]:
    _calls = {
        f"{_prefix}val" * (_prefix != "poly"): lambda f, u, x: f(u, x),
        f"{_prefix}val2d": lambda f, q, r, x: f(q, r, x),
        f"{_prefix}vander": lambda f, x: f(x, 3),
        f"{_prefix}fit": lambda f, u, q, r: f(KNOTS + q / 9, u, 2, w=r),
        f"{_prefix}der {_prefix}int": lambda f, u: f(u, 2),
        _kind: lambda f, u, q, s: f(u, [s, 2]).deriv()(q),
    }
    cases(f"np.polynomial.{_module}", _calls)

NUMPY = {
    "vander": lambda f, u: f(u, 3),
    "polyfit": lambda f, u, q: f(KNOTS + q / 9, u, 2),
    "polyder polyint poly": lambda f, u: f(u),
    "polyadd polysub polymul": lambda f, u, v: f(u, v[:2]),
    "poly1d": lambda f, u, x: f(u).deriv()(x),
    "quantile nanquantile percentile nanpercentile": lambda f, x: f(x, [0.3, 0.9], axis=1),
    "nanmedian": lambda f, x: f(x * np.array([1, np.nan, 1, 1]), axis=1),
    "partition": lambda f, x: f(x, 2),
    "unwrap": lambda f, x: f(4 * x),
    "real_if_close": lambda f, x: f(x + 0j),
    "linalg.eig linalg.eigvals": lambda f, a: f(
        a / 9 + np.array([[1, 2, 0], [-2, 1, 1], [0, 1, 4]])
    ),
    "linalg.cond": lambda f, a: (f(a), f(a, 1)),
}
cases("np", NUMPY)
cases(
    "np.emath",
    {
        "sqrt log log2 log10": lambda f, q: f(q * np.array([1, -1, 1, 1])),
        "arccos arcsin arctanh": lambda f, q: f(q),
        "power logn": lambda f, q, r: f(-q, r),
    },
)


def spread(a):
    return a @ a.T + np.eye(3)


LINALG = {
    "block_diag": lambda f, x, u, s: f(x, u, s),
    "toeplitz hankel": lambda f, u, v: (f(u), f(u, v[:3])),
    "circulant": lambda f, u: f(u),
    "solve_banded": lambda f, x, u: f((1, 1), x + np.array([[0], [5], [0]]), u),
    "solveh_banded": lambda f, p, u: f(p + np.array([[0], [0], [5]]), u),
    "solve_toeplitz": lambda f, q, u: f(q + np.array([3, 0, 0, 0]), u),
    "lu_factor": lambda f, a: f(a[::-1]),
    "lu_solve": lambda f, a, b: [f((a, np.array([2, 2, 2])), b, trans) for trans in (0, 1)],
    "eig eigvals": NUMPY["linalg.eig linalg.eigvals"],
    "eigh_tridiagonal eigvalsh_tridiagonal": lambda f, u, q: f(u, q[1:]),
    "sqrtm logm": lambda f, a, b: f(spread(a) + b / 5),
    "fractional_matrix_power": lambda f, a, s: f(spread(a), -s),
    "solve_sylvester": lambda f, a, b, x: f(a, b[:2, :2], x[:, :2]),
    "solve_continuous_lyapunov": lambda f, a, b: f(a, b),
    "solve_discrete_lyapunov": lambda f, a, b: f(a / 9, b),
    "solve_continuous_are solve_discrete_are": lambda f, a, b, s: f(
        a / 9 - 0.5 * np.eye(3), b[:, :1], spread(b / 3), s
    ),
}
cases("scipy.linalg", LINALG)

SPECIAL = {
    "jv yv iv kv ive kve hankel1 hankel2 hyp0f1": lambda f, p: f(1.5, 2 * p),
    "kn yn expn spherical_jn spherical_yn spherical_in spherical_kn": lambda f, q: f(
        [0, 1, 2, 3], q + 1
    ),
    "hyp1f1 hyperu": lambda f, p: f(0.5, 1.5, p),
    "hyp2f1": lambda f, p: f(0.5, 1.5, 2.5, p),
    "ellipk ellipe lambertw wrightomega erfi erfcinv exprel sici airy": lambda f, p: f(p),
    "rgamma loggamma log1p expm1 exp2 cbrt cosm1 factorial": lambda f, p: f(p),
    "ellipkinc ellipeinc beta poch boxcox boxcox1p inv_boxcox inv_boxcox1p": lambda f, p, q: f(
        p, q
    ),
    "huber pseudo_huber kl_div": lambda f, p, q: f(p, q),
    "binom comb": lambda f, p, q: f(p + 3, q),
    "wofz": lambda f, z: f(z / 2),
    "voigt_profile": lambda f, x, p, q: f(x, p, q),
    "eval_legendre eval_chebyt eval_chebyu": lambda f, p: f([0, 1, 2, 5], p),
    "eval_hermite eval_hermitenorm eval_laguerre": lambda f, p: f([0, 1, 2, 5], p),
    "eval_gegenbauer eval_genlaguerre": lambda f, p: f([0, 1, 2, 5], 0.7, p),
}
cases("scipy.special", SPECIAL)

INTEGRALS = {
    "trapezoid cumulative_trapezoid simpson": lambda f, x, q: f(x, x=np.cumsum(q)),
    "fixed_quad": lambda f, s, t: f(lambda e: np.sin(s * e), 0, t)[0],
    "dblquad": lambda f, s, t: f(lambda v, e: s * v * e**2, 0, t, 0, lambda e: e * s)[0],
}
cases("scipy.integrate", INTEGRALS)

SIGNAL = {
    "lfilter": lambda f, x, q, u: f(u[:2], [2, q[0], q[1]], x, zi=x[:, :2]),
    "lfilter_zi": lambda f, q, u: f(u[:2], [2, q[0], q[1]]),
    "filtfilt": lambda f, x, q, u: f(u[:2], [2, q[0], q[1]], x.ravel()),
    "sosfilt sosfiltfilt": lambda f, cube: f(SECTIONS, cube.ravel()),
    "savgol_filter": lambda f, x: f(x.ravel(), 5, 2, 1, 0.5),
    "detrend hilbert": lambda f, x: f(x),
    "resample": lambda f, x: f(x, 5),
    "decimate": lambda f, x: f(x.ravel(), 2, 2),
    "freqz freqs": lambda f, u, q, r: f(u, [2, q[0]], r),
    "convolve correlate fftconvolve oaconvolve convolve2d correlate2d": lambda f, x, y: [
        f(x, y[:2, :3], mode) for mode in ("full", "same", "valid")
    ],
    "welch": lambda f, cube, s: f(cube.ravel(), s, nperseg=8),
    "periodogram": lambda f, x: f(x, axis=0),
}
cases("scipy.signal", SIGNAL)

IMAGES = {
    "convolve correlate": lambda f, x, y: f(x, y[:2, :3]),
    "convolve1d correlate1d": lambda f, x, u: f(x, u, mode="wrap"),
    "gaussian_filter gaussian_filter1d": lambda f, x, s: f(x, 0.8 + s / 20),
    "uniform_filter uniform_filter1d": lambda f, x: f(x, 2),
    "laplace sobel": lambda f, x: f(x),
    "map_coordinates": lambda f, x, q, r: f(x, [2 * q, 3 * r]),
    "shift": lambda f, x, q: f(x, q[:2], order=1, mode="nearest"),
}
cases("scipy.ndimage", IMAGES)
cases("scipy.fft", {"dct idct dst idst dctn idctn dstn idstn": lambda f, x: f(x, norm="ortho")})

SPLINES = {
    "CubicSpline PchipInterpolator Akima1DInterpolator interp1d": lambda f, u, q, s: f(
        KNOTS + q / 30, u
    )(POINTS + s / 30),
    "CubicHermiteSpline": lambda f, u, v: f(KNOTS, u, v)(POINTS),
    "pchip_interpolate": lambda f, u, q: f(KNOTS, u, q),
    "make_interp_spline InterpolatedUnivariateSpline": lambda f, u, q: f(KNOTS, u)(q),
    "UnivariateSpline": lambda f, u, q: f(KNOTS, u, s=0)(q),
    "splrep": lambda f, u: f(KNOTS, u)[1],
    "BSpline": lambda f, u, q: f([0, 0, 0, 0.5, 1, 1, 1], u, 2)(q),
    "splev": lambda f, u, q: f(q, (np.repeat([0.0, 1.0], 4), np.append(u, 0 * u), 3)),
    "RegularGridInterpolator": lambda f, x, q, r: f((KNOTS[:3], KNOTS), x)((q, r)),
    "interpn": lambda f, x, q: f((KNOTS[:3], KNOTS), x, q.reshape(2, 2)),
}
cases("scipy.interpolate", SPLINES)

ROTATIONS = {
    "from_quat": lambda f, x: f(x).as_matrix(),
    "from_rotvec": lambda f, a: f(a / 3).as_quat(),
    "from_euler": lambda f, a: f("zyx", a).as_rotvec(),
    "from_matrix": lambda f, a: f(scipy.linalg.expm(a - a.T)).as_quat(),
}
cases("scipy.spatial.transform.Rotation", ROTATIONS)

SPARSE = {
    "coo_matrix csr_matrix csc_matrix coo_array csr_array csc_array": lambda f, u, v: (
        f((u, ([0, 1, 1, 2], [3, 0, 0, 1]))).toarray() @ v
    ),
    "lil_matrix dok_matrix lil_array dok_array": lambda f, x, u: f(x).toarray() @ u,
    "diags diags_array": lambda f, u, s: f([u, s], offsets=[0, 1]).toarray(),
    "eye eye_array identity": lambda f, u: f(4, format="csr") @ u,
    "kron": lambda f, x: f(scipy.sparse.csr_matrix(x), np.eye(2)).toarray(),
    "linalg.spsolve": lambda f, a, u: f(scipy.sparse.csr_array(a), u[:3]),
}
cases("scipy.sparse", SPARSE)

STATISTICS = {
    "skew kurtosis": lambda f, x: f(x, axis=1, bias=False),
    "zscore sem variation gmean hmean": lambda f, p: f(p),
    "moment": lambda f, x: f(x, 3),
    "entropy": lambda f, q, r: (f(q), f(q, r, 2)),
    "pearsonr": lambda f, u, v: (f(u, v)[0], f(u, v).pvalue),
    "linregress": lambda f, u, v: [*(f(u, v)[k] for k in range(5)), f(u, v).intercept_stderr],
}
cases("scipy.stats", STATISTICS)
cases("statistics", {"mean fmean median variance pvariance stdev pstdev": lambda f, u: f(u)})

SOLVERS = {
    "root_scalar": lambda f, s: f(lambda e: e**3 + e - s, bracket=(0, 1), xtol=1e-15).root,
    "fixed_point": lambda f, q: f(lambda e: q * np.cos(e), np.ones(4), xtol=1e-14),
    "nnls": lambda f, x, u: f(np.eye(4, 3) + x.T / 20, np.array([1, -1, 2, 1]) + u / 20),
}
cases("scipy.optimize", SOLVERS)

TIMES = np.linspace(0, 2, 5)
SYSTEMS = {
    "lsim": lambda f, a, b, u: f((-a, b[:, :1], b[1:], b[:2, :1]), np.append(u, 0), TIMES, u[:3]),
    "step impulse": lambda f, q, r: f((q[:2], r + 1), T=TIMES),
    "freqresp bode": lambda f, q, r: f((q[:2], r + 1), TIMES),
    "lti TransferFunction": lambda f, q, r: f(q, r + 1).step(T=TIMES),
    "StateSpace": lambda f, a, b: f(-a, b[:, :1], b[:1], 0.5).freqresp(TIMES),
}
cases("scipy.signal", SYSTEMS)
cases("scipy.spatial", {"KDTree cKDTree": lambda f, x, y: f(x.T).query(y.T, 2)})
DISTANCES = {
    "braycurtis canberra chebyshev cityblock correlation cosine euclidean": lambda f, u, v: f(u, v),
    "minkowski": lambda f, u, v: f(u, v, 3),
    "mahalanobis": lambda f, u, v, a: f(u[:3], v[:3], spread(a)),
}
cases("scipy.spatial.distance", DISTANCES)
cases("np", {"histogram": lambda f, u: f(KNOTS, [0.2, 0.5, 1.3], weights=u)})
cases("scipy.linalg", {"pinvh": lambda f, a: f(a)})
cases(
    "scipy.ndimage", {"affine_transform": lambda f, x, p, q: f(x, p[:2, :2], q[:2], mode="mirror")}
)
FACTORS = {
    "splu": lambda f, a, u: f(scipy.sparse.csc_array(a)).solve(u[:3], "T"),
    "factorized": lambda f, a, u: f(scipy.sparse.csc_array(a))(u[:3]),
}
cases("scipy.sparse.linalg", FACTORS)
