"""Formats the table of `urnng report` as Markdown, CSV or LaTeX."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from urnng import figure_names

_TITLES = {
    figure_names.PERPLEXITY: "perplexity",
    figure_names.PERPLEXITY_WITH_END: "with end",
    figure_names.PERPLEXITY_RUNNING_TEXT: "running text",
    figure_names.KL: "KL",
    figure_names.F1["spans"]: "spans F1",
    figure_names.RIGHT_BRANCHING_F1["spans"]: "right-branching",
    "f1_spans_left_branching": "left-branching",
    figure_names.F1["evalb"]: "evalb F1",
    figure_names.RIGHT_BRANCHING_F1["evalb"]: "right-branching",
    figure_names.LABELLED_F1: "labelled F1",
}
_EXTRA_TITLES = {
    "gold_trees": "gold trees",
    "f1_spans_best": "spans F1, best seed",
    "f1_spans_chosen": "spans F1, seed by perplexity",
    "f1_spans_low": "95% from",
    "f1_spans_high": "to",
    "self_f1": "self-F1",
}
_LABELS = ("model", "data", "settings", "split", "punctuation", "seeds")


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return str(len(value))
    return {True: "yes", False: "no"}.get(value, value)


def _spread(figure: Mapping[str, Any] | None, sign: str) -> str:
    if figure is None:
        return "-"
    return f"{figure['mean']:.1f}" + ("" if figure["sd"] is None else f" {sign} {figure['sd']:.1f}")


def _left_leads(row: Mapping[str, Any]) -> bool:
    left, right = (row["figures"].get(f"f1_spans_{side}_branching") for side in ("left", "right"))
    return bool(left and right and left["mean"] > right["mean"])


def _extras(row: Mapping[str, Any]) -> dict[str, float | None]:
    """Return a row's values for the last columns. Each is shown only if some row has a value."""
    several = len(row["seeds"]) > 1
    f1, interval = row["figures"].get("f1_spans", {}), row["f1_spans_interval"] or {}
    return {
        "gold_trees": row["gold_trees"] or None,
        "f1_spans_best": f1.get("best") if several else None,
        "f1_spans_chosen": f1.get("chosen") if several else None,
        "f1_spans_low": interval.get("low"),
        "f1_spans_high": interval.get("high"),
        "self_f1": row["self_f1"],
    }


def results(report: Mapping[str, Any], style: str, settings: bool = True) -> str:
    """Return the output of `report.summarise` as a table in `style`: markdown, csv or latex.

    If `settings` is false, the column of the settings that differ between rows is left out.
    """
    rows = report["rows"]
    names = list(dict.fromkeys(n for n in [*_TITLES, "minutes"] for r in rows if n in r["figures"]))
    if not any(map(_left_leads, rows)):
        names = [name for name in names if name != "f1_spans_left_branching"]
    extras = list(map(_extras, rows))
    last = [name for name in _EXTRA_TITLES if any(extra[name] is not None for extra in extras)]
    settings = settings and any(row["settings"] for row in rows)
    labels = [name for name in _LABELS if name != "settings" or settings]
    cells = [[_label(row[name]) for name in labels] for row in rows]
    if style == "csv":
        text = io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow([*labels, *(f"{name}{end}" for name in names for end in ("", "_sd")), *last])
        for start, row, extra in zip(cells, rows, extras, strict=True):
            figures = [row["figures"].get(name, {}) for name in names]
            start += [figure.get(part) for figure in figures for part in ("mean", "sd")]
            table.writerow([*start, *map(extra.get, last)])
        return text.getvalue().rstrip("\n")
    for start, row, extra in zip(cells, rows, extras, strict=True):
        if style == "markdown":
            start[:] = [re.sub(r"[\\|<>*`\[]", r"\\\g<0>", cell) for cell in start]
        start += [_spread(row["figures"].get(name), "±") for name in names]
        start += ["-" if (x := extra[name]) is None else str(round(x, 1)) for name in last]
    headers = [*labels, *((_TITLES | _EXTRA_TITLES).get(name, name) for name in [*names, *last])]
    if style == "markdown":
        return tabulate(cells, headers, "github", disable_numparse=True)
    return tabulate(cells, headers, "latex_booktabs", disable_numparse=True).replace("±", r"$\pm$")
