"""The guide: the trees that win the cues' vote on the training text, kept in the cache."""

import json
import pkgutil
import random
import time
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from datamodules.cache import entry
from datamodules.corpora.files import Paths, expand
from datamodules.corpora.layout import feature_cache
from datamodules.corpus import Corpus
from datamodules.preparation import split_sentences
from datamodules.source import Source
from urnng import induction
from urnng.arguments import Count, Finite, Whole, checked, checked_value, refuse_unknown
from urnng.config import with_cue_weights
from urnng.errors import InputError
from urnng.induction.cues import Cue
from urnng.induction.direction import read_direction
from urnng.induction.guide_parser import GuideParser
from urnng.induction.view import View
from urnng.induction.vote import CUE_NAMES
from urnng.induction.voters import GivenTrees
from urnng.pretrained import Encoder, open_encoder
from urnng.system.atomic import write_json, write_text
from urnng.system.checksums import digest, file_digest
from urnng.system.sources import outside_source
from urnng.text.reader import Reader
from urnng.text.seen import sentence_digest
from urnng.trees.subsets import restrict
from urnng.trees.tree import Tree

_VERSION = 2  # of what the cache holds
_COUNTED = 50_000  # the cues gather their counts from this many sentences, or all that they vote on
_AT_ONCE = 500  # sentences
_GIVEN_WEIGHT = 1000.0  # of `induce.trees`, which so overrule the other cues


@dataclass(frozen=True)
class Induction:
    """The `induce.*` settings. `conf/model/shared/induce.yaml` explains them."""

    weights: dict[Literal["words", "punctuation"], dict[str, Finite]]
    direction: Literal["auto", "head_initial", "head_final"]
    punctuation: bool | None
    vote_on: Count | None
    encoder: str | None
    gold: Paths
    gold_count: Count | None
    grammar_steps: Whole | None
    trees: Paths
    cues: dict[str, dict[str, Any]]


def _own_cue(key: str, section: dict[str, Any]) -> tuple[Cue, float]:
    """Return the cue that a section's `_target_` builds from its other keys, and its `weight`."""
    arguments = {k: v for k, v in section.items() if k not in ("_target_", "weight")}
    weight = checked_value(Finite, section.get("weight"), f"{key}.weight")
    try:
        cue = pkgutil.resolve_name(str(section.get("_target_")))(**arguments)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise InputError(f"{key}._target_={section.get('_target_')} failed: {error}") from None
    if not isinstance(cue, Cue):
        raise InputError(f"{key}._target_ must name a subclass of urnng.induction.cues.Cue.")
    return cue, weight


def _parsed(parser: GuideParser, text: list[tuple[str, ...]], path: Path) -> Iterator[Tree]:
    """Yield each sentence's tree, and write it to a line of the file."""
    bar = tqdm(desc="vote", total=len(text), unit=" sentences", leave=False, disable=None)
    with bar, path.open("w", encoding="utf-8") as file:
        for first in range(0, len(text), _AT_ONCE):
            for tree in parser.parse(text[first : first + _AT_ONCE]):
                print(tree, file=file)
                bar.update()
                yield tree


