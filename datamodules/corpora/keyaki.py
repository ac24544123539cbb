"""The Keyaki Treebank of Japanese (Butler and colleagues; its annotation is CC BY 4.0).

It has no official splits. We sort the files whose text is free by name, in code-point order. Of
every ten, the fifth goes to validation and the tenth to test.
"""

from pathlib import Path

from datamodules.corpora.download import fetch
from datamodules.corpora.layout import Layout, Split, repository_file, repository_root

COMMIT = "0750f5bb4ed8c87662355d803c84a738d438fd5d"
CHECKSUMS = Path(__file__).with_name("keyaki_checksums.txt")


def keyaki(root: str | None = None, url: str | None = None) -> Layout:
    """Return Keyaki's layout, from the clone at `root` or else from a download.

    `url` is a mirror to download from.
    """
    if root is None:
        top = fetch("Keyaki", "ajb129/KeyakiTreebank", COMMIT, CHECKSUMS, url)
    else:
        top = repository_root(root, "keyaki", "treebank")
    # A clone has more files than these, and counting them too would move the splits.
    names = sorted(name for name in CHECKSUMS.read_text().split() if name.endswith(".psd"))
    paths = [repository_file(top, name, "KeyakiTreebank") for name in names]
    valid, test = paths[4::10], paths[9::10]
    parts = {"train": [p for p in paths if p not in valid + test], "valid": valid, "test": test}
    return Layout({name: Split(files, format="trees") for name, files in parts.items()})
