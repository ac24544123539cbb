"""Gathers finished runs into the rows of `urnng report`, with the mean and spread over seeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from urnng import figure_names
from urnng.errors import InputError
from urnng.evaluation.seeds import f1_interval, self_f1
from urnng.records import (
    EXTENSION,
    FAILURE,
    FINGERPRINT,
    METRICS,
    PARENT,
    SETTINGS,
    STAGES,
    flattened,
    identifying_settings,
    read_record,
    unset_value,
)

_LOCATIONS = tuple(f"data.{key}" for key in ("root", "url", "train", "valid", "test", "trees"))
_FIGURES = {
    figure_names.PERPLEXITY: figure_names.PERPLEXITY,
    figure_names.PERPLEXITY_WITH_END: figure_names.PERPLEXITY_WITH_END,
    figure_names.PERPLEXITY_RUNNING_TEXT: figure_names.PERPLEXITY_RUNNING_TEXT,
    figure_names.KL: figure_names.KL,
    figure_names.F1["spans"]: "f1.spans.sentence_f1",
    figure_names.RIGHT_BRANCHING_F1["spans"]: "f1.baselines.right_branching.spans.sentence_f1",
    "f1_spans_left_branching": "f1.baselines.left_branching.spans.sentence_f1",
    figure_names.F1["evalb"]: "f1.evalb.f1",
    figure_names.RIGHT_BRANCHING_F1["evalb"]: "f1.baselines.right_branching.evalb.f1",
    figure_names.LABELLED_F1: "f1.labelled.f1",
}


def _is_staged(folder: Path) -> bool:
    return folder.name.startswith(EXTENSION)


def _find(folders: Sequence[Path]) -> list[Path]:
    runs: dict[Path, Path] = {}
    for folder in folders:
        found = sorted(p.parent for name in (SETTINGS, FAILURE) for p in folder.rglob(name))
        if not found:
            raise InputError(
                f"{folder}: there is no run here. Give a run_dir, or a folder of them."
            )
        # A pipeline is one row among other runs, and shows its stages when it is named itself.
        stages = {run / STAGES for run in found if run != folder}
        runs |= {
            run.resolve(): run for run in found if run.parent not in stages and not _is_staged(run)
        }
    return list(runs.values())


def _spread(name: str, values: list[Any], chosen: int) -> dict[str, Any]:
    """Return a figure's mean and standard deviation over seeds.

    An F1 or a perplexity also gets `best`, its best value, and `chosen`, its value in the run with
    the lowest validation perplexity.
    """
    deviation = statistics.stdev(values) if len(values) > 1 else None
    spread = {"mean": statistics.fmean(values), "sd": deviation}
    if name.startswith(("f1", "perplexity")):
        spread |= {
            "best": (max if name.startswith("f1") else min)(values),
            "chosen": values[chosen],
        }
    return spread


def _repeats(run: Path, other: Path, metrics: dict[Path, Any]) -> bool:
    """Return whether two runs with the same settings and seed are really the same run.

    They may not be, if they started from models that were trained with different seeds.
    """
    parents = {read_record(folder / SETTINGS).get("init_from") for folder in (run, other)}
    return len(parents) == 1 or metrics[run]["valid"] == metrics[other]["valid"]


def _varied(settings: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings in which a row differs from some comparable row."""
    varied = {
        key: value
        for key, value in settings.items()
        if any(
            other.get(key, unset_value(key, value)) != value
            for other in others
            if _alike(key, settings, other)
        )
    }
    explained = any(key.startswith("data.") for key in varied)
    return {key: value for key, value in varied.items() if key != FINGERPRINT or not explained}


def _alike(key: str, one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Return whether it makes sense to compare two runs on the setting `key`.

    Data settings are compared only within one corpus, and training settings only within one model.
    """
    if key in _LOCATIONS and one.get(FINGERPRINT, 0) == other.get(FINGERPRINT, 1):
        return False
    if key.startswith("data"):
        return one["data.name"] == other["data.name"]
    own = key.startswith(("model.name", "model._target_", "objective.", "optim.", "init_from"))
    return not own or one["model.name"] == other["model.name"]


def summarise(folders: Sequence[Path], split: str | None = None) -> dict[str, Any]:
    """Return a row of figures for each group of runs under `folders` that differ only in `seed`.

    The result has `rows`, and `left_out`, which gives the reason for each run that is in no row.
    The spread is the sample standard deviation. `split` defaults to test if every run has one, and
    otherwise to valid.
    """
    finished, left_out = {}, {}
    for run in _find(folders):
        if not (run / METRICS).exists():
            failed = (run / FAILURE).exists()
            left_out[str(run)] = (
                f"failed: {read_record(run / FAILURE)['error']}" if failed else "unfinished"
            )
        elif (split or "valid") in (metrics := read_record(run / METRICS)):
            finished[run] = metrics
        else:
            left_out[str(run)] = f"it has no {split} split"
    if not finished:
        raise InputError(f"No run has figures to report. {': '.join(min(left_out.items()))}")
    split = split or ("test" if all("test" in m for m in finished.values()) else "valid")

    groups: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    shown: dict[str, dict[str, Any]] = {}
    for run in finished:
        settings = identifying_settings(read_record(run / SETTINGS))
        seed = settings.pop("seed")
        if PARENT in settings:  # each seed may start from its own run of one recipe
            del settings["init_from"]
        # The fingerprint identifies the data, so the path that it was read from does not count.
        recipe = {
            k: v for k, v in settings.items() if k not in _LOCATIONS or FINGERPRINT not in settings
        }
        shown.setdefault(key := json.dumps(recipe, sort_keys=True), settings)
        if same := [r for s, r in groups[key] if s == seed and _repeats(run, r, finished)]:
            left_out[str(run)] = f"it repeats {same[0]}, seed and all"
        else:
            groups[key].append((seed, run))
    everything = list(shown.values())
    rows = []
    for settings, group in zip(everything, groups.values(), strict=True):
        runs = [run for _, run in group]
        valid = [finished[run]["valid"].get(figure_names.PERPLEXITY_WITH_END, 0) for run in runs]
        chosen = valid.index(min(valid))
        flat = [flattened(finished[run][split]) for run in runs]
        columns = {name: [figures.get(key) for figures in flat] for name, key in _FIGURES.items()}
        times = [finished[run]["training"] for run in runs]
        columns["minutes"] = [t["minutes"] + t.get("earlier_stages_minutes", 0) for t in times]
        f1s: list[Any] = columns["f1_spans"]
        rows.append(
            {
                "model": settings["model.name"],
                "data": settings["data.name"],
                "settings": _varied(settings, everything),
                "split": split,
                "punctuation": settings["data.keep_punctuation"],
                "seeds": sorted(seed for seed, _ in group),
                "runs": [str(run) for run in runs],
                "gold_trees": settings.get("uses.gold_trees", 0),
                "figures": {n: _spread(n, c, chosen) for n, c in columns.items() if None not in c},
                "self_f1": self_f1(runs, split),
                "f1_spans_interval": None if None in f1s else f1_interval(runs, split, f1s),
            }
        )
    return {"rows": rows, "left_out": left_out}
