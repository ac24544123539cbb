"""The induction pipelines: grammars, a vote, an RNNG on the voted trees, and then the ELBO.

Every stage but the vote is an ordinary run, so one that has finished is skipped and one that was
cut off resumes. The last is the run folder itself.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from datamodules.corpus import Corpus
from datamodules.preparation import training_sentences
from lightning_modules.progress import say
from urnng.arguments import checked_value, refuse_unknown
from urnng.atomic import replacing, write_json
from urnng.errors import InputError
from urnng.evaluation.f1 import f1_figures, tally_f1
from urnng.model import Model, load
from urnng.records import FINGERPRINT, RANKS
from urnng_runner.fit import load_inputs
from urnng_runner.grammars import train_grammars
from urnng_runner.job import failures_recorded, run_job
from urnng_runner.loggers import in_group
from urnng_runner.placement import find_placement
from urnng_runner.run_folder import RunFolder
from urnng_runner.settings import Job, Settings
from urnng_runner.teachers import GrammarTeacher, teacher_for
from urnng_runner.workers import Task, run_tasks

_REPLACED, _MERGED = ("model", "objective", "optim"), ("data", "trainer", "evaluation")
_UNSHARED = ("optimizer", "scheduler", "callbacks")  # a stage has only its own
_SEEDS_APART = 1000  # between the grammars of one `seed` and those of the next
_TREES, _GOLD = "trees.mrg", "gold_sentences.json"  # in the vote's folder
_SENTENCES_SEEN = 28_000  # by a stage whose epochs are left to the size of the text
_AT_ONCE = 1000  # sentences voted on


@contextmanager
def _within(stage: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the stage whose keys begin induce.{stage}: {error}") from None


def _stage(settings: Settings, name: str, folder: Path, sentences: int) -> Settings:
    """The last stage's settings under those of `induce.NAME`."""
    own = checked_value(dict[str, dict[str, Any]], settings["induce"].get(name), f"induce.{name}")
    refuse_unknown(own, [*_REPLACED, *_MERGED, *_UNSHARED], f"induce.{name}.")
    stage = {
        key: value for key, value in settings.items() if key not in ("induce", *_UNSHARED)
    } | own
    # Raising a limit must not retrain a stage whose results a later one has already used.
    shared = settings | {"trainer": settings["trainer"] | {"max_steps": -1, "max_time": None}}
    stage |= {key: shared[key] | own.get(key, {}) for key in _MERGED}
    lengths = [section["data"]["max_length"] for section in (settings, stage)]
    stage["data"]["max_length"] = min(filter(None, lengths), default=None)
    if stage["trainer"]["max_epochs"] is None:  # q needs a number of steps to learn the vote
        stage["trainer"]["max_epochs"] = min(max(3, math.ceil(_SENTENCES_SEEN / sentences)), 12)
    stage["run_dir"] = str(folder)
    stage["logger"] = in_group(stage["logger"], Path(settings["run_dir"]).name)
    with _within(name):
        Job(stage)
    return stage


def _chunks(sentences: Iterable[tuple[str, ...]]) -> Iterator[list[tuple[str, ...]]]:
    remaining = iter(sentences)
    while chunk := list(islice(remaining, _AT_ONCE)):
        yield chunk


def _vote(
    job: Job, corpus: Corpus, teacher: GrammarTeacher, grammars: list[Path], run: RunFolder
) -> None:
    """Write the training sentences' trees. Held-out gold trees enter only the figures after."""
    start, settings = time.monotonic(), job.settings
    device = str(find_placement(settings["trainer"]).device)
    corpus.leave_gold_unscored(teacher.gold_sentences)
    parse = teacher.parser([load(folder, device) for folder in grammars], device)
    training = (sentence.words for sentence in training_sentences(job.layout(), job.preparation))
    bar = tqdm(desc="voting", total=len(corpus.lengths), disable=None)
    with replacing(run.path / _TREES) as file, bar:
        for chunk in _chunks(training):
            file.write("".join(f"{tree}\n" for tree in parse(chunk)).encode())
            bar.update(len(chunk))
    figures, minutes = {}, (time.monotonic() - start) / 60
    if teacher.gold_sentences:
        write_json(run.path / _GOLD, {"sentences": sorted(teacher.gold_sentences)})
    if gold := [s.tree for s in corpus.held_out("valid") if s.tree]:
        voted = (tree for chunk in _chunks(t.words for t in gold) for tree in parse(chunk))
        figures["f1"] = f1_figures(tally_f1(zip(gold, voted, strict=True)))
    described = {"seed": job.seed, "data": settings["data"], FINGERPRINT: corpus.fingerprint}
    described |= {"model": {"name": "vote", "grammars": len(grammars)}}
    write_json(run.settings, described | ({"uses": teacher.uses} if teacher.uses else {}))
    write_json(run.metrics, {"valid": figures, "training": {"minutes": minutes}})


