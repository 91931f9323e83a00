"""Time derivatives by fastad and its peers, and end with a table of the project's speed targets."""

import argparse
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import compile_time, roofline, summary, tables
from bench.comparison import USUAL_METHODS, compare
from bench.methods import METHODS
from bench.problems import GROUPS, QUICK_GROUPS
from bench.processes import WorkerFailed, is_installed
from bench.steps import sweep_steps
from bench.worker import Case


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
    groups = [*GROUPS, "compile"]
    for flag, choices in (("--groups", groups), ("--only", names), ("--methods", METHODS)):
        listed = "any of " + ", ".join(choices)
        parser.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=listed)
    parser.add_argument("--quick", action="store_true", help="a small case of each kind")
    parser.add_argument(
        "--peer-python",
        type=interpreter,
        default=sys.executable,
        help="the interpreter that has JAX, PyTorch and PyTensor (default: this one)",
    )
    parser.add_argument("--rounds", type=positive, help="timings of each method (default: 5)")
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
        help="the folder for results.json and the plots (default: bench/results)",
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


def choose_cases(options: argparse.Namespace) -> list[Case]:
    return [
        Case(group, index, options.quick)
        for group, problems in (QUICK_GROUPS if options.quick else GROUPS).items()
        for index, problem in enumerate(problems)
        if group in (options.groups or [group]) and problem.name in (options.only or [problem.name])
    ]


def run_cases(cases: list[Case], pythons: dict[str, str], options: argparse.Namespace) -> list:
    rows, rounds = [], options.rounds or (2 if options.quick else 5)
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            wanted = options.methods or USUAL_METHODS[case.group]
            chosen = {name: pythons[name] for name in METHODS if name in pythons and name in wanted}
            rows.append(compare(case, chosen, options.directions, rounds, Path(scratch)))
            print(f"\n{tables.problem_table(rows[-1])}", flush=True)
    return rows


def save(results: dict, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    print(f"\nWrote {folder / 'results.json'}")
    if importlib.util.find_spec("matplotlib") is None:
        print("Leaving out the plots, which need Matplotlib: pip install matplotlib")
        return
    from bench import plots

    plots.save_cost_and_error(results, folder / "gradients.png")
    print(f"Wrote {folder / 'gradients.png'}")
    if rows := plots.comparable(results["problems"]):
        plots.save_ratios(rows, folder / "ratios.png")
        print(f"Wrote {folder / 'ratios.png'}")


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    cases = choose_cases(options)
    times_compiling = "compile" in options.groups if options.groups else not options.only
    if not cases and not times_compiling:
        parser.error("no problem fits these options")
    options.output.mkdir(parents=True, exist_ok=True)
    pythons, machine = choose_interpreters(options), describe_machine()
    print("{processor}, {cores} cores, {system}, Python {python}".format(**machine))
    print(f"\n{tables.LEGEND}", flush=True)

    rows = run_cases(cases, pythons, options)
    failed = {name for row in rows for name in row["failures"]}
    sweep = sweep_steps([name for name in pythons if name not in failed])
    results = {"machine": machine, "problems": rows, "step_sweep": sweep, "failures": {}}
    sizes = compile_time.QUICK_SIZES if options.quick else compile_time.SIZES
    for part, found in (
        ("roofline", roofline.shares(cases, rows)),
        ("compile", map(compile_time.measure, sizes if times_compiling else ())),
    ):
        results[part] = []
        try:
            for entry in found:
                results[part].append(entry)
        except WorkerFailed as failure:
            results["failures"][part] = str(failure)
            failed.add(part)
    results |= summary.summarise(results)
    save(results, options.output)
    for table in tables.closing_tables(results):
        print(f"\n{table}")
    if failed:
        sys.exit(f"Failed: {', '.join(sorted(failed))}. results.json has the messages.")


if __name__ == "__main__":
    main()
