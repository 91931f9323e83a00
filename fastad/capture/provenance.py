"""Deciding whose code a function or a class is, and so how traced code runs it."""

import enum
import re
import sys
import types
from typing import Any

import numpy as np

from fastad.errors import is_user_file


class Provenance(enum.Enum):
    # Traced, with its outside names mirrored.
    USER = enum.auto()
    # Only rearranges what it is given, so it runs as it is, on tracers.
    STRUCTURAL = enum.auto()
    # Replaced if it is in the table, and otherwise called back on each call.
    LIBRARY = enum.auto()


_STRUCTURAL = frozenset(
    [
        "abc",
        "bisect",
        "builtins",
        "collections",
        "contextlib",
        "copy",
        "dataclasses",
        "enum",
        "fastad",
        "functools",
        "heapq",
        "itertools",
        "numbers",
        "operator",
        "reprlib",
        "string",
        "types",
        "typing",
    ]
)
# Packages whose Python source is a shell around compiled code, or that do input and output.
_LIBRARIES = frozenset(
    [
        "IPython",
        "astropy",
        "cupy",
        "dask",
        "h5py",
        "jax",
        "jaxlib",
        "joblib",
        "loguru",
        "matplotlib",
        "mpmath",
        "networkx",
        "numba",
        "numpy",
        "pandas",
        "polars",
        "pytest",
        "rich",
        "scipy",
        "sklearn",
        "statsmodels",
        "sympy",
        "tensorflow",
        "torch",
        "tqdm",
        "xarray",
    ]
)
# These use fastad as a user would. A module `traced` holds what they hand to its transforms.
_INTEGRATIONS = ("fastad.dask", "fastad.optimize")
_HEAP, _IMMUTABLE = 1 << 9, 1 << 8
_IMPURE_STRUCTURAL = frozenset(
    ["open", "input", "breakpoint", "redirect_stdout", "redirect_stderr", "chdir"]
)
# Functions in the numerical packages whose results depend on more than their arguments.
_IMPURE_WORDS = (
    *("rand", "rvs", "sample", "seed", "qmc", "permutation_test", "bootstrap", "monte_carlo"),
    *("load", "save", "file", "genfromtxt", "fromregex", "memmap", ".io.", "npyio", "dataset"),
    *("datetime", "set", "get", "option", "errstate", "testing", "info", "show"),
)


def module_name(thing: Any) -> str:
    if isinstance(thing, types.FunctionType):
        # Unlike `__module__`, this is not copied by functools.wraps.
        return str(thing.__globals__.get("__name__", ""))
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    owner = getattr(thing, "__objclass__", None) or getattr(thing, "__self__", None)
    name = getattr(thing, "__module__", None)
    if name is None and isinstance(owner, type):
        name = owner.__module__
    # The type of a Cython function may have a descriptor in place of a module's name.
    return name if isinstance(name, str) else ""


def _is_standard(package: str) -> bool:
    """Whether a name is the standard library's module, and not a user's file that shadows it."""
    file = getattr(sys.modules.get(package), "__file__", None)
    return package in sys.stdlib_module_names and not (file and is_user_file(file))


def provenance(thing: Any) -> Provenance:
    """Classify a function, a class or a module."""
    module = module_name(thing)
    package = module.partition(".")[0]
    if module.startswith(_INTEGRATIONS):
        return Provenance.USER if module.endswith(".traced") else Provenance.LIBRARY
    if package in _STRUCTURAL and getattr(thing, "__name__", "") in _IMPURE_STRUCTURAL:
        return Provenance.LIBRARY
    flags = thing.__flags__ if isinstance(thing, type) else 0
    if package == "builtins" and flags & (_HEAP | _IMMUTABLE) == _HEAP:
        # A class that `exec` defined in a namespace with no `__name__`.
        return Provenance.USER
    if package == "fastad" or (package.lstrip("_") in _STRUCTURAL and _is_standard(package)):
        return Provenance.STRUCTURAL
    if package in _LIBRARIES or _is_standard(package):
        return Provenance.LIBRARY
    if isinstance(thing, types.FunctionType | type | types.ModuleType):
        return Provenance.USER
    return Provenance.LIBRARY


def is_pure(function: Any) -> bool:
    """Whether a library function's result is known to depend on its arguments alone."""
    if isinstance(function, np.ufunc) or function in (np.finfo, np.iinfo):
        return True
    module = module_name(function)
    if module.partition(".")[0] not in ("numpy", "scipy", "math", "cmath"):
        return False
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType | np.ufunc):
        return False
    name = f"{module}.{getattr(function, '__name__', '')}".lower()
    return module.startswith(_PURE_MODULES) and not any(word in name for word in _IMPURE_WORDS)


_PURE_MODULES = ("numpy", "math", "cmath", "scipy.special", "scipy.linalg")


# The objects of these modules hold data, or take output, and run none of the user's code.
_SELF_CONTAINED = re.compile(
    r"(numpy|pandas|scipy(?!\.integrate|\.sparse\.linalg)|random|logging|tqdm|loguru|rich|_?io"
    r"|collections|datetime|pathlib|ipykernel)\b"
)


def may_reach_user(thing: Any) -> bool:
    """Whether a library that is given this object, class or code could read the user's state."""
    if isinstance(thing, types.MethodType | types.BuiltinMethodType):
        thing = thing.__self__
    if isinstance(thing, types.CodeType | type):
        return isinstance(thing, types.CodeType) or provenance(thing) is Provenance.USER
    return thing is not None and not _SELF_CONTAINED.match(module_name(type(thing)))
