"""SHA-256 hashes of settings and files, which name cache entries and run folders."""

import hashlib
import json
from pathlib import Path
from typing import Any

from urnng.errors import InputError


def digest(value: Any) -> str:
    """Return the hex SHA-256 of a value that JSON can hold. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Return the hex SHA-256 of a file's bytes, or raise InputError if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
