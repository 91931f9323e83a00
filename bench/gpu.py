"""Time the large problems on a GPU at 100 times their work, beside torch.compile and JAX."""

import argparse
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from bench import gpu_tools, roofline
from bench.gpu_problems import TOLERANCES, Instance, hundredfold, in_dtype
from bench.problems import Problem
from fastad_kernels.cuda import cupy_device
from fastad_kernels.cuda.nvvm import Unavailable

WARM_UPS, ROUNDS, SECONDS_PER_ROUND, MOST_CALLS = 2, 5, 0.03, 50
# Far more than any GPU's cache holds.
COPIED_BYTES = 1 << 30
# A problem with fewer operations than this for each byte is bound by memory on any GPU for
# computing. The others get a share of the bandwidth too, but are not held to the target.
MEMORY_BOUND = 3
TARGET_SPEEDUP, TARGET_SHARE = 1.5, 0.7

# Runs a function that queues work, and gives the seconds that the device took.
Clock = Callable[[Callable[[], None]], float]


def between_events(cuda, work: Callable[[], None]) -> float:
    """The events go on the default stream, which CuPy and PyTorch both use."""
    start, stop = cuda.Event(), cuda.Event()
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return cuda.get_elapsed_time(start, stop) / 1000


def seconds_per_call(clock: Clock, runner: gpu_tools.Runner) -> list[float]:
    """Time several rounds of calls, each of which keeps the device busy for a while."""

    def each_of(count: int) -> float:
        def work() -> None:
            for _ in range(count):
                results = runner.call()
            runner.wait(results)

        return clock(work) / count

    warm = [each_of(1) for _ in range(WARM_UPS)][-1]
    count = int(np.clip(SECONDS_PER_ROUND / warm, 1, MOST_CALLS))
    return [each_of(count) for _ in range(ROUNDS)]


