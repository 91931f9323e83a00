"""Every case, with the whole registry loaded."""

import importlib

import fastad.library  # noqa: F401  (fills the table)
from fastad.capture.table import load_deferred
from registry import ufunc_cases
from registry.cases import CASES

load_deferred(everything=True)
ufunc_cases.derive()
for _family in ("array", "linalg", "numpy", "on_demand", "ops", "pandas", "python", "scipy"):
    importlib.import_module(f"registry.{_family}_cases")


def case_for(key, name):
    assert key in CASES, f"{name} has no case: add one to a file in tests/registry"
    return CASES[key]
