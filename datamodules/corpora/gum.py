"""GUM, English in many genres (Zeldes 2017; its annotation is CC BY 4.0)."""

from functools import partial
from pathlib import Path

from datamodules.corpora.download import fetch
from datamodules.corpora.layout import Layout, Split, repository_file, repository_root
from urnng.errors import InputError
from urnng.text.lines import numbered_lines

COMMIT = "72ce5ac14978a324c2fd18d49484e65292cbe316"
CHECKSUMS = Path(__file__).with_name("gum_checksums.txt")
_HEADINGS = {"train": "train", "valid": "dev", "test": "test"}
_WITHOUT_TEXT = "GUM_reddit_"  # the repository has underscores in place of these documents' words


def _documents(path: Path) -> dict[str, list[str]]:
    """Return the document names that splits.md lists under each heading."""
    listed: dict[str, list[str]] = {}
    names: list[str] = []
    for _, line in numbered_lines(path, "utf-8"):
        mark, _, name = line.strip().partition(" ")
        if mark == "##":
            names = listed.setdefault(name, [])
        elif mark == "*" and not name.startswith(_WITHOUT_TEXT):
            names.append(name)
    return listed


def gum(root: str | None = None, url: str | None = None) -> Layout:
    """Return GUM's official splits, from the clone at `root` or else from a download.

    `url` is a mirror to download from. The Reddit documents are left out, as they lack their words.
    """
    if root is None:
        top = fetch("GUM", "amir-zeldes/gum", COMMIT, CHECKSUMS, url)
    else:
        top = repository_root(root, "gum", "const")
    need = partial(repository_file, top, repository="GUM")
    listed, splits = _documents(need("splits.md")), {}
    for name, heading in _HEADINGS.items():
        if not listed.get(heading):
            raise InputError(f"{top / 'splits.md'}: it lists no document under '## {heading}'.")
        splits[name] = Split([need(f"const/{d}.ptb") for d in listed[heading]], format="trees")
    return Layout(splits)
