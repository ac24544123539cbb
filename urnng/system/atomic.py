"""Writes files and folders so that a crash or a full disk never leaves one half written."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file to write. Once it is complete and on disk, it replaces `path`.

    A symbolic link stays, and the file that it names is replaced. A file keeps its mode and group.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    # It is in the same folder, because a rename is atomic only within one file system.
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():  # before anything is written, since the file may be private
                with suppress(PermissionError, AttributeError):  # not ours, or Windows
                    os.chown(partial, -1, path.stat().st_gid)
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty temporary folder to fill, then rename it to `path`, which must not exist."""
    partial = path.with_name(f".{path.name.lstrip('.')}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(path)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, either completely or not at all."""
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` as indented JSON, either completely or not at all."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