def measure_bandwidth(device, clock: Clock) -> float:
    """Return the bytes read and written in a second, by a copy within the device."""
    source = device.to_device(np.random.default_rng(0).random(COPIED_BYTES // 8))
    target = device.xp.empty_like(source)
    copy = gpu_tools.Runner(lambda: device.xp.copyto(target, source), device.to_host)
    return 2 * source.nbytes / min(seconds_per_call(clock, copy))


def trial(clock: Clock, build: Callable[[], gpu_tools.Runner], verify: Callable) -> dict:
    """A tool that fails, or whose answer is wrong, gets a reason in place of a time."""
    try:
        runner = build()
        error = verify(*map(runner.fetch, runner.call()))
        rounds = seconds_per_call(clock, runner)
    except Exception as failure:
        return {"failure": f"{type(failure).__name__}: {failure}"[:500]}
    return {"seconds": statistics.median(rounds), "rounds": rounds, "error": error}


def measure(
    device,
    clock: Clock,
    problems: Sequence[Problem],
    tools: Sequence[str],
    bandwidth: float,
    has_time: Callable[[], bool] = lambda: True,
) -> Iterator[dict]:
    """Yield a row for each problem and dtype. Once time is up, only fastad is run."""
    for problem in problems:
        instance = Instance(problem)
        for dtype in TOLERANCES:
            args = in_dtype(instance.args, dtype)
            row = roofline.work(problem.name, args) | {"dtype": dtype, "tools": {}}
            arrays = [device.to_device(a) for a in args]
            for name in tools:
                build = functools.partial(gpu_tools.TOOLS[name], device, problem.function, arrays)
                result = {"failure": "the time for peers was used up"}
                if name == "fastad" or has_time():
                    result = trial(clock, build, functools.partial(instance.verify, dtype=dtype))
                if "seconds" in result:
                    result["bandwidth_share"] = row["bytes"] / result["seconds"] / bandwidth
                row["tools"][name] = result
                gpu_tools.release_memory(device)
            yield row


def summarise(rows: Sequence[dict]) -> dict:
    """Compare with each peer on the rows for which both have a time."""
    timed = [row for row in rows if "seconds" in row["tools"].get("fastad", ())]
    speedups = {}
    for peer in list(gpu_tools.TOOLS)[1:]:
        pairs = [row["tools"] for row in timed if "seconds" in row["tools"].get(peer, ())]
        if ratios := [pair[peer]["seconds"] / pair["fastad"]["seconds"] for pair in pairs]:
            speedups[peer] = {"mean": statistics.geometric_mean(ratios), "rows": len(ratios)}
    bound = [row for row in timed if row["operations"] < MEMORY_BOUND * row["bytes"]]
    shares = [row["tools"]["fastad"]["bandwidth_share"] for row in bound]
    return {"speedups": speedups, "least_memory_bound_share": min(shares, default=None)}


def describe_row(row: dict) -> str:
    cells = [
        f"{name} {1000 * x['seconds']:8.3f} ms {x['bandwidth_share']:4.0%}"
        if "seconds" in x
        else f"{name} has no time ({x['failure'].splitlines()[0][:80]})"
        for name, x in row["tools"].items()
    ]
    return "   ".join([f"{row['problem']:16} {row['dtype']}", *cells])


def describe_summary(summary: dict) -> Iterator[str]:
    for peer, speedup in summary["speedups"].items():
        target = f" (target: {TARGET_SPEEDUP})" * (peer == "torch")
        yield f"{speedup['mean']:.2f} times as fast as {peer}, over {speedup['rows']} rows{target}"
    if (share := summary["least_memory_bound_share"]) is not None:
        yield f"Least share on a memory-bound row: {share:.0%} (target: {TARGET_SHARE:.0%})"


def report(machine: dict, rows: Iterator[dict], output: Path) -> int:
    """Print and save each row as it comes, so that an interrupted run leaves what it had."""
    print(f"{machine['gpu']} copies {machine['bandwidth'] / 1e9:.0f} GB/s, which is 100% below.")
    output.parent.mkdir(parents=True, exist_ok=True)
    done: list[dict] = []
    for row in rows:
        done.append(row)
        print(describe_row(row), flush=True)
        results = {"machine": machine, "rows": done, "summary": summarise(done)}
        output.write_text(json.dumps(results, indent=1))
    print(*describe_summary(summarise(done)), f"Wrote {output}", sep="\n")
    return int(any("failure" in row["tools"].get("fastad", ()) for row in done))


def make_parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    for flag, choices in (("--only", names), ("--tools", list(gpu_tools.TOOLS))):
        listed = "any of " + ", ".join(choices)
        parser.add_argument(flag, nargs="+", choices=choices, metavar="NAME", help=listed)
    parser.add_argument(
        "--peer-seconds",
        type=float,
        default=210,
        help="start no peer's trial after this long (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(__file__).with_name("results") / "gpu.json",
        help="the JSON file (default: bench/results/gpu.json)",
    )
    parser.add_argument("--check", action="store_true", help="only fail if there is no GPU")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    problems = hundredfold()
    options = make_parser([problem.name for problem in problems]).parse_args(arguments)
    deadline = time.monotonic() + options.peer_seconds
    try:
        device = cupy_device.open_gpu(0)
    except Unavailable as error:
        sys.exit(str(error))
    if options.check:
        return 0
    cuda = device.xp.cuda
    clock = functools.partial(between_events, cuda)
    machine = {
        "gpu": cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "driver": cuda.runtime.driverGetVersion(),
        "bandwidth": measure_bandwidth(device, clock),
    }
    chosen = [x for x in problems if not options.only or x.name in options.only]
    tools, bandwidth = options.tools or gpu_tools.installed(), machine["bandwidth"]
    rows = measure(device, clock, chosen, tools, bandwidth, lambda: time.monotonic() < deadline)
    return report(machine, rows, options.output)


if __name__ == "__main__":
    sys.exit(main())
