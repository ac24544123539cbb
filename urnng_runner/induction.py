"""The pipelines that induce trees from text, in four stages.

They train grammars, let them (and any other cues) vote on a tree for each sentence, train an RNNG
on those trees, and fine-tune it by the ELBO. Every stage but the vote is an ordinary run, so one
that has finished is skipped and one that was cut off resumes. The last stage runs in the run's own
folder, and the others under `stages/`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from lightning_modules.callbacks.progress import say
from urnng.arguments import checked_value, refuse_unknown
from urnng.errors import InputError
from urnng.model import Model
from urnng.storage.records import FINGERPRINT, RANKS
from urnng_runner.fit import load_inputs
from urnng_runner.grammars import train_grammars
from urnng_runner.job import failures_recorded, run_job
from urnng_runner.labelling import GOLD, PARSE, TREES, VOTE, label
from urnng_runner.launch.placement import find_placement
from urnng_runner.loggers import with_wandb
from urnng_runner.run_folder import RunFolder, Work
from urnng_runner.settings import Job, Settings
from urnng_runner.teachers import teacher_for

_REPLACED, _MERGED = ("model", "objective", "optim"), ("data", "trainer", "evaluation")
_UNSHARED = ("optimizer", "scheduler", "callbacks")  # a stage does not inherit these
_SEEDS_APART = 1000  # grammar n has the seed 1000 * seed + n, so runs share none
_SENTENCES_SEEN = 28_000  # a stage with max_epochs=null trains on about this many


@contextmanager
def _within(stage: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the stage whose keys begin induce.{stage}: {error}") from None


def _stage(settings: Settings, name: str, folder: Path, sentences: int) -> Settings:
    """Return an earlier stage's settings: the run's own, overridden by those of `induce.NAME`."""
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
    if stage["trainer"]["max_epochs"] is None:  # q needs enough steps to learn the voted trees
        stage["trainer"]["max_epochs"] = min(max(3, math.ceil(_SENTENCES_SEEN / sentences)), 12)
    if name == "grammar" and stage["data"].get("subwords"):  # a grammar needs whole words
        stage["data"]["subwords"] = None
    stage["run_dir"] = str(folder)
    whole = Path(settings["run_dir"]).resolve().name
    stage["logger"] = with_wandb(stage["logger"], group=whole, job_type=name)
    if stage["logger"].get("job_type"):
        stage["logger"]["name"] = f"{stage['logger'].get('name') or whole}/{folder.name}"
    with _within(name):
        Job(stage)
    return stage


def _supervised_stage(settings: Settings, name: str, sentences: int) -> Settings:
    """Return the settings of a stage that trains an RNNG on an earlier stage's trees."""
    plan = settings["induce"]
    if name == "parser":  # the rnng stage, with the keys of each section that it changes
        own = checked_value(
            dict[str, dict[str, Any] | None], plan.get(name) or {}, f"induce.{name}"
        )
        merged = {k: keys and plan["rnng"].get(k, {}) | keys for k, keys in own.items()}
        sections = {k: keys for k, keys in (plan["rnng"] | merged).items() if keys is not None}
        settings = settings | {"induce": {name: sections}}
    stage = _stage(settings, name, RunFolder(settings["run_dir"]).stages / name, sentences)
    revision = {k: v for k, v in settings["model"].items() if k == "q_encoder_revision"}
    return stage | {"model": stage["model"] | revision | {"name": "rnng"}}


def _train_on(stage: Settings, trees: Path, ranks: int) -> None:
    """Run a supervised stage on the trees in an earlier stage's folder."""
    taught = {"data": stage["data"] | {"trees": str(trees / TREES)}}
    gold = {"gold_sentences": str(trees / GOLD)} if (trees / GOLD).exists() else {}
    recorded = stage | {"data": stage["data"] | {"trees": f"../{trees.name}/{TREES}"}}
    with _within(Path(stage["run_dir"]).name):
        run_job(stage | taught | gold, recorded, shown=False, planned_ranks=ranks)


def induce(settings: Settings) -> float:
    """Run or resume every stage of a pipeline, and return the final validation perplexity."""
    job, run = Job(settings), RunFolder(settings["run_dir"])
    for key, value in [("init_from", settings["init_from"]), ("data.trees", job.trees)]:
        if value:
            raise InputError(f"model=induce starts from the text alone. Drop {key}.")
    if job.optimisation.follows_run:
        raise InputError("recipe=fast is for single runs, and a pipeline has its own. Drop it.")
    corpus, network = load_inputs(job)
    # Report bad settings of the last stage before the first starts.
    job.module(Model(network, corpus.vocabulary))
    teacher = teacher_for(job)
    job.callbacks()
    placement = find_placement(settings["trainer"])
    count = teacher.grammars
    grammars = [run.stages / f"grammar-{number}" for number in range(1, count + 1)]
    first = [_stage(settings, "grammar", folder, len(corpus.lengths)) for folder in grammars]
    for number, stage in enumerate(first, 1):
        stage["seed"] = job.seed * _SEEDS_APART + number
        if lean := stage["objective"].get("lean_weight"):
            stage["objective"] = stage["objective"] | {"lean_weight": teacher.lean * lean}
    settings = settings | ({"uses": teacher.uses} if teacher.uses else {})
    second = _supervised_stage(settings, "rnng", len(corpus.lengths))
    small = _supervised_stage(settings, "parser", teacher.vote_on) if teacher.vote_on else None
    # Record a relative path, so that the run still resumes if its folder is moved or renamed.
    recorded = settings | {"init_from": "stages/rnng"}
    leads = placement.rank == 0
    run.require_own()
    with RunFolder(run.stages).locked() if leads else nullcontext():
        ranks = run.planned_ranks(recorded, placement.ranks)
        record = recorded | {FINGERPRINT: corpus.fingerprint, RANKS: ranks}
        trains = run.accept_settings(record, leads) is Work.TRAIN
        for note in teacher.notes if leads else ():
            say(note)
        if trains:
            with failures_recorded(run):
                with _within("grammar"):
                    train_grammars(first, teacher.shared_from, placement, ranks)
                say("Stage 2 of 4: the vote")
                label(job, corpus, teacher, grammars, trees := run.stages / VOTE)
                if small:
                    say("Stage 2 of 4: a small parser learns the vote, and parses the rest")
                    _train_on(small, trees, ranks)
                    label(
                        job, corpus, teacher, [Path(small["run_dir"])], trees := run.stages / PARSE
                    )
                say("Stage 3 of 4: an RNNG on those trees")
                _train_on(second, trees, ranks)
            say("Stage 4 of 4: the ELBO")
        logger = with_wandb(settings["logger"], group=run.path.resolve().name)
        return run_job(settings | {"init_from": second["run_dir"], "logger": logger}, recorded)
