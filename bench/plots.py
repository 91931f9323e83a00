"""Results as a picture: cost against the number of parameters, and error against the step."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.methods import BASELINE, METHODS

COLOURS = {name: f"C{k}" for k, name in enumerate(METHODS)}


def _style(name: str) -> dict:
    return {"color": COLOURS[name], "label": METHODS[name].label}


def _draw_cost(axes: Axes, rows: list[dict]) -> None:
    for name in METHODS:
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


def save_plot(results: dict, path: Path) -> None:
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
