"""One function for each corpus, which returns its `Layout`: the files of each split.

A function's name is the corpus's `data.name`, and its arguments are its own `data.*` settings.
"""

from collections.abc import Callable

from datamodules.corpora.craft import craft
from datamodules.corpora.ctb import ctb
from datamodules.corpora.english import english
from datamodules.corpora.files import files
from datamodules.corpora.gum import gum
from datamodules.corpora.keyaki import keyaki
from datamodules.corpora.layout import Layout
from datamodules.corpora.mikolov import mikolov
from datamodules.corpora.one_billion import one_billion
from datamodules.corpora.ptb import ptb
from datamodules.corpora.sample import sample

LAYOUTS: dict[str, Callable[..., Layout]] = {
    layout.__name__: layout
    for layout in (sample, files, craft, gum, keyaki, ptb, mikolov, ctb, one_billion, english)
}
# A run on one of these corpora also prints `perplexity_per_token`, as papers report it for them.
REPORTED_PER_TOKEN = frozenset({"mikolov"})
