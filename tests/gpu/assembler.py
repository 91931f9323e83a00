"""Takes a program's text through NVVM and ptxas, neither of which needs a GPU."""

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from fastad_kernels.cuda import nvvm

ARCHITECTURES = [(8, 0), (9, 0)]


def _ptxas():
    """Prefer the one from NVVM's own wheel, since ptxas reads no PTX that is newer than itself."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else []
    folders = [str(folder) for root in roots for folder in Path(root).glob("cu*/bin")]
    return shutil.which("ptxas", path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))


def assemble(text, capability, *options):
    """Return the bytes that each function spills from its registers."""
    ptxas = _ptxas()
    if ptxas is None or not nvvm.is_installed():
        pytest.skip(f"assembling needs NVVM and ptxas: {nvvm.INSTALL}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(nvvm.to_ptx(text, capability))
        command = [ptxas, "-v", "-arch=sm_{}{}".format(*capability), *options, "kernels.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    spills = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores", done.stderr)
    return {name: int(size) for name, size in spills}
