"""The teachers, which choose the trees that a pipeline's RNNG is trained on."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from datamodules.corpora.files import Paths, expand
from datamodules.corpora.layout import feature_cache
from datamodules.digests import digest
from datamodules.preparation import split_sentences, training_sentences
from urnng.arguments import Count, Finite, Whole, checked, checked_value, refuse_unknown
from urnng.errors import InputError
from urnng.evaluation.voting import vote
from urnng.induction import probe
from urnng.induction.counts import Counts
from urnng.induction.direction import read_direction
from urnng.induction.view import Direction, View
from urnng.induction.vote import CUE_NAMES, Vote, counted_cues
from urnng.induction.voters import Attention, Grammars
from urnng.model import Model
from urnng.pretrained import Encoder, open_encoder
from urnng.text.reader import Reader
from urnng.text.seen import sentence_digest
from urnng.trees.tree import Tree
from urnng_runner.settings import Job

Parser = Callable[[Sequence[Sequence[str]]], list[Tree]]
_COUNTED = 200_000  # the cues gather their counts from at most this many sentences
_PUNCTUATED = 0.05  # punctuation cues are used if at least this share of sentences has a pause mark
_FEW = 2000  # sentences


class GrammarTeacher:
    """The teacher of `model=induce`, in which only the grammars vote."""

    lean = 1  # multiplies the grammars' `lean_weight`
    shared_from: str | None = None
    vote_on: int | None = None  # the number of sentences to vote on; None: all
    uses: dict[str, Any] | None = None  # what the run learns from, for its records
    gold_sentences: frozenset[str] = frozenset()
    notes: Sequence[str] = ()  # messages to print before the run starts

    def __init__(self, job: Job) -> None:
        plan = job.settings["induce"]
        refuse_unknown(plan, ["grammars", "grammar", "rnng"], "induce.")
        self.grammars = checked_value(Count, plan.get("grammars"), "induce.grammars")

    def parser(self, grammars: list[Model], device: str) -> Parser:
        """Return a function that maps tokenised sentences to the trees that win the vote."""
        return lambda sentences: vote(sentences, grammars)


@dataclass(frozen=True)
class CuePlan:
    """The `induce.*` keys of `experiment=induce`."""

    grammars: Whole
    grammar: dict[str, Any]
    rnng: dict[str, Any]
    weights: dict[Literal["words", "punctuation"], dict[str, Finite]]
    direction: Literal["auto", "head_initial", "head_final"] = "auto"
    punctuation: bool = True
    encoder: str | None = None
    gold: Paths = None
    gold_count: Count | None = None
    grammars_from: str | None = None
    vote_on: Count | None = None
    parser: dict[str, Any] | None = None


def _gold_trees(job: Job, plan: CuePlan) -> list[Tree]:
    """Return all the trees that `induce.gold` names, or raise InputError if they are too few."""
    if plan.gold == "train":
        sentences = list(split_sentences(job.layout(), "train", job.preparation))
    else:
        reader = Reader(skip_malformed=job.preparation.skip_malformed)
        sentences = [
            s for path in expand(plan.gold or [], "induce.gold") for s in reader.read(path)
        ]
    trees = [sentence.tree for sentence in sentences if sentence.tree]
    if len(trees) < (plan.gold_count or 1):
        raise InputError(
            f"induce.gold={plan.gold} has {len(trees):,} trees, which is too few. Give a file of "
            f"bracketed trees{', or lower induce.gold_count' * bool(plan.gold_count)}."
        )
    return trees


class CueTeacher(GrammarTeacher):
    """The teacher of `experiment=induce`: every cue votes, and any gold trees correct the vote."""

    def __init__(self, job: Job) -> None:
        self.plan = plan = CuePlan(**checked(CuePlan, job.settings["induce"], "induce."))
        self.grammars, self.shared_from, self.seed = plan.grammars, plan.grammars_from, job.seed
        self.vote_on = plan.vote_on
        if plan.parser and not plan.vote_on:
            raise InputError("induce.parser parses what is not voted on. Give induce.vote_on.")
        for name, weights in plan.weights.items():
            refuse_unknown(weights, CUE_NAMES, f"induce.weights.{name}.")
        if job.preparation.keep_punctuation and not plan.punctuation:
            raise InputError(
                "induce.punctuation=false hides the marks. Drop data.keep_punctuation."
            )
        if plan.gold_count and not plan.gold:
            raise InputError("induce.gold_count needs trees to draw from. Give induce.gold=FILE.")
        training = islice(training_sentences(job.layout(), job.preparation), _COUNTED)
        self.sentences = [sentence.words for sentence in training]
        found, first, last = read_direction(self.sentences)
        self.direction: Direction = found if plan.direction == "auto" else plan.direction
        self.lean = -1 if self.direction == "head_final" else 1

        model = job.settings["model"]
        self.encoder: Encoder | None = None
        if plan.encoder:
            same = model.get("q_encoder") == plan.encoder
            self.encoder = open_encoder(plan.encoder, model["q_encoder_revision"] if same else None)
        pool = _gold_trees(job, plan) if plan.gold else []
        self.gold = random.Random(job.seed).sample(pool, plan.gold_count or len(pool))
        self.gold_sentences = frozenset(sentence_digest(tree.words) for tree in self.gold)
        self.uses = {
            "direction": self.direction,
            "punctuation": plan.punctuation,
            "encoder": plan.encoder or model.get("q_encoder"),
            "gold_trees": len(self.gold),
            "unsupervised": not self.gold,
        } | ({"gold_fingerprint": digest(list(map(str, pool)))[:16]} if pool else {})
        self.notes = [
            f"Direction: {self.direction}. The text looks {found}: its first words' endings have "
            f"{first:.1f} bits of entropy, and its last words' {last:.1f}. To choose, set "
            "induce.direction."
        ]
        if len(self.sentences) < _FEW:
            self.notes.append(
                f"Warning: {len(self.sentences):,} sentences are few to induce trees from. Expect "
                "a smaller lead over the branching baselines, or on some texts none. Add text "
                "of the same kind, up to 3,000 sentences or more, or give induce.encoder and "
                "induce.gold."
            )

    def view(self, words: Sequence[str]) -> View:
        """Return a sentence as the cues see it, given the text's direction and punctuation."""
        return View(words, self.direction, self.plan.punctuation)

    def vote(self, grammars: list[Model], device: str) -> Vote:
        """Return the weighted vote of all available cues, corrected by any gold trees."""
        views = [view for view in map(self.view, self.sentences) if len(view)]
        counts = Counts(views)
        cues = counted_cues(counts)
        if grammars:
            cues["grammar"] = Grammars(grammars)
        if self.encoder is not None and views:
            self.encoder.cache_in(feature_cache())
            cues["attention"] = Attention(self.encoder, views, device)
        punctuated = counts.share_with_pauses >= _PUNCTUATED
        voted = Vote(cues, self.plan.weights.get("punctuation" if punctuated else "words", {}))
        gold = [(view, tree) for tree in self.gold if len(view := self.view(tree.words))]
        if not gold:
            return voted
        if self.encoder is None:
            return probe.TaughtVote(voted, probe.induced_vectors(counts, grammars), gold, self.seed)
        return probe.TaughtVote(voted, probe.encoder_vectors(self.encoder, device), gold, self.seed)

    def parser(self, grammars: list[Model], device: str) -> Parser:
        voted = self.vote(grammars, device)
        return lambda sentences: voted.parse(list(map(self.view, sentences)))


def teacher_for(job: Job) -> GrammarTeacher:
    """Return a `CueTeacher` if the job has `induce.weights`, and otherwise a `GrammarTeacher`."""
    return (CueTeacher if "weights" in job.settings["induce"] else GrammarTeacher)(job)
