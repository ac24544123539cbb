"""Finds the finished runs under some folders, and groups those that differ only in their seed."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from urnng.errors import InputError
from urnng.evaluation import figure_names as names
from urnng.evaluation.reports.runs import Run, Seeds, Spread, spread
from urnng.evaluation.reports.seeds import f1_interval, self_f1
from urnng.storage.records import (
    EXTENSION,
    FAILURE,
    FINGERPRINT,
    PARENT,
    SETTINGS,
    STAGES,
    is_run,
    portable,
    read_record,
)

_SPLITS = tuple(f"data.{key}" for key in ("root", "url", "train", "valid", "test"))
_LOCATIONS = (*_SPLITS, "data.trees")
_OPTIONAL = ("optim.", "objective.")  # a run of the same model that lacks such a key has it unset
_LANGUAGE = (names.PERPLEXITY, names.PERPLEXITY_WITH_END, names.PERPLEXITY_RUNNING_TEXT, names.KL)
PROTOCOLS = ("spans", "evalb")
_FIGURES = (  # each figure's name in a row, and its path under a split in metrics.json
    {name: name for name in _LANGUAGE}
    | {names.F1[protocol]: f"f1.{names.HEADLINE_F1[protocol]}" for protocol in PROTOCOLS}
    | {
        f"{names.F1[protocol]}_{trees}": f"f1.baselines.{trees}.{names.HEADLINE_F1[protocol]}"
        for protocol in PROTOCOLS
        for trees in names.TRIVIAL
    }
    | {names.LABELLED_F1: "f1.labelled.f1"}
)


@dataclass
class Study:
    """Groups of runs to compare on one split, and the reason for each run that is in none."""

    groups: list[Seeds]
    split: str
    left_out: dict[Path, str] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run, split: str | None = None) -> "Study":
        """Return the study of a single run, which need not have finished."""
        return cls([Seeds([run])], split or _usual_split([run]))

    def by_corpus(self) -> list[list[Seeds]]:
        """Return the groups in lists, each of which was scored on one corpus."""
        corpora: list[list[Seeds]] = []
        for group in self.groups:
            same = next((c for c in corpora if any(_one_corpus(group, g) for g in c)), None)
            if same is None:
                corpora.append(same := [])
            same.append(group)
        return corpora


def _one_corpus(one: Seeds, other: Seeds) -> bool:
    a, b = one.settings, other.settings
    same_files = all(a.get(key) == b.get(key) for key in ("data.name", *_SPLITS))
    return same_files or a.get(FINGERPRINT, 0) == b.get(FINGERPRINT, 1)


def _usual_split(runs: Sequence[Run]) -> str:
    return names.TEST if all(names.TEST in run.metrics for run in runs) else names.VALID


def _is_staged(folder: Path) -> bool:
    return folder.name.startswith(EXTENSION)


def _find(folders: Sequence[Path]) -> list[Path]:
    runs: dict[Path, Path] = {}
    for folder in folders:
        found = sorted(p.parent for name in (SETTINGS, FAILURE) for p in folder.rglob(name))
        found = [run for run in found if is_run(run) or (run / FAILURE).exists()]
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


def _repeats(run: Run, other: Run) -> bool:
    """Return whether two runs with the same settings are really the same run.

    Even with one seed they may not be, if they started from models with different seeds.
    """
    seed, parent = (run.settings.get(k) == other.settings.get(k) for k in ("seed", "init_from"))
    return seed and (parent or run.metrics[names.VALID] == other.metrics[names.VALID])


def _varied(settings: dict[str, Any], others: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the settings in which a row differs from some comparable row."""
    varied = {
        key: value
        for key, value in settings.items()
        if any(
            other.get(key, None if key.startswith(_OPTIONAL) else value) != value
            for other in others
            if _alike(key, settings, other)
        )
    }
    explained = {FINGERPRINT} if any(key.startswith("data.") for key in varied) else set()
    explained.add("data.name")  # the table has a column for the corpus
    return {key: value for key, value in varied.items() if key not in explained}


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


