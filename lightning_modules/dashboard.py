"""Writes a run's curves and trees to history.csv and report.html, and its trees to W&B."""

import csv
import io
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import WandbLogger

from lightning_modules.collapse import CollapseWarnings
from lightning_modules.html_report import render
from lightning_modules.panels import MARGINALS, TREES
from urnng.atomic import write_text
from urnng.model import Model
from urnng.models.abilities import Parses, Sampling
from urnng.text.sentence import Sentence
from urnng.trees.drawing import heat_map

_REDRAW_SECONDS = 120  # plotting takes a second or two, which would slow short epochs


def examples(sentences: Sequence[Sentence]) -> list[tuple[str, ...]]:
    """Return three sentences to draw: the first with 9 to 13 words, or else the nearest to that."""
    ordered = sorted(sentences, key=lambda sentence: max(0, abs(len(sentence.words) - 11) - 2))
    return [sentence.words for sentence in ordered[:3]]


def _pictures(model: Model, sentences: list[tuple[str, ...]]) -> dict[str, list[str]]:
    if not isinstance(network := model.network, Parses):
        return {}
    encoded = [model.vocabulary.encode(words) for words in sentences]
    parses = model.in_batches(
        [ids for ids, _ in encoded],
        lambda batch: network.parse(batch, network.decoders[0], Sampling(1), marginals=True),
        texts=sentences,
    )
    maps = [
        heat_map([words[i] for i in kept], parse.marginals.tolist()).svg
        for words, (_, kept), parse in zip(sentences, encoded, parses, strict=True)
        if parse is not None and parse.marginals is not None
    ]
    return {TREES: [tree.to_svg() for tree in model.parse(sentences)], MARGINALS: maps}


class Dashboard(Callback):
    """A callback that keeps history.csv and report.html up to date, and logs trees to W&B."""

    def __init__(
        self,
        folder: Path,
        settings: dict[str, Any],
        valid: Sequence[Sentence],
        warnings: CollapseWarnings,
    ) -> None:
        self.folder, self.settings, self.warnings = folder, settings, warnings
        self.sentences = examples(valid)
        self._drawn = time.monotonic()
        self._pictures: dict[str, list[str]] = {}
        self._stages: list[list[str]] = []

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._write_history(module.history)
            self._write_report(module.history, {})

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        self._pictures = _pictures(module.model, self.sentences)
        self._write_history(module.history)
        for logger in (logger for logger in trainer.loggers if isinstance(logger, WandbLogger)):
            import wandb

            # inject=False leaves out W&B's style sheet, which is a link to its servers.
            pages: Any = {
                key: wandb.Html("<br>".join(pictures), inject=False, data_is_not_path=True)
                for key, pictures in self._pictures.items()
                if pictures
            }
            logger.log_metrics(pages, step=trainer.global_step)

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        with suppress(OSError):  # a full disk may be the very cause
            self._write_history(module.history)
            self._write_report(module.history, {})

    def finish(
        self,
        best: Model,
        history: list[dict[str, float]],
        splits: dict[str, Any],
        stages: list[list[str]],
    ) -> None:
        """Write both files a last time, with the best model's trees and the final figures.

        `splits` has the figures by split. `stages` is the table of a pipeline's stages, or empty.
        """
        self._stages = stages
        self._pictures = _pictures(best, self.sentences)
        self._write_history(history)
        self._write_report(history, splits)

    def _write_history(self, history: list[dict[str, float]]) -> None:
        """Rewrite the whole file, since appending would repeat rows after a run resumes."""
        text = io.StringIO()
        columns = list(dict.fromkeys(name for row in history for name in row))
        table = csv.DictWriter(text, columns, lineterminator="\n")
        table.writeheader()
        table.writerows(history)
        write_text(self.folder / "history.csv", text.getvalue())

    def _write_report(self, history: list[dict[str, float]], splits: dict[str, Any]) -> None:
        warnings = list(self.warnings.said.values())
        page = render(
            self.folder.name, self.settings, history, self._pictures, splits, warnings, self._stages
        )
        write_text(self.folder / "report.html", page)
        self._drawn = time.monotonic()
