"""The DataModule to use with a Trainer of your own."""

import os
from dataclasses import asdict
from typing import Any

from omegaconf import OmegaConf
from pytorch_lightning import LightningDataModule

from datamodules.corpora import LAYOUTS
from datamodules.corpus import Corpus
from datamodules.module import CorpusModule
from datamodules.source import Source, refuse_leak
from urnng.arguments import refuse_unknown
from urnng.errors import InputError
from urnng.packaged import CONF
from urnng.text.vocabulary import Vocabulary

_SPLITS = {
    "fit": ("train", "valid"),
    "validate": ("valid",),
    "test": ("test",),
    "predict": ("test",),
}


def _shipped(group: str, name: str) -> Any:
    return OmegaConf.to_container(OmegaConf.load(CONF / group / f"{name}.yaml"))


def _as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class TextDataModule(CorpusModule):
    """Sentences from your files, or from a corpus that urnng knows.

    `train`, `valid` and `test` are each a file, a folder, a glob or a list of them. Without
    `valid`, a share of `train` is held out. `name` chooses a corpus as `data=` does, as in
    `TextDataModule(name="ptb", root="treebank_3")`. Any other keyword is a `data.*` key.
    `recipe="fast"` gives that recipe's, as `for_data` does by itself.

    The vocabulary comes from the training text, unless the module already has one.
    """

    def __init__(
        self,
        train: Any = None,
        valid: Any = None,
        test: Any = None,
        name: str = "files",
        recipe: str | None = None,
        **options: Any,
    ) -> None:
        LightningDataModule.__init__(self)  # the rest of the parent's state waits for `setup`
        refuse_unknown([name], LAYOUTS, "name=")
        files = {"train": train, "valid": valid, "test": test}
        given = {split: paths for split, paths in files.items() if paths is not None} | options
        self._given = {key: _as_text(value) for key, value in given.items()}
        self._name, self._recipe = name, recipe
        self._source = Source(self._keys)
        refuse_leak(self._keys)
        self._opened: tuple[Corpus, bool, bool] | None = None  # whether with trees, and words

    @property
    def _keys(self) -> dict[str, Any]:
        keys = _shipped("data", self._name)
        del keys["defaults"]  # the shared options, which `Source` knows
        if self._recipe is not None:
            refuse_unknown([self._recipe], [p.stem for p in CONF.glob("recipe/*.yaml")], "recipe=")
            keys |= _shipped("recipe", self._recipe)["data"]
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

    def follow_recipe(self, recipe: str | None) -> None:
        """Take the `data.*` keys of the module's recipe. `for_data` calls this."""
        if self._recipe not in (None, recipe):
            raise InputError(f"This data follows recipe={self._recipe!r}. Give for_data that too.")
        self._recipe = recipe

    def training_text(self, *, trees: bool, brackets: bool, words: bool) -> Corpus:
        """Read the files, and build a vocabulary from them. `for_data` calls this."""
        self._require_training_text()
        self._source = Source(self._keys)
        if brackets:
            self._source.require_brackets()
        self._opened = self._source.open(None, trees, words), trees, words
        return self._opened[0]

    def setup(self, stage: str) -> None:
        """Prepare the corpus as the Trainer's module needs it."""
        module: Any = self.attached_trainer().lightning_module
        model, fitting = module.model, stage == "fit"
        if fitting:
            self._require_training_text()
        if brackets := fitting and bool(getattr(module, "brackets_weight", 0)):
            self._source.require_brackets()
        trees, words = brackets or (fitting and module.needs_trees), model.network.reads_words
        corpus, had_trees, had_words = self._opened or (None, False, False)
        suits = (had_trees == trees or not fitting) and had_words == words
        if not (corpus and suits and corpus.vocabulary is model.vocabulary):
            self._source = Source(self._keys | self._options_of(model.vocabulary))
            corpus = self._source.open(model.vocabulary, trees, words)
            corpus.vocabulary = model.vocabulary
            self._opened = corpus, trees, words
        corpus.leave_gold_unscored(model.gold_sentences)
        self._source.attach(model, corpus, _SPLITS[stage])
        self.use(corpus, self._source.batching, module.seed, model.network)

    def _options_of(self, vocabulary: Vocabulary) -> dict[str, Any]:
        """A model reads text as it was trained to, so the data must too."""
        options = asdict(vocabulary.options)
        prose = options.pop("prose")
        for key, value in options.items():
            if self._given.get(key, value) != value:
                raise InputError(f"{key} is {value} in this model, and cannot change. Drop it.")
        return options | ({"format": "prose"} if prose and "format" not in self._given else {})
