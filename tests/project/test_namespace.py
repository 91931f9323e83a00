"""`fastad` shows its interface and nothing else."""

import importlib.metadata
import inspect
import subprocess
import sys

import fastad

INTERFACE = set(fastad.__all__)


def test_completion_offers_no_internals():
    assert set(dir(fastad)) == INTERFACE | {
        "cuda",
        "dask",
        "onnx",
        "ops",
        "optimize",
        "__version__",
    }


def test_only_subpackages_are_reachable_beside_the_interface():
    others = [
        value
        for name, value in vars(fastad).items()
        if name not in INTERFACE and not name.startswith("_")
    ]
    assert all(inspect.ismodule(x) and x.__name__.startswith("fastad.") for x in others), others


def test_everything_public_has_a_docstring():
    assert [name for name in fastad.__all__ if not getattr(fastad, name).__doc__] == []


def test_version_is_the_installed_one():
    assert fastad.__version__ == importlib.metadata.version("fastad")


def test_importing_loads_nothing_else():
    script = "import sys, fastad; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = ("fastad", "numba", "llvmlite", "numpy", "scipy")
    assert [name for name in loaded if name.startswith(heavy)] == ["fastad"]
