"""With `data.context`: the documents of a corpus, its held-out stretches, and the contexts."""

import json
from itertools import groupby

import parsers
import pytest
from running import fit
from test_held_out import line, opened, texts

from datamodules import TextDataModule
from urnng import InputError
from urnng.text.vocabulary import PAD

A, B, C, D = map(line, range(4))


def contexts(corpus):
    batch = corpus.batch(range(len(corpus.lengths)))
    return [" ".join(corpus.vocabulary.decode(ids[ids != PAD])) for ids in batch.context]


def conllu(*sentences):
    rows = ([f"{n}\t{w}" + "\t_" * 8 + "\n" for n, w in enumerate(s.split(), 1)] for s in sentences)
    return "".join("".join(sentence) + "\n" for sentence in rows)


@pytest.fixture
def whole_contexts(monkeypatch):
    monkeypatch.setattr("datamodules.corpus._CONTEXT_SHARES", (1,))


@pytest.mark.parametrize(
    ("files", "keys"),
    [
        ({"a.txt": f"{A}\n{B}\n\n{C}\n{D}"}, {}),
        ({"a.txt": f"{A}\n{B}", "b.txt": f"{C}\n{D}"}, {}),
        ({"a.txt": f"<doc>\n{A}\n\n{B}\n</doc>\n<doc>\n{C}\n\n{D}"}, {"format": "prose"}),
        ({"a.csv": f'text\n"{A}\n\n{B}"\n"{C}\n\n{D}"'}, {"format": "prose", "column": "text"}),
        ({"a.conllu": f"{conllu(A, B)}# newdoc id = 2\n# sent_id = 1\n{conllu(C, D)}"}, {}),
    ],
    ids=["blank line", "files", "tags", "rows", "newdoc"],
)
def test_a_context_stays_inside_its_document(files, keys, write, whole_contexts):
    train = [str(write(name, text)) for name, text in files.items()]
    valid = write("valid.csv", "text\nthe end") if "column" in keys else write("v.txt", "the end")
    assert contexts(opened(train=train, valid=valid, context=9, **keys)) == ["", A, "", C]


def test_a_parser_keeps_the_documents(write, tmp_path, whole_contexts):
    from datamodules.source import Source

    keys = {"train": write("a.txt", f"{A}\n{B}\n\n{C}\n{D}"), "valid": write("v.txt", "the end")}
    keys = {key: str(path) for key, path in keys.items()} | {"name": "files", "min_count": 1}
    source = Source(keys | {"context": 9, "parser": str(parsers.make(tmp_path / "parser"))})
    assert contexts(source.open(None, True, False)) == ["", A, "", C]


def test_stretches_are_held_out_and_no_context_crosses_a_split(write, whole_contexts):
    lines = list(map(line, range(1000)))
    corpus = opened(train=write("a.txt", "\n".join(lines)), context=7, valid_share=0.2)
    valid = corpus.held_out("valid")
    held = {" ".join(sentence.words) for sentence in valid}
    assert 100 <= len(held) <= 400
    assert all(len([*run]) % 50 == 0 for _, run in groupby(lines, held.__contains__))
    words = " ".join(text for text in lines if text not in held).split()
    assert contexts(corpus) == [" ".join(words[max(0, n - 7) : n]) for n in range(0, len(words), 5)]
    assert [len(sentence.context) for sentence in valid] == [0, 5, *[7] * (len(held) - 2)]
    assert all(corpus.vocabulary.is_unknown(i) for sentence in valid for i in sentence.context)


@pytest.mark.parametrize("count", [40, 110, 330])
def test_a_small_text_is_held_out_in_short_stretches(write, count):
    corpus = opened(train=write("a.txt", "\n".join(map(line, range(count)))), context=7)
    assert 5 <= len(corpus.held_out("valid")) <= 0.15 * count


def test_adding_a_document_moves_no_stretch(write):
    files = [str(write(f"{n}.txt", "\n".join(map(line, range(n, 900, 2))))) for n in (0, 1)]
    one, both = (opened(train=f, context=7, valid_share=0.5) for f in (files[1], files))
    own = set(map(line, range(1, 900, 2)))
    assert texts(one)[1] == [text for text in texts(both)[1] if text in own] != []


def test_a_list_of_strings_is_read_as_the_lines_of_a_file(whole_contexts):
    data = TextDataModule(train=[A, B, "", C, D], valid=["the end"], context=9, min_count=1)
    assert contexts(data.training_text(recipe="fast", trees=False, guided=False, words=False)) == [
        "",
        A,
        "",
        C,
    ]


def test_some_training_sentences_have_little_context_or_none(write):
    corpus = opened(train=write("a.txt", "\n".join(map(line, range(140)))), context=16)
    assert {len(text.split()) for text in contexts(corpus)[10:]} == {0, 2, 16}


def test_what_cannot_use_context_is_refused(write, tmp_path):
    with pytest.raises(InputError, match="each document is one sentence"):
        opened(train=write("a.txt", "\n\n".join(map(line, range(9)))), context=9)
    with pytest.raises(InputError, match="prpn family reads one sentence at a time"):
        fit(tmp_path / "prpn", "model=prpn", "data.context=9")
    with pytest.raises(InputError, match="both read earlier sentences"):
        fit(tmp_path / "bptt", "model=rnnlm", "model.bptt=5", "data.context=9")


@pytest.mark.parametrize("model", ["transformer", "urnng"])
def test_a_model_learns_that_a_document_repeats_its_words(model, write, tmp_path, cli):
    names = [a + b for a in "bcdfg" for b in "aeiou"]

    def text(step):
        return "\n".join(
            f"{name} sees {names[n * step % 25]}\n" * 8 for n, name in enumerate(names)
        )

    valid = write("valid.txt", text(7))
    data = [f"data.train={write('a.txt', text(2) + chr(10) + text(3))}", f"data.valid={valid}"]
    keys = ["recipe=fast", f"model={model}", "data=files", *data, "data.context=12"]
    figures = fit(tmp_path / "run", *keys, "data.subwords=300", "trainer.max_epochs=2")["valid"]
    command = ["evaluate", tmp_path / "run", valid, "--json", "--samples", 4]
    together, apart = (json.loads(cli(*command, "--context", n)) for n in (99, 0))
    assert together["perplexity_with_end"] == pytest.approx(figures["perplexity_with_end"])
    assert together["perplexity_with_end"] < 0.6 * apart["perplexity_with_end"]
