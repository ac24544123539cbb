"""The CRAFT treebank (Verspoor et al. 2012; CC BY 3.0)."""

import re
from pathlib import Path

from datamodules.corpora.download import fetch
from datamodules.corpora.layout import Layout, Split, existing_root, release_files
from urnng.errors import InputError
from urnng.text.lines import numbered_lines

COMMIT = "2abe82b8bb8089448b84937d5f61d8c218011322"
CHECKSUMS = Path(__file__).with_name("craft_checksums.txt")
_LISTS = {"train": "train", "valid": "dev", "test": "test"}


def download(url: str | None = None) -> Path:
    """Download CRAFT into the cache unless it is there, and return its folder."""
    return fetch("CRAFT", "UCDenver-ccp/CRAFT", COMMIT, CHECKSUMS, url)


def craft(root: str | None = None, url: str | None = None) -> Layout:
    """Return CRAFT's official splits, from the clone at `root` or else from a download.

    `url` is a mirror to download from.
    """
    top = download(url) if root is None else existing_root(root, "craft")
    # The lists of article ids are not under the trees' folder, so look in the folders above too.
    top = next((p for p in (top, *top.resolve().parents[:3]) if (p / "articles/ids").is_dir()), top)
    found = release_files(top, re.compile(r"\d+\.tree|craft-ids-\w+\.txt").fullmatch)

    def need(name: str) -> Path:
        if name not in found:
            raise InputError(f"{top}: {name} is missing. Point data.root at the CRAFT repository.")
        return found[name]

    def articles(part: str) -> Split:
        ids = [line.strip() for _, line in numbered_lines(need(f"craft-ids-{part}.txt"), "utf-8")]
        return Split([need(f"{article}.tree") for article in ids if article], format="trees")

    return Layout({name: articles(part) for name, part in _LISTS.items()})
