"""Write the list of operators at the end of docs/onnx.md."""

import contextlib
import warnings
from pathlib import Path

from onnx.backend.test.loader import load_model_tests

import fastad
import fastad.onnx
from fastad.onnx.table import OPERATORS

PAGE = Path(__file__).parents[1] / "docs" / "onnx.md"
MARK = "<!-- The rest is written by scripts/make_onnx_table.py. -->\n"


def written():
    """Return the operators that each module defines, by the module's name."""
    groups = {}
    for (_, name), versions in OPERATORS.items():
        module = versions[max(versions)].function.__module__.rpartition(".")[2]
        groups.setdefault(module.capitalize(), set()).add(name)
    return dict(sorted(groups.items()))


def expanded(known):
    """Return the operators that load from their bodies, which only an example can show."""
    with warnings.catch_warnings(action="ignore"):
        models = [case.model for case in load_model_tests(kind="node")]
    found = set()
    for model in models:
        name = model.graph.node[0].op_type
        if len(model.graph.node) == 1 and name not in known | found:
            with contextlib.suppress(fastad.UnsupportedError):
                fastad.onnx.load(model)
                found.add(name)
    return found


def updated(page):
    groups = written() | {"Derivatives": {"Gradient"}}
    groups["From their function bodies"] = expanded(set().union(*groups.values()))
    rows = [f"| {kind} | `{'` `'.join(sorted(names))}` |" for kind, names in groups.items()]
    count = sum(map(len, groups.values()))
    table = [
        "",
        f"These {count} operators load.",
        "",
        "| Kind | Operators |",
        "|---|---|",
        *rows,
        "",
    ]
    return page.partition(MARK)[0] + MARK + "\n".join(table)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
