"""The DataModule to use with a Trainer of your own."""

import logging
import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import asdict
from typing import Any

from pytorch_lightning import LightningDataModule

from datamodules.corpora import LAYOUTS
from datamodules.corpus import Corpus
from datamodules.guide import Guide
from datamodules.module import CorpusModule
from datamodules.source import Source, refuse_leak
from datamodules.strings import as_files
from urnng.arguments import refuse_unknown
from urnng.config import defaults, with_cue_weights
from urnng.errors import InputError
from urnng.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_Path = str | os.PathLike[str]
_SPLITS = {
    "fit": ("train", "valid"),
    "validate": ("valid",),
    "test": ("test",),
    "predict": ("test",),
}


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _source(keys: dict[str, Any], trains: bool = True) -> Source:
    """Return the source for these keys, in which a split may be a list of sentences."""
    splits = keys.keys() & {"train", "valid", "test"}
    return Source(keys | {s: as_files(keys[s], keys["format"] == "prose") for s in splits}, trains)


class TextDataModule(CorpusModule):
    """A LightningDataModule that serves sentences from your own files or from a known corpus.

    ```python
    data = TextDataModule("train.txt", valid="valid.txt", batch_size=32)
    module = ELBO.for_data(data)
    Trainer(max_epochs=1).fit(module, data)
    ```

    - `train`, `valid`, `test`: each a file, a folder, a glob or a list of them, or else a list of
      sentences as strings. Without `valid`, a share of `train` is held out. Without `train`, the
      data can only be used to validate, test or predict.
    - `name`: a corpus, as `data=` chooses one on the command line. An example is
      `TextDataModule(name="ptb", root="treebank_3")`.
    - `recipe`: a recipe, such as `"paper"`, whose `data.*` settings to use. By default it is the
      module's.
    - `induce`: changes to the `induce.*` settings of the guide, such as `{"vote_on": 1000}`.
    - Any other keyword is a `data.*` setting, such as `lowercase=True`.

    `for_data` builds a vocabulary from the training text. With a module that already has one, such
    as a loaded model, the text is read with that vocabulary and that model's text options.

    Give the Trainer the data module itself and not its loaders, because the batches depend on the
    Trainer's step and rank.
    """

    def __init__(
        self,
        train: _Path | Sequence[_Path] | None = None,
        valid: _Path | Sequence[_Path] | None = None,
        test: _Path | Sequence[_Path] | None = None,
        name: str = "files",
        recipe: str | None = None,
        induce: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        LightningDataModule.__init__(self)  # the rest of the parent's state waits for `setup`
        refuse_unknown([name], LAYOUTS, "name=")
        files = {"train": train, "valid": valid, "test": test}
        given = {split: _as_text(paths) for split, paths in files.items()}
        self._given = {split: paths for split, paths in given.items() if paths is not None}
        self._given |= {key: _as_text(value) for key, value in options.items()}
        self._name, self._recipe = name, recipe
        changes = {key: _as_text(value) for key, value in (induce or {}).items()}
        self._induction = with_cue_weights({**defaults().induce} | changes)
        self._changes_guide = bool(changes)
        self._source = _source(keys := self._keys("fast"))
        refuse_leak(keys)
        # The corpus, and whether it was opened with trees and with words.
        self._opened: tuple[Corpus, bool, bool] | None = None

    def _keys(self, recipe: str) -> dict[str, Any]:
        """Return the `data.*` settings for a module of this recipe."""
        keys: dict[str, Any] = {**defaults(data=self._name, recipe=self._recipe or recipe).data}
        if self._is_held_out_only:  # a layout needs each split, though these will not be used
            keys |= dict.fromkeys(
                ["train", "valid"], self._given.get("valid", self._given.get("test"))
            )
        return keys | self._given

    @property
    def _is_held_out_only(self) -> bool:
        return self._name == "files" and "train" not in self._given

    def _require_training_text(self) -> None:
        if self._is_held_out_only:
            raise InputError("This data has nothing to train on. Give it train=FILE.")

    def training_text(self, *, recipe: str, trees: bool, guided: bool, words: bool) -> Corpus:
        """Read the files and build a vocabulary, and return the corpus. `for_data` calls this.

        With `trees`, training batches will include their trees, and with `words`, their words as
        written. If `guided`, they will include any trees given as `trees=` or by `parser=`.
        """
        self._require_training_text()
        if self._recipe not in (None, recipe):
            raise InputError(f"This data follows recipe={self._recipe!r}. Give for_data that too.")
        self._source = _source(self._keys(recipe))
        trees |= guided and self._source.is_given_trees
        self._opened = self._source.open(None, trees, words), trees, words
        if changes := self._opened[0].notes.get("text"):
            log.warning("The text: %s", changes)
        return self._opened[0]

    def setup(self, stage: str) -> None:
        """Prepare the corpus with the vocabulary of the Trainer's module. Lightning calls this.

        It raises `InputError` if the model cannot take the splits that this stage uses.
        """
        module: Any = self.attached_trainer().lightning_module
        model, fitting = module.model, stage == "fit"
        if fitting:
            self._require_training_text()
        guided = fitting and bool(getattr(module, "guide_weight", 0))
        trees = (fitting and module.needs_trees) or (guided and self._source.is_given_trees)
        if fitting and self._changes_guide and (trees or not guided):
            raise InputError("induce has no effect, since no vote guides this module. Drop it.")
        words = model.network.reads_words
        corpus, had_trees, had_words = self._opened or (None, False, False)
        suits = (had_trees == trees or not fitting) and had_words == words
        if not (corpus and suits and corpus.vocabulary is model.vocabulary):
            keys = self._keys(module.recipe) | self._options_of(model.vocabulary)
            self._source = _source(keys, trains=not self._is_held_out_only)
            corpus = self._source.open(model.vocabulary, trees, words)
            corpus.vocabulary = model.vocabulary
            self._opened = corpus, trees, words
        if guided and not trees:
            guide = Guide(self._source, self._induction, module.seed)
            model.gold_sentences |= guide.gold_sentences
            guide.attach(corpus := copy(corpus))  # the opened one stays without the guide's trees
        corpus.leave_gold_unscored(model.gold_sentences)
        self._source.attach(model, corpus, _SPLITS[stage])
        self.use(corpus, self._source.batching, module.seed, model.network)

    def _options_of(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """Return the `data.*` settings that read text as this vocabulary's model was trained to."""
        options = asdict(vocabulary.options)
        prose = options.pop("prose")
        for key, value in options.items():
            if self._given.get(key, value) != value:
                raise InputError(f"{key} is {value} in this model, and cannot change. Drop it.")
        return options | ({"format": "prose"} if prose and "format" not in self._given else {})
