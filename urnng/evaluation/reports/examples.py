"""A few validation sentences whose trees a run keeps, so that reports can draw them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from urnng.evaluation.deletion import Rule, deletion_rule
from urnng.evaluation.f1 import Gold, sentence_f1s
from urnng.storage.records import read_record
from urnng.system.atomic import write_json
from urnng.text.sentence import Sentence
from urnng.trees.binary import Span
from urnng.trees.tree import Phrase, Tree

EXAMPLES = "examples.json"
COUNT, _WORDS = 3, range(8, 13)
CROSSING, EXTRA = "crossing", "extra"
Marginals = tuple[Sequence[str], Sequence[Sequence[float]]]  # a model's words, and `[N+1, N+1]`


class Example(NamedTuple):
    """A model's tree for a sentence, with the gold tree and the punctuation rule of its split."""

    tree: Tree
    gold: Tree | None
    rule: Rule
    marginals: Marginals | None

    def f1(self) -> float | None:
        """Return the tree's `spans` F1, if it has one."""
        scores = sentence_f1s([self.gold], [self.tree], self.rule) if self.gold else []
        return scores[0] if scores else None

    def wrong_spans(self) -> dict[Span, str]:
        """Return the spans that `spans` F1 counts against the tree.

        Each is `CROSSING` if it cuts through a gold phrase, and otherwise `EXTRA`.
        """
        if self.gold is None:
            return {}
        gold, wrong = Gold(self.gold, self.rule), {}
        for phrase in self.tree.phrases:
            for i, j, _ in gold.inner_phrases([phrase]):
                if (i, j) not in gold.spans:
                    crosses = any(i < a < j < b or a < i < b < j for a, b in gold.spans)
                    wrong[phrase.start, phrase.end] = CROSSING if crosses else EXTRA
        return wrong


class Examples:
    """The sentences of a split to draw. They depend on its text alone, so all runs share them."""

    def __init__(self, split: Sequence[Sentence]) -> None:
        def rank(words: tuple[str, ...]) -> tuple[int, int]:
            too_far = max(0, _WORDS[0] - len(words), len(words) - _WORDS[-1])
            return too_far, zlib.crc32(" ".join(words).encode())

        self.gold = {sentence.words: sentence.tree for sentence in split if sentence.words}
        self.rule = deletion_rule(sentence.tree for sentence in split)
        self.gold = {words: self.gold[words] for words in sorted(self.gold, key=rank)[:COUNT]}
        self.words = list(self.gold)

    def save(
        self, run: Path, trees: Iterable[Tree], marginals: Sequence[Marginals | None] = ()
    ) -> None:
        """Record a model's trees for `words` in a run's folder."""
        maps = marginals or [None] * len(self.words)
        sentences = [
            {
                "words": words,
                "phrases": tree.phrases,
                "gold": gold and {"tags": gold.tags, "phrases": gold.phrases},
                "marginals": probabilities,
            }
            for (words, gold), tree, probabilities in zip(
                self.gold.items(), trees, maps, strict=True
            )
        ]
        write_json(run / EXAMPLES, {"punctuation": self.rule, "sentences": sentences})


def _tree(words: list[str], saved: dict[str, Any]) -> Tree:
    phrases = tuple(Phrase(*phrase) for phrase in saved["phrases"])
    if "tags" in saved:
        return Tree(tuple(words), tuple(saved["tags"]), phrases)
    return Tree.untagged(words, phrases)


def read_examples(run: Path) -> dict[tuple[str, ...], Example]:
    """Return the examples in a run's folder, by their words. A model without trees has none."""
    if not (run / EXAMPLES).exists():
        return {}
    record = read_record(run / EXAMPLES)
    return {
        tuple(words := s["words"]): Example(
            _tree(words, s),
            s["gold"] and _tree(words, s["gold"]),
            record["punctuation"],
            s["marginals"],
        )
        for s in record["sentences"]
    }


def most_shared(models: Iterable[Iterable[tuple[str, ...]]]) -> list[tuple[str, ...]]:
    """Return the sentences that most of these models have. Runs may have left some out."""
    return [words for words, _ in Counter(w for m in models for w in m).most_common(COUNT)]
