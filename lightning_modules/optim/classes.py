"""Builds an optimiser or a scheduler whose class a setting names."""

import pkgutil
from typing import Any

from urnng.errors import InputError


def constructed(path: str, argument: Any, options: dict[str, Any], key: str) -> Any:
    """Return the class at this import path, called with `argument` and `options`."""
    try:
        return pkgutil.resolve_name(path)(argument, **options)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise InputError(f"{key}={path} failed: {' '.join(str(error).split())}") from None
