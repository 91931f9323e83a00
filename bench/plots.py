"""Results as pictures: each tool's time over fastad's, and the cost and error of each method."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from bench.methods import BASELINE, METHODS, PEERS

DRAWN = [name for name, method in METHODS.items() if method.threads is None]
COLOURS = {name: f"C{k}" for k, name in enumerate(DRAWN)}
MARKERS = dict(zip([*PEERS, "njit"], "osD^", strict=True))


def _style(name: str) -> dict:
    return {"color": COLOURS[name], "label": METHODS[name].label}


def _draw_cost(axes: Axes, rows: list[dict]) -> None:
    for name in DRAWN:
        found = {row["parameters"]: row["methods"][name] for row in rows if name in row["methods"]}
        if found:
            axes.loglog(list(found), [r["seconds"] for r in found.values()], **_style(name))
        for parameters, result in found.items():
            face = "white" if result["sampled_directions"] else COLOURS[name]
            axes.plot(parameters, result["seconds"], "o", color=COLOURS[name], markerfacecolor=face)
    axes.set(
        title=f"Cost of a gradient: {rows[0]['problem']}",
        xlabel="parameters (hollow points are scaled up from a sample of partials)",
        ylabel="seconds",
    )


def _draw_error(axes: Axes, sweep: dict) -> None:
    for name, errors in sweep["errors"].items():
        axes.loglog(sweep["steps"], errors, **_style(name))
    for name, error in sweep["errors_without_a_step"].items():
        # The two modes often coincide, and one must show through the other.
        axes.axhline(error, linestyle="-" if name == BASELINE else "--", **_style(name))
    axes.set(
        title=f"Error of a gradient: {sweep['problem']}",
        xlabel="relative step",
        ylabel="largest error over largest entry",
    )


def save_cost_and_error(results: dict, path: Path) -> None:
    """The cost panel is left out if the scaling group was not run."""
    scaling = [row for row in results["problems"] if row["group"] == "scaling" and row["methods"]]
    panels = [(_draw_cost, scaling)] if scaling else []
    panels.append((_draw_error, results["step_sweep"]))
    figure = Figure(figsize=(6.5 * len(panels), 5), layout="constrained")
    for position, (draw, data) in enumerate(panels, start=1):
        axes = figure.add_subplot(1, len(panels), position)
        draw(axes, data)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=130)


def comparable(rows: list[dict]) -> list[dict]:
    """Return the rows that `save_ratios` draws."""
    return [
        row
        for row in rows
        if row["group"] not in ("scaling", "longer")
        and BASELINE in row["methods"]
        and MARKERS.keys() & row["methods"].keys()
    ]


def save_ratios(rows: list[dict], path: Path) -> None:
    figure = Figure(figsize=(7.5, 1.4 + 0.22 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    axes.axvline(1, **_style(BASELINE))
    for name, marker in MARKERS.items():
        places = [k for k, row in enumerate(rows) if name in row["methods"]]
        if places:
            ratios = [rows[k]["methods"][name]["ratio"] for k in places]
            axes.plot(ratios, places, marker, markersize=5, **_style(name))
    for k in range(1, len(rows)):
        if rows[k]["group"] != rows[k - 1]["group"]:
            axes.axhline(k - 0.5, color="0.4", linewidth=0.6)
    axes.set_yticks(range(len(rows)), [f"{row['group']}: {row['problem']}" for row in rows])
    axes.set(
        xscale="log",
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="time over fastad's (right of the line is slower)",
    )
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(labelsize="small")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)
