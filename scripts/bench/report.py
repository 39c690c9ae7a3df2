"""Tables and the chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .cases import Case

COLOURS = {"Weir": "#0b6fb8", "redis-cell": "#d9822b", "Lua": "#8a63b8", "native": "#8c8c8c"}


def cell(value: object) -> str:
    if isinstance(value, float) and value < 20:
        return f"{value:.2f}"
    return f"{value:,.0f}" if isinstance(value, int | float) else str(value)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n| --- |{' --: |' * (len(columns) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


def chart(ratios: dict[Case, float], server: str, path: Path) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "weir"}):
        figure = Figure(figsize=(8, 1 + 0.27 * len(ratios)), layout="constrained")
        axes = figure.subplots()
        names, colours = [case.name for case in ratios], [COLOURS[case.by] for case in ratios]
        axes.bar_label(
            axes.barh(names, list(ratios.values()), color=colours), fmt="%.2f", padding=3
        )
        axes.margins(x=0.08, y=0.01)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlabel(
            f"Server instructions per call against SET PX, on {server} (less is better)"
        )
        keys = [Patch(color=colour, label=label) for label, colour in COLOURS.items()]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys), frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
