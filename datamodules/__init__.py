"""From a corpus as it was delivered to batches."""

from datamodules.text import TextDataModule

__all__ = ["TextDataModule"]