def gather(folders: Sequence[Path], split: str | None = None) -> Study:
    """Return the finished runs under `folders`, in groups that differ only in `seed`.

    `split` defaults to test if every run has one, and otherwise to valid.
    """
    finished, left_out = [], {}
    for run in map(Run, _find(folders)):
        if (split or names.VALID) in run.metrics:
            finished.append(run)
        elif run.metrics:
            left_out[run.folder] = f"it has no {split} split"
        elif (failure := run.folder / FAILURE).exists():
            left_out[run.folder] = f"failed: {read_record(failure)['error']}"
        else:
            left_out[run.folder] = "unfinished"
    if not finished:
        raise InputError("No run has figures to report. {}: {}".format(*min(left_out.items())))

    groups: dict[str, list[Run]] = defaultdict(list)
    shown: dict[str, dict[str, Any]] = {}
    for run in finished:
        # Each seed may start from its own run of one recipe.
        own = ("seed", *["init_from"] * (PARENT in run.settings))
        settings = {key: value for key, value in run.settings.items() if key not in own}
        # The fingerprint identifies the data, so the path that it was read from does not count.
        recipe = {
            k: v for k, v in settings.items() if k not in _LOCATIONS or FINGERPRINT not in settings
        }
        shown.setdefault(key := json.dumps(recipe, sort_keys=True), settings)
        if same := [other for other in groups[key] if _repeats(run, other)]:
            left_out[run.folder] = f"it repeats another run, seed and all: {same[0].folder}"
        else:
            groups[key].append(run)
    seeds = [Seeds(runs, _varied(shown[key], [*shown.values()])) for key, runs in groups.items()]
    return Study(seeds, split or _usual_split(finished), left_out)


def _figures(group: Seeds, split: str) -> dict[str, Spread]:
    """Return each figure's spread over the seeds.

    An F1 or a perplexity also gets `best`, its best value, and `chosen`, its value in the run with
    the lowest validation perplexity.
    """
    figures = {}
    for name, path in _FIGURES.items():
        key = f"{split}.{path}"
        values = [run.figures.get(key) for run in group.runs]
        if figure := spread(values):
            best: Any = max if name.startswith("f1") else min
            ranked = {"best": best(values), "chosen": group.chosen.figures[key]}
            figures[name] = figure | (ranked if name != names.KL else {})
    times = [run.metrics["training"] for run in group.runs]
    minutes = spread([t["minutes"] + t.get("earlier_stages_minutes", 0) for t in times])
    return figures | ({"minutes": minutes} if minutes else {})


def _shown(group: Seeds, groups: list[Seeds]) -> dict[str, Any]:
    """Return a row's settings, with paths cut to their last names if that confuses no rows."""
    distinct = [{str(cut(other.varied)) for other in groups} for cut in (portable, dict)]
    return portable(group.varied) if len(distinct[0]) == len(distinct[1]) else group.varied


def summarise(study: Study) -> dict[str, Any]:
    """Return a study as `urnng report --json` prints it: `rows` of figures, and `left_out`."""
    rows, split = [], study.split
    for group in study.groups:
        settings, folders = group.settings, [run.folder for run in group.runs]
        key = f"{split}.{_FIGURES[names.F1['spans']]}"
        f1s: list[Any] = [run.figures.get(key) for run in group.runs]
        rows.append(
            {
                "model": settings["model.name"],
                "data": group.corpus,
                "settings": _shown(group, study.groups),
                "split": split,
                "punctuation": settings["data.keep_punctuation"],
                "seeds": sorted(run.settings["seed"] for run in group.runs),
                "runs": list(map(str, folders)),
                "gold_trees": settings.get("uses.gold_trees", 0),
                "supervised_by": group.runs[0].supervised_by,
                "made_with": sorted({run.made_with for run in group.runs} - {""}),
                "figures": _figures(group, split),
                "self_f1": self_f1(folders, split),
                "f1_spans_interval": None if None in f1s else f1_interval(folders, split, f1s),
            }
        )
    return {"rows": rows, "left_out": {str(run): why for run, why in study.left_out.items()}}