def vote_in_worker(settings: Settings, grammars: list[str], folder: str) -> None:
    """Vote in a process of its own, which gives the GPU back when it ends."""
    job = Job(settings)
    _vote(job, load_inputs(job)[0], teacher_for(job), list(map(Path, grammars)), RunFolder(folder))


def induce(settings: Settings) -> float:
    job, run = Job(settings), RunFolder(settings["run_dir"])
    for key, value in [("init_from", settings["init_from"]), ("data.trees", job.trees)]:
        if value:
            raise InputError(f"model=induce starts from the text alone. Drop {key}.")
    if job.optimisation.follows_run:
        raise InputError("recipe=fast is for single runs, and a pipeline has its own. Drop it.")
    corpus, network = load_inputs(job)
    job.module(Model(network, corpus.vocabulary))  # refuse the last stage now, if at all
    teacher = teacher_for(job)
    job.callbacks()
    placement = find_placement(settings["trainer"])
    count, voting, parser = teacher.grammars, RunFolder(run.stages / "vote"), run.stages / "rnng"
    grammars = [run.stages / f"grammar-{number}" for number in range(1, count + 1)]
    first = [_stage(settings, "grammar", folder, len(corpus.lengths)) for folder in grammars]
    for number, stage in enumerate(first, 1):
        stage["seed"] = job.seed * _SEEDS_APART + number
        if lean := stage["objective"].get("lean_weight"):
            stage["objective"] = stage["objective"] | {"lean_weight": teacher.lean * lean}
    settings = settings | ({"uses": teacher.uses} if teacher.uses else {})
    second = _stage(settings, "rnng", parser, len(corpus.lengths))
    revision = {k: v for k, v in settings["model"].items() if k == "q_encoder_revision"}
    second["model"] = second["model"] | revision | {"name": "rnng"}
    # Recorded from where they stand, so that the folder can be moved or spelt another way.
    recorded = settings | {"init_from": "stages/rnng"}
    leads = placement.rank == 0
    with RunFolder(run.stages).locked() if leads else nullcontext():
        ranks = run.planned_ranks(recorded, placement.ranks)
        record = recorded | {FINGERPRINT: corpus.fingerprint, RANKS: ranks}
        finished = run.accept_settings(record, leads)
        for note in teacher.notes if leads else ():
            say(note)
        if not finished:
            with failures_recorded(run):
                with _within("grammar"):
                    train_grammars(first, teacher.shared_from, placement, ranks)
                say("Stage 2 of 4: the vote")
                voting.path.mkdir(parents=True, exist_ok=True)
                with FileLock(voting.path / ".lock"):  # any other rank waits here
                    if placement.workers and not voting.metrics.exists():
                        given = [job.settings, list(map(str, grammars)), str(voting.path)]
                        run_tasks([Task(f"{__name__}:vote_in_worker", given, str(run.path))], [{}])
                    elif not voting.metrics.exists():
                        _vote(job, corpus, teacher, grammars, voting)
                say("Stage 3 of 4: an RNNG on the voted trees")
                data, gold = second["data"], {"gold_sentences": str(voting.path / _GOLD)}
                taught = {"data": data | {"trees": str(voting.path / _TREES)}}
                with _within("rnng"):
                    run_job(
                        second | taught | (gold if teacher.gold_sentences else {}),
                        second | {"data": data | {"trees": f"../vote/{_TREES}"}},
                        shown=False,
                        planned_ranks=ranks,
                    )
            say("Stage 4 of 4: the ELBO")
        return run_job(settings | {"init_from": str(parser)}, recorded)
