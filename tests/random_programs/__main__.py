"""Checks random programs. To resume a run, give its seed again."""

import argparse
import faulthandler
import json
import os
import secrets
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from random_programs import records
from random_programs.checks import DISCARDED, REFUSED, SETTLED, Case
from random_programs.shrinking import failure_of, shrink
from random_programs.worker import Worker

IN_TURN = """\
Each program ran in the interpreter by both routes of capture: its values by one, with inputs and
captured data changed between calls, and its JVP, adjoint and Hessian by the other. It was then
compiled once, in a variant and to an order that it had in turn. --every-check runs them all."""
EVERY = "Each program's values, JVP, adjoint and Hessian were checked in every variant."


def parse(arguments):
    parser = argparse.ArgumentParser("make fuzz ARGS=...", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9))
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--every-check", action="store_true", help="on every program")
    parser.add_argument("--no-shrinking", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for the logs")
    parser.add_argument("--replay", type=Path, help="check and shrink the programs in a file")
    return parser.parse_args(arguments)


def replay(path):
    faulthandler.enable()
    status = 0
    for record in records.read(path):
        if failure_of(Case(record.source), record.check):
            status, (source, check) = 1, shrink(record.source, record.check)
            print(record._replace(source=source, check=check), failure_of(Case(source), check))
    return status


def summary(reports, every_check):
    def table(title, counts):
        return [title, *(f"{count:8}  {name}" for name, count in sorted(counts.items()))]

    outcomes = Counter(dict.fromkeys(["agree", "fail", "refused", "discarded", "crash"], 0))
    outcomes.update(report["outcome"] for report in reports)
    distinct = len({report["digest"] for report in reports} - {""})
    seconds = sum(report["seconds"] for report in reports) / max(len(reports), 1)
    lines = [EVERY if every_check else IN_TURN]
    lines += table("Checks", Counter(x for report in reports for x in report["checks"]))
    lines += table("Programs that", Counter(x for report in reports for x in report["notes"]))
    lines += table(f"{len(reports)} programs, {distinct} distinct", outcomes)
    return "\n".join([*lines, f"{seconds:.2f} CPU seconds for each"])


def verdict(reports):
    """The exit status: zero, or what is wrong."""
    if failures := sum(report["outcome"] in ("fail", "crash") for report in reports):
        return f"{failures} programs failed."
    for note in (DISCARDED, REFUSED, SETTLED):
        if (count := sum(note in report["notes"] for report in reports)) > 2 + len(reports) / 100:
            return f"{count} programs {note}, which is over 1%."
    return 0


def outcomes_of(numbers, options):
    """Yield each program's number, report and record, as the workers finish them."""
    settings = options.seed, options.every_check, not options.no_shrinking
    workers, idle = [Worker(*settings) for _ in range(options.workers)], SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(number):
        worker = idle.get()
        try:
            return number, *worker.run(number)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(options.workers)
    try:
        yield from (x.result() for x in as_completed([pool.submit(run, k) for k in numbers]))
    finally:
        pool.shutdown(cancel_futures=True)
        for worker in workers:
            worker.stop()


def search(options):
    folder = options.folder / f"{options.seed}{'-every-check' * options.every_check}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "log.jsonl", "a+", encoding="utf-8", buffering=1) as log:
        log.seek(0)
        reports = {report["number"]: report for report in map(json.loads, log)}
        print(f"Seed {options.seed}, with {len(reports)} programs done. Logs are in {folder}.")
        remaining = [number for number in range(options.count) if number not in reports]
        for number, report, record in outcomes_of(remaining, options):
            reports[number] = report | {"number": number}
            if record:
                (folder / f"{number}.txt").write_text(str(record), "utf-8")
                print(f"Program {number}:\n{record}")
            log.write(json.dumps(reports[number]) + "\n")
            if len(reports) % 100 == 0:
                outcomes = Counter(report["outcome"] for report in reports.values())
                print(f"{len(reports)} of {options.count}: {dict(outcomes)}")
    print(summary(list(reports.values()), options.every_check))
    return verdict(list(reports.values()))


def main(arguments):
    options = parse(arguments)
    return replay(options.replay) if options.replay else search(options)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FASTAD_CACHE_DIR"] = cache
        sys.exit(main(sys.argv[1:]))
