"""The headline table of a study, as cells or as Markdown, CSV or LaTeX."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from urnng.evaluation import figure_names
from urnng.evaluation.reports.study import PROTOCOLS
from urnng.text.formulas import inert

_TITLES = {
    figure_names.PERPLEXITY: "perplexity",
    figure_names.PERPLEXITY_WITH_END: "with end",
    figure_names.PERPLEXITY_RUNNING_TEXT: "running text",
    figure_names.KL: "KL",
    **{
        f"{figure_names.F1[protocol]}{trees and '_'}{trees}": title
        for protocol in PROTOCOLS
        for trees, title in ({"": f"{protocol} F1"} | figure_names.TRIVIAL).items()
    },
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
_LABELS = ("model", "data", "settings", "supervised_by", "split", "punctuation", "seeds")


def _label(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return str(len(value))
    return {True: "yes", False: "no", None: "-"}.get(value, value)


def shown_spread(figure: Mapping[str, Any] | None) -> str:
    """Return a figure's mean, with its standard deviation if it has one."""
    if figure is None:
        return "-"
    return f"{figure['mean']:.1f}" + ("" if figure["sd"] is None else f" ± {figure['sd']:.1f}")


def _outdone(rows: list[dict[str, Any]]) -> set[str]:
    """Return the baselines that are in no row the best. Right-branching is always shown."""
    hidden = set()
    for f1 in (figure_names.F1[protocol] for protocol in PROTOCOLS):
        trivial = [f"{f1}_{trees}" for trees in figure_names.TRIVIAL]
        means = ({n: r["figures"].get(n, {}).get("mean", 0) for n in trivial} for r in rows)
        hidden |= {*trivial[1:]} - {max(mean, key=mean.__getitem__) for mean in means}
    return hidden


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


def _columns(rows: list[dict[str, Any]], settings: bool) -> tuple[list[str], list[str], list[str]]:
    """Return the labels, figures and extras that some row has."""
    labels = [n for n in _LABELS if n == "punctuation" or any(row[n] for row in rows)]
    names = [n for n in [*_TITLES, "minutes"] if any(n in row["figures"] for row in rows)]
    return (
        [name for name in labels if settings or name != "settings"],
        [name for name in names if name not in _outdone(rows)],
        [name for name in _EXTRA_TITLES if any(_extras(row)[name] is not None for row in rows)],
    )


def results_table(report: Mapping[str, Any], settings: bool = True) -> list[list[str]]:
    """Return the output of `study.summarise` as a header and rows of text.

    If `settings` is false, the column of the settings that differ between rows is left out.
    """
    labels, names, last = _columns(report["rows"], settings)
    titles = _TITLES | _EXTRA_TITLES | {"supervised_by": "supervised by"}
    table = [[titles.get(name, name) for name in [*labels, *names, *last]]]
    for row in report["rows"]:
        extras = [_extras(row)[name] for name in last]
        table.append([_label(row[name]) for name in labels])
        table[-1] += [shown_spread(row["figures"].get(name)) for name in names]
        table[-1] += ["-" if extra is None else str(round(extra, 1)) for extra in extras]
    return table


def _as_csv(rows: list[dict[str, Any]], settings: bool) -> str:
    labels, names, last = _columns(rows, settings)
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow([*labels, *(f"{name}{end}" for name in names for end in ("", "_sd")), *last])
    for row in rows:
        figures = [row["figures"].get(name, {}).get(x) for name in names for x in ("mean", "sd")]
        cells = ["" if row[name] is None else inert(_label(row[name])) for name in labels]
        table.writerow([*cells, *figures, *map(_extras(row).get, last)])
    return text.getvalue().rstrip("\n")


def results(report: Mapping[str, Any], style: str, settings: bool = True) -> str:
    """Return `results_table` in a `style`: markdown, latex, or csv, which is not rounded."""
    if style == "csv":
        return _as_csv(report["rows"], settings)
    headers, *cells = results_table(report, settings)
    if style == "markdown":
        cells = [[re.sub(r"[\\|<>*`\[]", r"\\\g<0>", cell) for cell in row] for row in cells]
        return tabulate(cells, headers, "github", disable_numparse=True)
    labels, names, _ = _columns(report["rows"], settings)
    sides = ["left"] * len(labels) + ["right" for name in names if name != "minutes"]
    headers, *cells = (row[: len(sides)] for row in [headers, *cells])  # so that it fits a page
    text = tabulate(cells, headers, "latex_booktabs", disable_numparse=True, colalign=sides)
    return text.replace("±", r"$\pm$")
