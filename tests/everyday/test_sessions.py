"""Functions from notebooks, shells, and files that have changed. The oracle is plain Python."""

import importlib.util
import linecache
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastad
from oracle import assert_same, slope

ROOT = Path(__file__).parents[2]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "kernels"]))}

SETUP = """
import numpy as np, fastad
def agrees(f, g=None):
    with fastad.disable_jit():
        value, slope = (g or fastad.value_and_grad(f))(1.5)
    wanted = f(1.5), (f(1.5 + 1e-6) - f(1.5 - 1e-6)) / 2e-6
    np.testing.assert_allclose((value, slope), wanted, rtol=1e-7)

def size(f):
    return len(fastad.explain(f, 1.5).ir.splitlines())

"""
MODEL = """
def rate(x):
    return x * scale

def model(x):
    total = 0.0
    for k in range(steps):
        total = np.sin(total) + (rate(x) if total < 1 else -x / 3)
    return total

"""
CLASS = "class Model:\n    def __call__(self, x):\n        return rate(x) ** {}\n\n"
# Each cell is run in turn, and a failed assertion in one fails the test.
CELLS = [
    SETUP,
    "scale, steps = 0.7, 12",
    MODEL,
    "kept = fastad.value_and_grad(model); agrees(model, kept)",
    "scale = 0.9",
    "agrees(model, kept)",
    "def rate(x):\n    return np.cos(x) * scale\n\n",
    "agrees(model, kept)",
    # The same text again, and then the same lines with another constant.
    MODEL,
    "agrees(model); agrees(model, kept)",
    MODEL.replace("/ 3", "/ 5"),
    "agrees(model)",
    CLASS.format(2),
    "old = Model(); agrees(old)",
    CLASS.format(3),
    "agrees(old); agrees(Model())",
    "both = [lambda x: x**2, lambda x: x**3]; agrees(both[0]); agrees(both[1])",
    "del rate",
    "try:\n    kept(1.5)\nexcept NameError as error:\n    assert 'rate' in str(error)\n"
    "else:\n    assert False\n\n",
]
LOOP_IS_COMPILED = "steps = 300; assert size(model) < steps; steps = 12"
MAGIC_CELLS = [
    MODEL,
    LOOP_IS_COMPILED,
    "%precision 4\n" + MODEL + "%time agrees(model)",
    "agrees(model); " + LOOP_IS_COMPILED,
    "%%time\n" + MODEL.replace("/ 3", "/ 7"),
    "agrees(model)",
    "import asyncio\nawait asyncio.sleep(0)\n" + MODEL + "agrees(model)",
    LOOP_IS_COMPILED,
    "import numpy as np\n" + MODEL + "agrees(model); " + LOOP_IS_COMPILED,
    "from __future__ import annotations",
    MODEL.replace("(x):", "(x: float) -> float:"),
    "agrees(model); " + LOOP_IS_COMPILED,
    "steps = 12; np.testing.assert_allclose(fastad.jit(model)(1.5), model(1.5), rtol=1e-12)",
]
REFUSED = "import scipy.special\ndef bad(x):\n    return scipy.special.struve(0, x)\n"


@pytest.fixture
def kernel(tmp_path):
    """A function that runs a cell in a real kernel, and returns its error's text or None."""
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    local = {"ip": "127.0.0.1", "connection_file": str(tmp_path / "kernel.json")}
    process = manager.KernelManager(**local)
    process.kernel_spec.argv[0] = sys.executable
    process.start_kernel(env=ENVIRONMENT | {"IPYTHONDIR": str(tmp_path)}, cwd=tmp_path)
    client = process.client()
    client.start_channels()

    def run(cell):
        reply = client.execute(cell, reply=True, timeout=300)["content"]
        return None if reply["status"] == "ok" else f"{reply['ename']}: {reply['evalue']}"

    try:
        client.wait_for_ready(timeout=300)
        yield run
    finally:
        client.stop_channels()
        process.shutdown_kernel(now=True)


@pytest.mark.parametrize("more", [[], pytest.param(MAGIC_CELLS, marks=pytest.mark.slow)])
def test_jupyter_kernel(kernel, more):
    for cell in [*CELLS, *more, REFUSED]:
        assert kernel(cell) is None, cell
    error = kernel("fastad.grad(bad)(1.0)")
    assert "struve has no derivative" in error and "return scipy.special.struve(0, x)" in error


SCRIPT = "\n".join(CELLS) + "\nprint('all', 'agree')\n"
IN_IPYTHON = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {[*CELLS, *MAGIC_CELLS]!r}:
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
print("all", "agree")
"""
SHELLS = {
    "python -c": (["-c", f"{SCRIPT}{MODEL}{LOOP_IS_COMPILED}"], ""),
    "stdin": (["-"], SCRIPT),
    "interactive": (["-i"], SCRIPT),
    "IPython": (["-c", IN_IPYTHON], ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SHELLS)
def test_shell(name, tmp_path):
    options, typed = SHELLS[name]
    done = subprocess.run(
        [sys.executable, *options],
        input=typed,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=ENVIRONMENT | {"IPYTHONDIR": str(tmp_path)},
    )
    assert "all agree" in done.stdout and "Error" not in done.stderr, done.stderr + done.stdout


SOURCE = "import numpy as np\nscale, steps = 0.7, 12\n" + MODEL
EDITS = {
    "constant": SOURCE.replace("/ 3", "/ 5"),
    "operator": SOURCE.replace("x * scale", "x + scale"),
    "comparison": SOURCE.replace("< 1", "> 1"),
    "lines moved": "# A new comment.\n\n" + SOURCE,
    "half typed": SOURCE + "def unfinished(",
    "emptied": "",
    "not text": "\udcff\x00",
    "deleted": None,
}


def write(path, text):
    if text is None:
        return path.unlink()
    path.write_bytes(text.encode(errors="surrogateescape"))


def load(path):
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("model", path))
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def agrees(f):
    with fastad.disable_jit():
        value, gradient = fastad.value_and_grad(f)(1.5)
    assert_same(value, f(1.5))
    assert gradient == pytest.approx(slope(f, 1.5, 1.0), rel=1e-7)


def is_compiled_as_a_loop(module):
    module.steps = 300
    return len(fastad.explain(module.model, 1.5).ir.splitlines()) < module.steps


@pytest.mark.parametrize("edit", EDITS)
def test_file_changed_since_import(edit, tmp_path):
    write(path := tmp_path / "model.py", SOURCE)
    module = load(path)
    write(path, EDITS[edit])
    linecache.checkcache()
    agrees(module.model)


def test_reloaded_file_is_read_again(tmp_path):
    write(path := tmp_path / "model.py", SOURCE)
    agrees(load(path).model)
    write(path, EDITS["lines moved"].replace("/ 3", "/ 5"))
    module = load(path)
    agrees(module.model)
    assert is_compiled_as_a_loop(module)


def test_loop_stays_compiled_after_an_edit_elsewhere_in_its_file(tmp_path):
    write(path := tmp_path / "model.py", SOURCE)
    module = load(path)
    write(path, EDITS["lines moved"])
    assert is_compiled_as_a_loop(module)


def test_error_does_not_quote_a_line_that_has_since_changed(tmp_path):
    write(path := tmp_path / "model.py", REFUSED)
    module = load(path)
    write(path, "\n\nprint('some other line')\n")
    with pytest.raises(fastad.UnsupportedError, match="line 3, in bad") as caught:
        fastad.grad(module.bad)(1.0)
    assert "some other line" not in str(caught.value)


def test_function_from_exec():
    names = {"np": np}
    exec(SOURCE, names)
    agrees(names["model"])
