"""Print the time and the error of each way of getting a gradient, and save them with a plot."""

import argparse
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path

import numpy as np

from bench import tables
from bench.comparison import compare, growth, summarise
from bench.methods import METHODS
from bench.problems import GROUPS
from bench.steps import sweep_steps
from bench.worker import is_installed

QUICK_GROUPS = {"small": GROUPS["small"], "scaling": GROUPS["scaling"][:3]}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def interpreter(text: str) -> str:
    if (found := shutil.which(text)) is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    # Resolving links would step out of a virtual environment.
    return os.path.abspath(found)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = list(dict.fromkeys(problem.name for group in GROUPS.values() for problem in group))
    for flag, choices in (("--groups", GROUPS), ("--only", names), ("--methods", METHODS)):
        listed = "any of " + ", ".join(choices)
        parser.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=listed)
    parser.add_argument("--quick", action="store_true", help="small sizes and 3 rounds")
    parser.add_argument(
        "--peer-python",
        type=interpreter,
        default=sys.executable,
        help="the interpreter that has JAX, PyTorch and PyTensor (default: this one)",
    )
    parser.add_argument("--rounds", type=positive, help="timings of each method (default: 9)")
    parser.add_argument(
        "--directions",
        type=positive,
        default=16,
        help="the most partials computed by a method that pays for each (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(__file__).with_name("results"),
        help="the folder for results.json and gradients.png (default: bench/results)",
    )
    return parser


def describe_machine() -> dict:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    has_affinity = hasattr(os, "sched_getaffinity")
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "reference_epsilon": float(np.finfo(np.longdouble).eps),
    }


def choose_interpreters(options: argparse.Namespace) -> dict[str, str]:
    """Return the interpreter for each method. An absent peer is an error only if it was named."""
    pythons = {}
    for name in options.methods or METHODS:
        method = METHODS[name]
        if not method.is_peer:
            pythons[name] = sys.executable
        elif is_installed(options.peer_python, method.package):
            pythons[name] = options.peer_python
        elif options.methods:
            sys.exit(
                f"{method.label} is not installed for {options.peer_python}; see --peer-python"
            )
        else:
            print(f"Leaving out {method.label}, which is not installed; see --peer-python.")
    return pythons


def save(results: dict, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    print(f"\nWrote {folder / 'results.json'}")
    if importlib.util.find_spec("matplotlib") is None:
        print("Leaving out the plot, which needs Matplotlib: pip install matplotlib")
        return
    from bench.plots import save_plot

    save_plot(results, folder / "gradients.png")
    print(f"Wrote {folder / 'gradients.png'}")


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    chosen = [
        (group, index)
        for group, problems in (QUICK_GROUPS if options.quick else GROUPS).items()
        for index, problem in enumerate(problems)
        if group in (options.groups or [group]) and problem.name in (options.only or [problem.name])
    ]
    if not chosen:
        parser.error("no problem fits these options")
    options.output.mkdir(parents=True, exist_ok=True)
    pythons, machine = choose_interpreters(options), describe_machine()
    rounds = options.rounds or (3 if options.quick else 9)
    print("{processor}, {cores} cores, {system}, Python {python}".format(**machine))
    print(f"\n{tables.LEGEND}", flush=True)

    rows, summaries = [], {}
    for group, index in chosen:
        rows.append(compare(group, index, pythons, options.directions, rounds))
        print(f"\n{tables.problem_table(rows[-1])}", flush=True)
    # A mean over the sizes of one problem would say nothing, so the scaling group has none.
    for group in ("large", "small", "loops"):
        if summary := summarise([row for row in rows if row["group"] == group]):
            summaries[group] = summary
            print(f"\n{tables.summary_table(group, summary)}")
    if longer := growth(rows):
        summaries["longer"] = longer
        print(f"\n{tables.growth_table(longer)}")

    failed = {name for row in rows for name in row["failures"]}
    sweep = sweep_steps([name for name in pythons if name not in failed])
    results = {"machine": machine, "problems": rows, "summary": summaries, "step_sweep": sweep}
    save(results, options.output)
    if failed:
        sys.exit(f"Failed: {', '.join(sorted(failed))}. results.json has the messages.")


if __name__ == "__main__":
    main()
