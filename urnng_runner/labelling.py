"""The pipeline stages that write a tree for each training sentence, by a vote or by a parser."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from datamodules.corpus import Corpus
from datamodules.preparation import training_sentences
from urnng.evaluation.f1 import f1_figures, tally_f1
from urnng.model import load
from urnng.storage.records import FINGERPRINT
from urnng.system.atomic import replacing, write_json
from urnng_runner.fit import load_inputs
from urnng_runner.launch.placement import find_placement
from urnng_runner.launch.workers import Task, run_tasks
from urnng_runner.run_folder import RunFolder
from urnng_runner.settings import Job, Settings
from urnng_runner.teachers import GrammarTeacher, Parser, teacher_for

TREES, GOLD = "trees.mrg", "gold_sentences.json"  # files in the stage's folder
VOTE, PARSE = "vote", "parse"  # the names of the two stages' folders
_AT_ONCE = 1000  # sentences


def _chunks(sentences: Iterable[tuple[str, ...]]) -> Iterator[list[tuple[str, ...]]]:
    remaining = iter(sentences)
    while chunk := list(islice(remaining, _AT_ONCE)):
        yield chunk


def _write_trees(
    job: Job, corpus: Corpus, teacher: GrammarTeacher, models: list[Path], run: RunFolder
) -> None:
    """Write the stage's trees, then measure its F1 on the validation split.

    The validation split's gold trees are used only for that figure, after the trees are written.
    """
    start, settings, total = time.monotonic(), job.settings, len(corpus.lengths)
    device = str(find_placement(settings["trainer"]).device)
    corpus.leave_gold_unscored(teacher.gold_sentences)
    loaded = [load(folder, device) for folder in models]
    described: dict[str, Any] = {"model": {"name": run.path.name}}
    parse: Parser
    if run.path.name == VOTE:
        parse, count = teacher.parser(loaded, device), min(total, teacher.vote_on or total)
        described["model"]["grammars"] = len(models)
    else:
        parse, count = loaded[0].parse, total
    chosen = np.random.default_rng(job.seed).permutation(total) < count
    sentences = zip(training_sentences(job.layout(), job.preparation), chosen, strict=True)
    with (
        replacing(run.path / TREES) as file,
        tqdm(desc=run.path.name, total=count, disable=None) as bar,
    ):
        for chunk in _chunks(sentence.words for sentence, wanted in sentences if wanted):
            file.write("".join(f"{tree}\n" for tree in parse(chunk)).encode())
            bar.update(len(chunk))
    figures, minutes = {}, (time.monotonic() - start) / 60
    if teacher.gold_sentences:
        write_json(run.path / GOLD, {"sentences": sorted(teacher.gold_sentences)})
    if gold := [s.tree for s in corpus.held_out("valid") if s.tree]:
        ours = (tree for chunk in _chunks(t.words for t in gold) for tree in parse(chunk))
        figures["f1"] = f1_figures(tally_f1(zip(gold, ours, strict=True)))
    described |= {"seed": job.seed, "data": settings["data"], FINGERPRINT: corpus.fingerprint}
    write_json(run.settings, described | ({"uses": teacher.uses} if teacher.uses else {}))
    write_json(run.metrics, {"valid": figures, "training": {"minutes": minutes}})


def label_in_worker(settings: Settings, models: list[str], folder: str) -> None:
    """Write the trees in a process of its own, which gives the GPU back when it ends."""
    job, paths = Job(settings), list(map(Path, models))
    _write_trees(job, load_inputs(job)[0], teacher_for(job), paths, RunFolder(folder))


def label(
    job: Job, corpus: Corpus, teacher: GrammarTeacher, models: list[Path], folder: Path
) -> None:
    """Write the trees of the stage in `folder`, unless it has finished.

    `models` are the folders of the grammars that vote, or of the one parser.
    """
    run = RunFolder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # any other rank waits here
        if run.metrics.exists():
            return
        if find_placement(job.settings["trainer"]).workers:
            given = [job.settings, list(map(str, models)), str(folder)]
            run_tasks([Task(f"{__name__}:label_in_worker", given, job.settings["run_dir"])], [{}])
        else:
            _write_trees(job, corpus, teacher, models, run)
