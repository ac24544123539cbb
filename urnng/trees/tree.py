"""The tree type."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from urnng.trees import drawing
from urnng.trees.binary import Span, parents_first
from urnng.trees.escapes import escape

if TYPE_CHECKING:
    import nltk

PHRASE, TAG = "X", "T"  # the labels of an unlabelled tree
WRAPPERS = ("", "ROOT", "TOP")


class Phrase(NamedTuple):
    start: int
    end: int
    label: str


def unlabelled(spans: Iterable[Span], length: int) -> list[Phrase]:
    """The phrases of these spans and of the whole sentence, parents first."""
    return [Phrase(i, j, PHRASE) for i, j in parents_first({*spans, (0, length)})]


@dataclass(frozen=True)
class Tree:
    """Tagged words and the phrases over them, parents first, without the outer wrapper."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    phrases: tuple[Phrase, ...]
    probabilities: Mapping[Span, float] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_spans(cls, words: Sequence[str], spans: Iterable[Span]) -> "Tree":
        return cls.untagged(words, unlabelled(spans, len(words)))

    @classmethod
    def untagged(cls, words: Sequence[str], phrases: Iterable[Phrase]) -> "Tree":
        return cls(tuple(words), (TAG,) * len(words), tuple(phrases))

    @property
    def spans(self) -> list[Span]:
        return [(start, end) for start, end, _ in self.phrases]

    def walk(self) -> Iterator[Phrase | int | None]:
        """Depth first: a phrase as it opens, a word's position, or None as a phrase closes."""
        phrases, ends = list(reversed(self._rooted())), []
        for position in range(len(self.words)):
            while phrases and phrases[-1].start == position:
                ends.append(phrases[-1].end)
                yield phrases.pop()
            yield position
            while ends and ends[-1] == position + 1:
                ends.pop()
                yield None

    def _rooted(self) -> tuple[Phrase, ...]:
        """The phrases, under an unlabelled wrapper if they would not read back without one."""
        whole = Phrase(0, len(self.words), "")
        first = self.phrases[0] if self.phrases else whole
        has_root = first[:2] == whole[:2] and first.label not in WRAPPERS
        return self.phrases if has_root else (whole, *self.phrases)

    def __str__(self) -> str:
        parts = []
        for step in self.walk():
            if step is None:
                parts.append(")")
            elif isinstance(step, int):
                word = escape(self.words[step])
                space = " " * word.endswith("\\")  # or NLTK would take the bracket for text
                parts.append(f" ({self.tags[step]} {word}{space})")
            else:
                parts.append(f" ({step.label}")
        return "".join(parts)[1:]

    def draw(self) -> str:
        """The tree for a terminal, one word a line."""
        return drawing.as_text(self.words, self._nodes())

    def picture(self) -> drawing.Picture:
        return drawing.as_picture(self.words, self._nodes())

    def to_svg(self) -> str:
        return self.picture().svg

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def to_nltk(self) -> "nltk.Tree":
        """The same tree as an `nltk.Tree`. NLTK must be installed."""
        import nltk

        stack = [nltk.Tree("", [])]
        for step in self.walk():
            if step is None:
                stack[-2].append(stack.pop())
            elif isinstance(step, int):
                stack[-1].append(nltk.Tree(self.tags[step], [self.words[step]]))
            else:
                stack.append(nltk.Tree(step.label, []))
        return stack[0][0]

    def _nodes(self) -> list[drawing.Node]:
        """Children first, the root last."""
        nodes: list[drawing.Node] = []
        stack = [drawing.Node("", [])]
        for step in self.walk():
            if isinstance(step, Phrase):
                stack.append(drawing.Node("" if step.label == PHRASE else step.label, []))
                continue
            nodes.append(stack.pop() if step is None else drawing.Node("", [], step))
            stack[-1].children.append(len(nodes) - 1)
        return nodes
