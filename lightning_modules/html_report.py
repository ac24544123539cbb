"""A run's report as one HTML file that needs no network and no script."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2

from lightning_modules.panels import CURVES, MARGINALS, TREES
from urnng.evaluation.display import headline_rows
from urnng.records import flattened


def _plot(title: str, keys: list[str], history: list[dict[str, float]]) -> str:
    """Return a plot as base-64 SVG. Inline SVG would let the ids of two plots clash."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2, 2.8))
    axes = figure.add_axes((0.17, 0.17, 0.8, 0.72), title=title, xlabel="epoch")
    for key in keys:
        points = [(row["epoch"], row[key]) for row in history if key in row]
        axes.plot(*zip(*points, strict=True), label=key, marker="." if len(points) < 40 else "")
    axes.legend(fontsize=8, frameon=False)
    axes.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    return base64.b64encode(picture.getvalue()).decode()


def render(
    name: str,
    settings: dict[str, Any],
    history: list[dict[str, float]],
    pictures: dict[str, list[str]],
    splits: dict[str, Any],
    warnings: list[str],
    stages: list[list[str]],
) -> str:
    """Return the HTML of a run's report: its warnings, figures, curves, trees and settings."""
    logged = {key for row in history for key in row}
    plots = {
        title: _plot(title, [key for key in keys if key in logged], history)
        for section in CURVES.values()
        for title, keys in section.items()
        if logged.intersection(keys)
    }
    source = Path(__file__).with_name("report.html.jinja").read_text("utf-8")
    return jinja2.Template(source, autoescape=True).render(
        name=name,
        warnings=warnings,
        splits=list(splits),
        figures=headline_rows(splits) if splits else [],
        stages=stages,
        plots=plots,
        trees=pictures.get(TREES),
        marginals=pictures.get(MARGINALS),
        settings=flattened(settings),
    )
