"""Which sentences of which files make each split."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from urnng.errors import InputError
from urnng.text import Format

_SEARCH_DEPTH = 8


@dataclass(frozen=True)
class Split:
    """All the sentences of `files`, or those in a range of a seeded shuffle of them.

    `pick` maps their number to that range. `note` says so to the user and, with the files, must
    determine it: it is part of the cache's key.
    """

    files: list[Path]
    pick: Callable[[int], range] | None = None
    note: str = ""
    format: Format = "auto"
    given_trees: bool = False  # from data.trees: UTF-8 brackets, whatever the corpus is in


@dataclass(frozen=True)
class Layout:
    splits: dict[str, Split]  # train, valid and perhaps test
    encoding: str = "utf-8"
    without_trees: str = "Give bracketed trees as data.train, or a parser's output as data.trees."
    subset: bool = False  # whether training's `pick` is a subset that any text would be cut to

    def with_trees(self, files: list[Path]) -> "Layout":
        """These trees and their words take the place of the training text."""
        train = self.splits["train"] if self.subset else Split([])
        note = "; ".join(filter(None, [train.note, "from data.trees"]))
        given = Split(files, train.pick, note, "trees", given_trees=True)
        return replace(self, splits=self.splits | {"train": given})


def cache_root() -> Path:
    return Path(os.environ.get("URNNG_CACHE") or platformdirs.user_cache_path("urnng"))


def feature_cache() -> Path:
    """Return the folder in which a pretrained encoder's outputs are kept."""
    return cache_root() / "features"


def existing_root(root: str | None, corpus: str) -> Path:
    if root is None:
        raise InputError(f"data={corpus} needs data.root=DIR, the folder of your copy.")
    path = Path(root).expanduser()
    if not path.is_dir():
        raise InputError(f"{root}: there is no such folder. Check data.root.")
    return path


def files_under(root: Path) -> Iterator[Path]:
    """Every file that is not hidden, in an order that upper-case names do not change."""
    for folder, folders, names in os.walk(root, followlinks=True):
        deep = len(Path(folder).relative_to(root).parts) >= _SEARCH_DEPTH
        visible = (name for name in folders if name[0] != "." and name != "__MACOSX")
        folders[:] = [] if deep else sorted(visible, key=str.lower)
        yield from (Path(folder, name) for name in sorted(names, key=str.lower) if name[0] != ".")


def release_files(root: Path, matches: Callable[[str], object]) -> dict[str, Path]:
    """The files whose lower-case names match, refusing a folder that holds two copies."""
    found: dict[str, Path] = {}
    for path in files_under(root):
        name = path.name.lower().removesuffix(".gz")
        if matches(name) and not found.setdefault(name, path).samefile(path):
            raise InputError(
                f"{found[name]} and {path} are two copies of one file. Point data.root at the "
                "folder that holds just one."
            )
    return dict(sorted(found.items()))


def repository_root(root: str, corpus: str, trees: str) -> Path:
    """The top of a clone, given either that or its folder named `trees`."""
    top = existing_root(root, corpus)
    return top.resolve().parent if top.resolve().name == trees else top


def repository_file(top: Path, name: str, repository: str) -> Path:
    if not (top / name).is_file():
        raise InputError(
            f"{top}: {name} is missing. Point data.root at the {repository} repository."
        )
    return top / name
