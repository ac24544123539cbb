"""What each cue adds to the vote: `spans` sentence F1 on `valid`, with that cue left out.

python benchmarks/cues.py RUN...    finished runs of experiment=induce, with no gold trees
"""

import json
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

import urnng
from datamodules.preparation import split_sentences
from urnng.evaluation.deletion import deletion_rule
from urnng.evaluation.f1 import sentence_f1s
from urnng.storage.records import SETTINGS, read_record
from urnng_runner.settings import Job
from urnng_runner.teachers import CueTeacher


def ablate(run: Path) -> dict[str, float]:
    settings = read_record(run / SETTINGS)
    del settings["data_fingerprint"]
    teacher = CueTeacher(job := Job(settings))
    vote = teacher.vote([urnng.load(path) for path in sorted(run.glob("stages/grammar-*"))], "cpu")
    valid = [s.tree for s in split_sentences(job.layout(), "valid", job.preparation)]
    gold = [tree for tree in valid if len(teacher.view(tree.words))]
    views, rule = [teacher.view(tree.words) for tree in gold], deletion_rule(valid)
    evidence = vote.evidence(views)

    def f1(without: str | None) -> float:
        weights = vote.weights * [name != without for name in vote.cues]
        scores = (np.tensordot(weights, charts, 1) for charts in evidence)
        trees = (view.best_tree(chart) for view, chart in zip(views, scores, strict=True))
        return fmean(sentence_f1s(gold, trees, rule))

    return {"all": f1(None)} | {f"without {name}": f1(name) for name in vote.cues}


if __name__ == "__main__":
    print(json.dumps({run: ablate(Path(run)) for run in sys.argv[1:]}, indent=2))
