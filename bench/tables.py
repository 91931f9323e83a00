"""Results as text."""

from bench.methods import BASELINE, METHODS

LEGEND = f"""\
time          one whole derivative: the fastest round, after compiling
ratio         that time over the time of "{METHODS[BASELINE].label}"; above 1 is slower
error         the largest error over the largest entry, against a derivative found on paper
first result  the import, compiling and one call; only "2 threads" finds code in a disk cache
~             an estimate: only a sample of the partials was computed, and its time scaled up"""


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:#.3g}"


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds * 1e6)} us"


def _line(label: str, *cells: str, note: str = "") -> str:
    return (f"  {label:20}" + "".join(f"{cell:>13}" for cell in cells) + f"  {note}").rstrip()


def problem_table(row: dict) -> str:
    lines = [
        f"{row['group']}: {row['problem']}, {row['parameters']:,} parameters",
        _line("", "time", "ratio", "error", "first result"),
    ]
    for name, result in row["methods"].items():
        method, sampled = METHODS[name], result["sampled_directions"]
        mark = "~" if sampled else ""
        cells = (
            mark + _duration(result["seconds"]),
            "" if result["ratio"] is None else mark + _figure(result["ratio"]),
            "" if result["error"] is None else f"{result['error']:.1e}",
            _duration(result["first_result_seconds"]) if method.starts_alone else "",
        )
        note = f"from {sampled} of {row['parameters']:,} partials" if sampled else ""
        lines.append(_line(method.label, *cells, note=note))
    for name, failure in row["failures"].items():
        lines.append(_line(METHODS[name].label, note=f"FAILED: {failure.splitlines()[-1]}"))
    return "\n".join(lines)


def _titled(title: str, headings: tuple, lines: list[str]) -> str:
    return "\n".join([title, _line("", *headings), *lines])


def _percent(share: float) -> str:
    return f"{share:.1%}"


def threads_table(gains: dict) -> str:
    lines = [_line(name, _figure(gain)) for name, gain in gains.items()]
    return _titled("threads: time on one over time on two", ("ratio",), lines)


def longer_table(growth: dict) -> str:
    lines = [
        _line(name, _figure(found["time"]), _figure(found["first_result"]))
        for name, found in growth.items()
    ]
    return _titled("longer: ten times the length, over loops", ("time", "first result"), lines)


def tenfold_table(growth: dict) -> str:
    lines = [
        _line(name, _figure(found["time"]), *(f"{size:,}" for size in found["temporary_bytes"]))
        for name, found in growth.items()
    ]
    title = "tenfold: ten times the data, over uncached, and the bytes of temporaries in each"
    return _titled(title, ("time", "uncached", "tenfold"), lines)


def roofline_table(shares: list[dict]) -> str:
    lines = [
        _line(
            found["problem"],
            _figure(found["bytes"] / 1e6),
            _figure(found["bandwidth"] / 1e9),
            _percent(found["bandwidth_share"]),
            _figure(found["operations"] / 1e6),
            _percent(found["peak_share"]),
            _percent(found["share"]),
        )
        for found in shares
    ]
    title = "roofline: fastad on {threads} threads, where the peak is {0} Gflop/s".format(
        _figure(shares[0]["peak"] / 1e9), **shares[0]
    )
    return _titled(title, ("MB", "stream GB/s", "of stream", "Mflop", "of peak", "greater"), lines)


def compile_table(times: list[dict]) -> str:
    lines = [
        _line(
            f"{found['operations']:,} operations",
            _duration(found["seconds"]),
            _duration(found["seconds"] / found["operations"]),
        )
        for found in times
    ]
    return _titled("compile: tracing and compiling a gradient", ("time", "for each"), lines)


def targets_table(targets: list[dict]) -> str:
    cells = [("targets", "mean", "worst", "worst on", "target")]
    for found in targets:
        figures = _figure(found["mean"]), _figure(found["worst"])
        cells.append((f"  {found['measure']}", *figures, found["worst_on"], found["target"]))
    first, fourth = (max(len(line[k]) for line in cells) for k in (0, 3))
    return "\n".join(
        f"{measure:{first}}{mean:>8}{worst:>8}  {name:{fourth}}  {target}".rstrip()
        for measure, mean, worst, name, target in cells
    )


def closing_tables(results: dict) -> list[str]:
    """Return a table for each part that was run, and the targets last."""
    failures = [
        f"{part}: FAILED: {failure.splitlines()[-1]}"
        for part, failure in results["failures"].items()
    ]
    makers = {
        "threads": threads_table,
        "longer": longer_table,
        "tenfold": tenfold_table,
        "roofline": roofline_table,
        "compile": compile_table,
        "targets": targets_table,
    }
    return failures + [make(results[part]) for part, make in makers.items() if results[part]]
