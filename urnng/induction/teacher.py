"""Builds the vote that suits a text, from the text's own statistics and any trained voters."""

from collections.abc import Mapping, Sequence

from urnng.induction import probe
from urnng.induction.counts import Counts
from urnng.induction.cues import Cue
from urnng.induction.view import Direction, View
from urnng.induction.vote import Vote, counted_cues
from urnng.induction.voters import Attention, Grammar, trust
from urnng.model import Model
from urnng.pretrained import Encoder
from urnng.trees.tree import Tree

_PUNCTUATED = 0.05  # punctuation cues are used if at least this share of sentences has a pause mark
_SAMPLE = 500  # roughly how many sentences a trained voter is tried on


class Teacher:
    """A parser that needs only plain text: the vote of the cues that were counted in `sentences`.

    `weights` has the cues' weights for text with "punctuation", and for "words" alone. `grammars`
    and an `encoder` vote too, each as far as it has earned `trust`. `gold` trees correct the vote.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[str]],
        direction: Direction,
        punctuation: bool,
        weights: Mapping[str, Mapping[str, float]],
        grammars: Sequence[Model] = (),
        encoder: Encoder | None = None,
        gold: Sequence[Tree] = (),
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.direction, self.punctuation = direction, punctuation
        views = [view for view in map(self.view, sentences) if len(view)]
        counts, sample = Counts(views), views[:: max(1, len(views) // _SAMPLE)]
        self.kind = "punctuation" if counts.share_with_pauses >= _PUNCTUATED else "words"
        own = dict(weights.get(self.kind, {}))
        voters: dict[str, Cue] = {f"grammar-{n}": Grammar(g) for n, g in enumerate(grammars, 1)}
        own |= {name: own.get("grammar", 0) / len(grammars) for name in voters}
        if encoder is not None and sample:
            voters["attention"] = Attention(encoder, sample, device)
        cues = counted_cues(counts)
        counted = Vote(cues, own)
        self.trust = {
            name: trust(voter, counted, sample) if counted.cues else 1.0
            for name, voter in voters.items()
        }
        own |= {name: own.get(name, 0) * share for name, share in self.trust.items()}
        self.vote = Vote(cues | voters, own)
        if known := [(view, tree) for tree in gold if len(view := self.view(tree.words))]:
            if encoder is None:
                vectors = probe.induced_vectors(counts, grammars)
            else:
                vectors = probe.encoder_vectors(encoder, device)
            self.vote = probe.TaughtVote(self.vote, vectors, known, seed)

    def view(self, words: Sequence[str]) -> View:
        """Return a sentence as the cues see it."""
        return View(words, self.direction, self.punctuation)

    def parse(self, sentences: Sequence[Sequence[str]]) -> list[Tree]:
        """Return the binary tree that wins the vote, for each tokenised sentence."""
        return self.vote.parse(list(map(self.view, sentences)))
