"""Reads sentences from files, and turns words into ids."""

from typing import Literal

Format = Literal["auto", "trees", "text", "conllu", "prose"]
# Version 1 knows only Penn-style trees, and takes tables and tagged words for sentences. A run
# folder that began with it keeps it, so that it resumes on the same tokens.
READER_VERSION = 2
