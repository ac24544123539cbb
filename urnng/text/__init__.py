"""From files to sentences, and from words to ids."""

from typing import Literal

Format = Literal["auto", "trees", "text", "conllu", "prose"]
# Version 1 knows only Penn-style trees, and takes tables and tagged words for sentences. A run
# folder that began with it keeps it, so that it resumes on the same tokens.
READER_VERSION = 2
