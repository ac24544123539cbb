"""The One Billion Word benchmark."""

import re

from datamodules.corpora.layout import Layout, Split, existing_root, release_files
from urnng.arguments import Count
from urnng.errors import InputError

# Shard 00000 is the whole held-out text, so it must not be trained on.
_TRAINING = re.compile(r"news\.en-(?!00000)\d{5}-of-00100")
_HELD_OUT = re.compile(r"news\.en\.heldout-\d{5}-of-00050")


def one_billion(
    root: str | None = None,
    sentences: Count | None = 1_000_000,
    held_out: Count = 2000,
) -> Layout:
    """Return the layout of a seeded subset of the benchmark under `root`.

    Training takes up to `sentences` sentences, or all if None. Validation and test each take up to
    `held_out` different sentences of the held-out shards.
    """
    top = existing_root(root, "one_billion")
    if top.resolve().name.lower().endswith("monolingual.tokenized.shuffled"):
        top = top.resolve().parent
    training = list(release_files(top, _TRAINING.fullmatch).values())
    testing = list(release_files(top, _HELD_OUT.fullmatch).values())
    for paths, example in [(training, "news.en-00001-of-00100"), (testing, "news.en.heldout-*")]:
        if not paths:
            raise InputError(
                f"{root}: no {example} is under it. Point data.root at the unpacked benchmark."
            )
    subset = f"a seeded subset of up to {sentences:,}, " if sentences else ""
    train = Split(
        training,
        (lambda count: range(min(count, sentences))) if sentences else None,
        f"{subset}from {len(training)} of 99 shards",
        "text",
    )

    def part(index: int) -> Split:
        def pick(count: int) -> range:
            size = min(held_out, count // 2)
            return range(index * size, (index + 1) * size)

        return Split(testing, pick, f"a seeded {held_out:,} of the held-out text at most", "text")

    return Layout(
        {"train": train, "valid": part(0), "test": part(1)},
        without_trees="One Billion Word has none: give a parser's output as data.trees=FILES.",
        subset=True,
    )
