"""Parses the training text with an installed spaCy pipeline, once, into the cache."""

import json
import multiprocessing
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from datamodules.cache import entry
from datamodules.corpora.layout import Layout, Split
from datamodules.options import Preparation
from datamodules.prepared import VERSION, described_splits
from datamodules.splits import SplitReader
from urnng.errors import InputError
from urnng.system.atomic import write_json, write_text
from urnng.system.checksums import digest
from urnng.text.documents import NEW_DOCUMENT
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import Vocabulary
from urnng.trees.escapes import plain
from urnng.trees.relations import SCHEMES, unknown_relations

_CHUNK = 2000  # sentences in an entry of the cache, and the most that a killed process loses
_LONGEST = 4000  # characters that any tokeniser takes at once
_PARSES, _LEFT_OUT = "parses.conllu", "left_out.json"


class Parser:
    """A spaCy pipeline that has a dependency parser: an installed package, or a folder."""

    def __init__(self, name: str) -> None:
        import spacy

        folder = Path(name).expanduser()
        if not (spacy.util.is_package(name) or (folder / "config.cfg").is_file()):
            raise InputError(
                f"data.parser={name}: no such spaCy pipeline is installed. Install it with "
                f"`python -m spacy download {name}`, or give a pipeline's folder."
            )
        try:
            self.pipeline = pipeline = spacy.load(name if spacy.util.is_package(name) else folder)
        except (AttributeError, ImportError, OSError, ValueError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"data.parser={name}: spaCy cannot load it: {cause}") from None
        parts = pipeline.pipe_names
        parsers = [part for part in parts if "token.dep" in pipeline.get_pipe_meta(part).assigns]
        if not parsers:
            raise InputError(f"data.parser={name} has no dependency parser. Choose one that has.")
        pipeline.select_pipes(enable=parts[: parts.index(parsers[-1]) + 1])
        self._name = name
        self.language = str(pipeline.lang)
        self.title = "{lang}_{name} {version}".format_map(pipeline.meta)
        parser: Any = pipeline.get_pipe(parsers[-1])
        self._identity = [VERSION, self.title, digest(parser.model.to_bytes().hex())]
        if unknown := unknown_relations(parser.labels):
            raise InputError(
                f"data.parser={name} has the relations {', '.join(unknown)}, and urnng knows only "
                f"those of {SCHEMES}. Choose another, or give its parses, converted, as data.trees."
            )

    def with_trees(
        self, layout: Layout, options: Preparation, vocabulary: Vocabulary | None
    ) -> Layout:
        """Return the layout with its training split parsed. The parser keeps the split's tokens.

        Quotation marks in prose are spelt as any `vocabulary` spells them.
        """

        def write(folder: Path) -> None:
            reader = SplitReader(layout, "train", options, vocabulary.knows if vocabulary else None)
            with (folder / _PARSES).open("w", encoding="utf-8") as file:
                file.writelines(self._parses(reader))
            write_json(folder / _LEFT_OUT, +reader.left_out)

        # Under another key the text is read again, but only the chunks that differ are parsed.
        key = [
            [self._identity, described_splits(layout, options, layout.splits), asdict(options)],
            vocabulary and vocabulary.described(),
        ]
        with entry("parsed", key, write) as folder:
            left_out = json.loads((folder / _LEFT_OUT).read_bytes())
        notes = [layout.splits["train"].note, *(f"less {n:,} {why}" for why, n in left_out.items())]
        note = "; ".join(filter(None, [*notes, f"parsed by {self.title}"]))
        parsed = Split([folder / _PARSES], note=note, given_trees=True)
        return replace(layout, splits=layout.splits | {"train": parsed})

    def _parses(self, reader: SplitReader) -> Iterator[str]:
        """Yield the parse of each sentence as CoNLL-U, with a mark where a document starts."""
        sentences, marks, whole = [], [], None
        for sentence in reader:
            if reader.options.max_length is None:
                sentence.check_length()
            sentences.append(_packed(sentence))
            marks.append(NEW_DOCUMENT if whole != (whole := sentence.whole) else "")
        if not sentences:
            raise InputError(f"{reader.split.files[0]}: it has no sentences to parse.")
        chunks = [sentences[start : start + _CHUNK] for start in range(0, len(sentences), _CHUNK)]
        # spaCy's own processes send back whole documents, which costs more than parsing them.
        workers = min(torch.get_num_threads(), len(chunks))
        # The platform's own way to start them: in a job of joblib's, the default is joblib's.
        start_method = multiprocessing.get_all_start_methods()[0]
        parses: DataLoader[str] = DataLoader(
            chunks,  # type: ignore[arg-type]
            batch_size=None,
            num_workers=workers if workers > 1 else 0,
            multiprocessing_context=start_method if workers > 1 else None,
            collate_fn=partial(_cached_parses, self._name, self._identity),
            generator=torch.Generator(),
        )
        with tqdm(desc=self.title, total=len(sentences), unit=" sentences") as bar:
            each = (parse for text in parses for parse in text.split("\n\n")[:-1])
            for mark, parse in zip(marks, each, strict=True):
                yield f"{mark}{parse}\n\n"
                bar.update()


open_parser = cache(Parser)


def _packed(sentence: Sentence) -> str:
    """Return the words with a tab between them, each followed by any space that followed it."""
    spaces = sentence.spaces or [True] * len(sentence.words)
    pairs = zip(sentence.words, spaces, strict=True)
    return "\t".join(f"{word} " if space else word for word, space in pairs)


def _cached_parses(parser: str, identity: list[Any], sentences: list[str]) -> str:
    def write(folder: Path) -> None:
        write_text(folder / _PARSES, _as_conllu(parser, sentences))

    with entry("parses", [identity, sentences], write) as folder:
        return (folder / _PARSES).read_text(encoding="utf-8")


def _document(pipeline: Any, tokens: list[str]) -> Any:
    """Return one sentence as the pipeline saw those that it was trained on, but in our tokens."""
    from spacy.tokens import Doc

    words = [plain(token.removesuffix(" ")) for token in tokens]
    doc = Doc(pipeline.vocab, words, [token.endswith(" ") for token in tokens])
    # The parser also reads the norms that its own tokeniser gives, such as "not" for "n't".
    norms = {(t.idx, t.text): t.norm_ for t in pipeline.tokenizer(doc.text[:_LONGEST])}
    for token in doc:
        token.norm_ = norms.get((token.idx, token.text), token.norm_)
        token.is_sent_start = token.i == 0
    return doc


def _as_conllu(parser: str, sentences: list[str]) -> str:
    pipeline = open_parser(parser).pipeline
    split = [sentence.split("\t") for sentence in sentences]
    docs = (_document(pipeline, tokens) for tokens in split)
    rows = []
    for doc, tokens in zip(pipeline.pipe(docs, batch_size=250), split, strict=True):
        for token, spaced in zip(doc, tokens, strict=True):
            word, head = spaced.removesuffix(" "), 0 if token.head == token else token.head.i + 1
            rows.append(f"{token.i + 1}\t{word}\t_\t_\t_\t_\t{head}\t{token.dep_ or '_'}\t_\t_\n")
        rows.append("\n")
    return "".join(rows)
