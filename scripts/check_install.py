"""Install fastad outside the checkout, and run the README's first example on each installation.

The wheel is built from the working tree, by way of the source archive. The git URL gives the last
commit. Each route gets a new environment, so a missing file or dependency shows.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

CHECK_PACKAGES = """
import pathlib, sys
import fastad, fastad_kernels

for package in (fastad, fastad_kernels):
    folder = pathlib.Path(package.__file__).resolve().parent
    if not folder.is_relative_to(pathlib.Path(sys.prefix).resolve()):
        sys.exit(f"{package.__name__} came from {folder}, outside the new environment")
    if not (folder / "py.typed").exists():
        sys.exit(f"{package.__name__} was installed without py.typed")
"""


def run(*command: str | Path, folder: Path) -> str:
    """Return a command's output, or stop with it if the command fails."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\nFailed: {' '.join(map(str, command))}")
    return done.stdout


def first_example() -> tuple[str, str]:
    """Return the README's first Python block, and the output that it is said to print."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    code, output = (
        re.findall(rf"^```{label}\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[0]
        for label in ("python", "text output")
    )
    return code, output


def wheel(folder: Path) -> str:
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT, folder=folder)
    (built,) = (folder / "dist").glob("*.whl")
    return str(built)


def git_url(folder: Path) -> str:
    return f"git+{ROOT.as_uri()}"


ROUTES = {"wheel": wheel, "git": git_url}


def check(route: str, folder: Path) -> None:
    venv.create(folder / "env", with_pip=True)
    python = folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    run(python, "-m", "pip", "install", "--no-compile", ROUTES[route](folder), folder=folder)
    run(python, "-c", CHECK_PACKAGES, folder=folder)

    code, expected = first_example()
    (folder / "example.py").write_text(code, encoding="utf-8")
    printed = run(python, "example.py", folder=folder)
    if printed != expected:
        sys.exit(f"The example printed\n{printed}but the README says\n{expected}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ROUTES, help="check one route (default: both)")
    only = parser.parse_args().only
    for route in [only] if only else ROUTES:
        with tempfile.TemporaryDirectory() as folder:
            check(route, Path(folder))
        print(f"{route}: installed, and the README's first example ran", flush=True)


if __name__ == "__main__":
    main()
