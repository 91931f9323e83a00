"""Results as text."""

from bench.methods import BASELINE, METHODS

LEGEND = f"""\
time        one whole gradient in float64: the fastest round, after compiling
ratio       that time over the time of "{METHODS[BASELINE].label}"; above 1 is slower
error       the largest error over the largest entry, against a gradient derived on paper
first call  tracing, compiling and one call, with empty caches and without the import
~           an estimate: only a sample of the partials was computed, and its time scaled up"""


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
        _line("", "time", "ratio", "error", "first call"),
    ]
    for name, result in row["methods"].items():
        method, sampled = METHODS[name], result["sampled_directions"]
        mark = "~" if sampled else ""
        cells = (
            mark + _duration(result["seconds"]),
            "" if result["ratio"] is None else mark + _figure(result["ratio"]),
            "" if result["error"] is None else f"{result['error']:.1e}",
            "" if method.package == "numpy" else _duration(result["first_call_seconds"]),
        )
        note = f"from {sampled} of {row['parameters']:,} partials" if sampled else ""
        lines.append(_line(method.label, *cells, note=note))
    for name, failure in row["failures"].items():
        lines.append(_line(METHODS[name].label, note=f"FAILED: {failure.splitlines()[-1]}"))
    return "\n".join(lines)


def summary_table(group: str, summary: dict) -> str:
    lines = [
        f'{group}: time over that of "{METHODS[BASELINE].label}", estimates included',
        _line("", "geom. mean", "lowest", "highest", "problems"),
    ]
    for name, ratios in summary.items():
        cells = [_figure(ratios[key]) for key in ("geometric_mean", "lowest", "highest")]
        lines.append(_line(METHODS[name].label, *cells, str(ratios["problems"])))
    return "\n".join(lines)


def growth_table(growth: dict) -> str:
    lines = [
        f'longer: "{METHODS[BASELINE].label}" at ten times the length, over the same in loops',
        _line("", "time", "first call"),
    ]
    lines += [_line(name, *map(_figure, ratios.values())) for name, ratios in growth.items()]
    return "\n".join(lines)
