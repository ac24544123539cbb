"""From files to sentences, and from words to ids."""

from typing import Literal

Format = Literal["auto", "trees", "text", "conllu", "prose"]
