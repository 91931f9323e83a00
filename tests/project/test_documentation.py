"""The examples in the README, the manual and the contributors' guide do what they say."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastad

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = ROOT / "CONTRIBUTING.md"
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    """Return the label and the text of each fenced block."""
    return FENCE.findall(text_of(page))


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in MANUAL if "python" in dict(blocks_of(p))], ids=name_of)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, capsys):
    names, printed = {}, None
    for position, (label, text) in enumerate(blocks_of(page)):
        if label == "python":
            # From a file, as a reader would run it, so that fastad finds the source.
            script = tmp_path / f"example_{position}.py"
            script.write_text(text, encoding="utf-8")
            names = runpy.run_path(str(script), names)
            printed = capsys.readouterr().out
        elif label == "text output":
            assert printed == text


@pytest.mark.parametrize("page", [*MANUAL, GUIDE], ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text_of(page)))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme, *pages = MANUAL
    assert [page.name for page in pages if f"(docs/{page.name})" not in text_of(readme)] == []


def test_interface_page_names_everything_public():
    text = text_of(ROOT / "docs" / "api.md")
    assert [name for name in fastad.__all__ if not re.search(rf"`(fastad\.)?{name}\b", text)] == []


def test_worked_examples_extend_a_copy_of_the_source(tmp_path):
    for package in (ROOT / "fastad", ROOT / "kernels" / "fastad_kernels"):
        shutil.copytree(package, tmp_path / package.name)
    (tmp_path / "tests" / "library").mkdir(parents=True)
    shutil.copy(ROOT / "tests" / "oracle.py", tmp_path / "tests")
    for label, text in blocks_of(GUIDE):
        if label.startswith("python file="):
            with open(tmp_path / label.partition("=")[2], "a", encoding="utf-8") as file:
                file.write(text)

    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(tmp_path / "tests")])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 passed" in done.stdout
