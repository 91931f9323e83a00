"""Every name in the tables of docs/functions.md is real, and is traced rather than called back."""

import re
from pathlib import Path

import numpy as np
import pytest

import fastad
from fastad.capture.runs import PythonCall
from registry.cases import key, resolve
from registry.catalogue import case_for
from registry.checking import Smooth, as_function

PAGE = Path(__file__).parents[2] / "docs" / "functions.md"
# Where the names of a row live, by its title or else by its section. None is for arrays' members.
HOMES = {"NumPy": "np", "Their methods": "np.add", "Arrays": None, "Builtins": "builtins"}
# These call Python by design. So do sorts and Fourier transforms, but from their own primitives.
CALLING_BACK = {"builtins.print", "np.roots"}
SOLVERS = ("scipy.optimize.", "scipy.integrate.")


def rows():
    """Yield the section, title and names of each row of the tables that list names."""
    section, lists_names = "", False
    for line in PAGE.read_text(encoding="utf-8").splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if line.startswith("## "):
            section = line[3:].strip("`")
        if not cells:
            lists_names = False
        elif cells[-1] in ("Names", "Distributions"):
            lists_names = True
        elif lists_names and cells[0] != "---":
            yield section, cells[0], re.findall(r"`(\w+)`", cells[1])


def listed():
    for section, title, names in rows():
        if section == "scipy.stats":
            methods = title.split(", ")
            yield from (f"{section}.{name}.{method}" for name in names for method in methods)
            continue
        is_module = title.startswith("`")
        home = title.strip("`") if is_module else HOMES.get(title, HOMES.get(section, section))
        yield from (f"{home or 'np.ndarray'}.{name}" for name in names)


PATHS = list(listed())


def test_the_tables_are_all_read():
    samples = "np.sin np.add.at np.ndarray.T scipy.stats.t.sf math.log fastad.ops.xdivy"
    assert set(PATHS) >= set(samples.split())
    assert len(PATHS) > 600


@pytest.mark.parametrize("path", PATHS)
def test_name_traces(path, monkeypatch):
    subject = resolve(path)
    assert subject is not None, f"{path} does not exist"
    is_member = path.startswith("np.ndarray.")
    case = case_for(path.rpartition(".")[2] if is_member else key(subject), path)
    function, inputs = as_function(case), case.inputs(np.random.default_rng(0))
    smooth = Smooth(function, inputs)

    called_back, initialise = [], PythonCall.__init__

    def record(self, name, *args, **options):
        called_back.append(name)
        initialise(self, name, *args, **options)

    monkeypatch.setattr(PythonCall, "__init__", record)
    with fastad.disable_jit():
        if smooth.exists:
            gradients, _ = fastad.grad(smooth.loss_and_results, has_aux=True)(smooth.point)
            assert all(np.isfinite(gradient).all() for gradient in gradients)
        else:
            fastad.jit(function)(inputs)
    assert not called_back or path in CALLING_BACK or path.startswith(SOLVERS), called_back