class Guide:
    """Gives trees to a source's training sentences. It reads no gold tree but `induce.gold`'s.

    `keys` are the `induce.*` settings, and `revision` is that of their encoder. The `seed` is that
    of the grammars, and draws any gold trees.
    """

    def __init__(
        self, source: Source, keys: Mapping[str, Any], seed: int, revision: str | None = None
    ) -> None:
        self.source, self.seed, self._revision = source, seed, revision
        self.plan = plan = Induction(**checked(Induction, keys, "induce."))
        for name, weights in plan.weights.items():
            refuse_unknown(weights, CUE_NAMES, f"induce.weights.{name}.")
        kept = source.preparation.keep_punctuation
        self.punctuation = kept if plan.punctuation is None else plan.punctuation
        if kept and not self.punctuation:
            raise InputError(
                "induce.punctuation=false hides the marks. Set data.keep_punctuation=false too."
            )
        if plan.gold_count and not plan.gold:
            raise InputError("induce.gold_count needs trees to draw from. Give induce.gold=FILE.")
        self._own_cues = [_own_cue(f"induce.cues.{n}", keys) for n, keys in plan.cues.items()]

    def _read_trees(self, paths: str | list[str], key: str) -> list[Tree]:
        reader = Reader(skip_malformed=self.source.preparation.skip_malformed)
        return [s.tree for path in expand(paths, key) for s in reader.read(path) if s.tree]

    @cached_property
    def _given(self) -> list[Tree]:
        """The trees of `induce.trees`, which the user says are an unsupervised parser's."""
        return self._read_trees(self.plan.trees, "induce.trees") if self.plan.trees else []

    @cached_property
    def _pool(self) -> list[Tree]:
        """All the trees that `induce.gold` names."""
        plan, options = self.plan, self.source.preparation
        if not plan.gold:
            return []
        if plan.gold == "train":
            sentences = split_sentences(self.source.layout(), "train", options)
            trees = [sentence.tree for sentence in sentences if sentence.tree]
        else:
            trees = self._read_trees(plan.gold, "induce.gold")
        if len(trees) < (plan.gold_count or 1):
            fewer = ", or lower induce.gold_count" if plan.gold_count else ""
            raise InputError(
                f"induce.gold={plan.gold} has {len(trees):,} trees, which is too few. Give a file "
                f"of bracketed trees{fewer}."
            )
        return trees

    @cached_property
    def gold(self) -> list[Tree]:
        """The gold trees that correct the vote."""
        return random.Random(self.seed).sample(self._pool, self.plan.gold_count or len(self._pool))

    @property
    def gold_sentences(self) -> frozenset[str]:
        """The digests of their sentences, which must not be scored."""
        return frozenset(sentence_digest(tree.words) for tree in self.gold)

    @property
    def uses(self) -> dict[str, Any]:
        """What the vote learns from, for a run's records."""
        uses = {"punctuation": self.punctuation, "encoder": self.plan.encoder}
        for name, trees in [("gold_fingerprint", self._pool), ("trees_fingerprint", self._given)]:
            uses |= {name: digest(list(map(str, trees)))[:16]} if trees else {}
        return uses | ({"cues": ", ".join(self.plan.cues)} if self.plan.cues else {})

    def attach(
        self, corpus: Corpus, device: str = "cpu", copy_to: Path | None = None
    ) -> dict[str, Any]:
        """Give the corpus its trees, and return a description of the vote.

        The vote is held only if the cache lacks it. Its trees for the training and validation text
        are also written into any folder `copy_to`.
        """
        plan = self.plan
        encoder = open_encoder(plan.encoder, self._revision) if plan.encoder else None
        key = [
            [file_digest(path) for path in sorted(Path(induction.__file__).parent.glob("*.py"))],
            [corpus.key, plan.weights, plan.direction, self.punctuation, plan.vote_on],
            [plan.grammar_steps, self.seed, plan.cues, _VERSION],
            outside_source(keys["_target_"] for keys in plan.cues.values()),
            encoder and [encoder.name, encoder.revision],
            [list(map(str, trees)) for trees in (self.gold, self._given)],
        ]
        with entry("guides", key, lambda folder: self._vote(corpus, encoder, device, folder)) as at:
            vote = dict(json.loads((at / "vote.json").read_bytes()))
            self._refuse_idle_weights(vote["weights"])
            corpus.take_phrases(at, ["X"], share=vote["sentences"] / len(corpus.lengths))
            for path in at.glob("*.mrg") if copy_to else ():
                write_text(Path(copy_to or "", path.name), path.read_text("utf-8"))
        return vote

    def _refuse_idle_weights(self, used: str) -> None:
        """Raise InputError if only the set of weights that this text does not use was changed."""
        fitted = with_cue_weights({})["weights"]
        changed = [name for name, weights in self.plan.weights.items() if weights != fitted[name]]
        if changed and used not in changed:
            raise InputError(
                f"induce.weights.{changed[0]} has no effect, since this text's cues have the "
                f"weights induce.weights.{used}. Change those."
            )

    def _sample(self, corpus: Corpus, count: int) -> dict[int, tuple[str, ...]]:
        """Return up to `count` training sentences as they were written, by their index."""
        rows = enumerate(zip(corpus.read_again(), self._drawn(corpus, count), strict=True))
        return {index: sentence.words for index, (sentence, drawn) in rows if drawn}

    def _drawn(self, corpus: Corpus, count: int) -> np.ndarray:
        """Return whether each sentence is among the first `count` of one random order."""
        generator = np.random.default_rng(self.source.preparation.seed)
        return generator.permutation(len(corpus.lengths)) < count

    def _parser(
        self, text: list[tuple[str, ...]], encoder: Encoder | None, device: str
    ) -> GuideParser:
        plan, others = self.plan, [*self._own_cues]
        if plan.trees:
            given = GivenTrees(self._given)
            if not any(given.covers(View(words, "head_initial", False)) for words in text):
                raise InputError(f"induce.trees={plan.trees} has no training sentence's tree.")
            others.append((given, _GIVEN_WEIGHT))
        if encoder is not None:
            encoder.cache_in(feature_cache())
        return GuideParser(
            text,
            read_direction(text) if plan.direction == "auto" else plan.direction,
            self.punctuation,
            plan.weights,  # type: ignore[arg-type]
            others,
            plan.grammar_steps,
            encoder,
            self.gold,
            self.seed,
            device,
        )

    def _vote(self, corpus: Corpus, encoder: Encoder | None, device: str, folder: Path) -> None:
        start, count = time.monotonic(), self.plan.vote_on or len(corpus.lengths)
        sample = self._sample(corpus, max(count, _COUNTED))
        parser = self._parser(list(sample.values()), encoder, device)
        chosen = np.flatnonzero(self._drawn(corpus, count)).tolist()
        phrases, counts = array("i"), np.zeros(len(corpus.lengths), np.int32)
        trees = _parsed(parser, [sample[index] for index in chosen], folder / "guide_train.mrg")
        for index, tree in zip(chosen, trees, strict=True):
            seen = restrict(tree.phrases, corpus.vocabulary.encode(tree.words)[1])
            phrases.extend(number for i, j, _ in seen for number in (i, j, 0))
            counts[index] = len(seen)
        valid = [sentence.words for sentence in corpus.held_out("valid")]
        list(_parsed(parser, valid, folder / "guide_valid.mrg"))
        (folder / "phrases").write_bytes(phrases)
        counts.tofile(folder / "phrase_counts")
        vote = {
            "direction": parser.direction,
            "sentences": len(chosen),
            "trust": parser.trust,
            "weights": parser.kind,
            "minutes": (time.monotonic() - start) / 60,
        }
        write_json(folder / "vote.json", vote)
