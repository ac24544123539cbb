"""Reads a corpus from its original files, caches it as word ids, and serves it in batches."""

from datamodules.text import TextDataModule

__all__ = ["TextDataModule"]
