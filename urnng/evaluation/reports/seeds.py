"""Compares runs that differ only in their seed, using the trees and scores that they saved."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any

from urnng.evaluation.f1 import sentence_f1s
from urnng.evaluation.significance import bootstrap_interval
from urnng.storage.records import read_record, scores_path, trees_path
from urnng.text.reader import Reader


def self_f1(runs: Sequence[Path], split: str) -> float | None:
    """Return how well the runs agree: the mean `spans` sentence F1 between each pair's trees.

    Return None unless there are at least two runs and all of them saved their trees.
    """
    paths = [trees_path(run, split) for run in runs]
    if len(runs) < 2 or not all(path.exists() for path in paths):
        return None
    files = [{s.words: s.tree for s in Reader("trees").read(path)} for path in paths]
    # Runs that were given different gold trees left different sentences out.
    shared = [s.words for s in Reader("trees").read(paths[0]) if all(s.words in f for f in files)]
    trees: list[list[Any]] = [[file[words] for words in shared] for file in files]
    scores = [f for a, b in combinations(trees, 2) for f in sentence_f1s(a, b, "form")]
    return fmean(scores) if scores else None


def f1_interval(runs: Sequence[Path], split: str, means: Sequence[float]) -> dict[str, Any] | None:
    """Return a 95% bootstrap interval of the runs' mean `spans` sentence F1.

    Seeds and sentences are both resampled if every run saved a score for each sentence. Otherwise
    only `means`, one F1 for each run, is resampled, and a single run gives None. The result's
    `redrawn` says which was done.
    """
    paths = [scores_path(run, split) for run in runs]
    scores = [read_record(path)["spans_sentence_f1"] for path in paths if path.exists()]
    if len(scores) == len(runs) and len(set(map(len, scores))) == 1:
        redrawn = "seeds and sentences" if len(runs) > 1 else "sentences"
    elif len(runs) > 1:
        scores, redrawn = [[mean] for mean in means], "seeds"
    else:
        return None
    low, high = bootstrap_interval(scores)
    return {"low": low, "high": high, "redrawn": redrawn}
