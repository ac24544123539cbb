"""Guesses which dialect of brackets a file of trees uses, from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from urnng.trees.brackets import TOKEN, Dialect

_MOSTLY = 0.75
_SPACED = re.compile(r"\(\s+[^()\s]", re.ASCII)


@dataclass
class _Group:
    first: str | None = None  # the atom that it opens with
    atoms: int = 0
    groups: int = 0


def is_label(atom: str) -> bool:
    """Return whether `atom` is spelt like a label or tag, such as NP-SBJ, PRP$, -LRB-, $. or 3."""
    head = re.split(r"(?<=.)[-=;{]", atom)[0]
    return head.isascii() and not any(character.islower() for character in head)


def _survey(lines: Iterable[str]) -> Counter[str]:
    """Count the features of these lines' brackets that tell one dialect from another."""
    counts: Counter[str] = Counter()
    opened: list[_Group] = []
    bare_before = 0
    for line in lines:
        counts["spaced"] += len(_SPACED.findall(line))
        for token in TOKEN.findall(line):
            if token == "(":
                opened.append(_Group())
            elif not opened:
                continue
            elif token != ")":
                group = opened[-1]
                group.first = group.first if group.atoms or group.groups else token
                group.atoms += 1
            else:
                group = opened.pop()
                is_leaf = (group.atoms, group.groups) == (2, 0)
                counts["leaves"] += is_leaf
                counts["bare words"] += 0 if is_leaf else group.atoms - (group.first is not None)
                counts["wide"] += group.atoms + group.groups > 2
                if group.first is not None:
                    counts["firsts"] += 1
                    counts["labels"] += is_label(group.first)
                if opened:
                    opened[-1].groups += 1
                    counts["nested"] += 1
                    counts["unlabelled"] += group.first is None
                    in_wrapper = len(opened) == 1 and opened[0].first is None
                    counts["ids"] += in_wrapper and is_leaf and group.first == "ID"
                else:
                    counts["trees"] += 1
                    counts["bare trees"] += counts["bare words"] > bare_before
                    bare_before = counts["bare words"]
    return counts


def infer_dialect(lines: Iterable[str], psd: bool = False) -> Dialect:
    """Guess the dialect of these bracketed lines. `psd` says that the file's extension is .psd.

    If only a few words lack tags, the dialect is still `penn`, so that the reader reports them as
    mistakes.
    """
    counts = _survey(lines)
    if psd or counts["ids"] > counts["trees"] / 2:
        return "historical"
    bare = (
        3 * counts["bare words"] >= counts["leaves"] and counts["bare trees"] > counts["trees"] / 3
    )
    if counts["labels"] < _MOSTLY * counts["firsts"]:
        # With a label and two children, a labelled bracket would hold three things.
        binary = not counts["wide"] and counts["nested"]
        if binary or (bare and (counts["unlabelled"] or counts["spaced"] >= counts["firsts"])):
            return "unlabelled"
    return "untagged" if bare else "penn"


def has_doubtful_labels(lines: Iterable[str]) -> bool:
    """Return whether over a quarter of the items that open a bracket are not spelt like labels."""
    counts = _survey(lines)
    return counts["labels"] < _MOSTLY * counts["firsts"]


def has_labels(lines: Iterable[str]) -> bool:
    """Return whether the brackets nest, and every item that opens one is spelt like a label."""
    counts = _survey(lines)
    return bool(counts["nested"]) and counts["labels"] == counts["firsts"] > 1
