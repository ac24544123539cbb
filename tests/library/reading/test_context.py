"""Which earlier words a model that was trained with `data.context` reads, in each interface."""

import json

import pandas as pd
import pytest
import torch
from twins import tiny_rnng

from urnng import InputError
from urnng.batches import Batch
from urnng.cli.main import main
from urnng.model import Model
from urnng.text.sentence import Sentence
from urnng.text.vocabulary import TextOptions, Vocabulary

WORDS = ["The", "owl", "fox", "sings", "hunts", ".", "A"]
FIRST, SECOND, THIRD = "The owl sings.", "A fox hunts.", "The owl hunts."
LIMIT = 6


@pytest.fixture(scope="module")
def model():
    vocabulary = Vocabulary(WORDS, options=TextOptions(prose=True, context=LIMIT))
    return Model(tiny_rnng(stack="transformer", pointer=True), vocabulary)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("model"))
    return path


def exact(model, *sentences):
    """Return log p of the last sentence, after the others."""
    *before, ids = (model.vocabulary.encode(s.replace(".", " .").split())[0] for s in sentences)
    with torch.no_grad():
        log_p = model.network.sum_trees(Batch.of([ids]).after([sum(before, [])[-LIMIT:]]))[0]
    return pytest.approx(log_p, rel=1e-6)


def column(printed, name):
    return [json.loads(row)[name] for row in printed.splitlines()]


def test_a_tables_passage_is_read_in_context_and_its_rows_apart(model):
    table = pd.DataFrame({"text": [f"{FIRST} {SECOND} {THIRD}", THIRD, f"{SECOND} {THIRD}"]})
    found = list(model.score_table(table, "text")["log_p"])
    passages = [FIRST], [FIRST, SECOND], [FIRST, SECOND, THIRD], [THIRD], [SECOND], [SECOND, THIRD]
    assert found == [exact(model, *passage) for passage in passages]
    assert len({round(found[n], 3) for n in (2, 3, 5)}) == 3
    apart = [score.log_p for score in model.score([FIRST, THIRD])]
    assert apart == [exact(model, FIRST), exact(model, THIRD)]


def test_a_words_figures_never_depend_on_later_words(model):
    def figures(text):
        table = model.score_table(pd.DataFrame({"text": [text]}), "text", per_word=True)
        return list(table["surprisal_bits"])

    assert figures(f"{FIRST} {THIRD} {SECOND}")[:5] == pytest.approx(figures(f"{FIRST} The owl"))
    assert figures(f"{FIRST} The owl")[3:] != pytest.approx(figures("The owl"))


def test_only_prose_is_scored_in_context(model, folder, cli, write, monkeypatch):
    monkeypatch.setattr("urnng.cli.with_model.READ_AHEAD", 2)
    text = write("a.txt", f'{FIRST}\n\n{SECOND}\n{THIRD}\n<doc id="2">\n{THIRD}\n')

    def scores(*flags):
        return column(cli("score", folder, text, "--json", *flags), "log_p")

    assert scores("--format", "prose")[2:] == [
        exact(model, FIRST, SECOND, THIRD),
        exact(model, THIRD),
    ]
    assert scores("--format", "prose", "--context", 0)[2] == exact(model, THIRD)
    text = write("b.txt", f"{FIRST}\n{SECOND}\n{THIRD}\n")
    assert scores() == [exact(model, sentence) for sentence in (FIRST, SECOND, THIRD)]


def test_context_on_separate_lines_draws_a_warning(folder, write, capsys):
    main(["score", str(folder), str(write("a.txt", FIRST)), "--context", "3"])
    assert "--context has no effect without --format prose" in capsys.readouterr().err


def test_evaluation_reads_each_document_of_a_corpus(model, folder, cli, write):
    text = write("a.txt", f"{FIRST}\n{THIRD}\n\n{THIRD}\n")
    figures = json.loads(cli("evaluate", folder, text, "--json"))
    log_p = sum(exact(model, *passage).expected for passage in ([FIRST], [FIRST, THIRD], [THIRD]))
    assert figures["perplexity_with_end"] == pytest.approx(torch.e ** (-log_p / 12), rel=1e-5)
    assert figures["mean_context"] == pytest.approx(4 / 3)
    assert "mean_context" not in json.loads(cli("evaluate", folder, text, "--json", "--context", 0))


def test_a_context_is_the_last_ids_of_its_document(model):
    texts = [tuple(WORDS[n % 7] for n in range(n, n + n % 9)) for n in range(60)]
    read = model.in_context(Sentence(words, document=n // 20) for n, words in enumerate(texts))
    for n, sentence in enumerate(read):
        assert (
            model.vocabulary.decode(sentence.context) == sum(texts[n // 20 * 20 : n], ())[-LIMIT:]
        )
    with pytest.raises(InputError, match="from 0 to 6"):
        model.context = -1


def test_a_prefixs_earlier_sentences_are_its_context(model, folder, cli, write):
    prefix = f"{FIRST} The"
    table = model.score_table(pd.DataFrame({"text": [f"{prefix} owl"]}), "text", per_word=True)
    expected = pytest.approx(2 ** -table["surprisal_bits"].iloc[-1], rel=1e-4)
    assert (
        dict(model.predict(prefix, 20))["owl"] == expected != dict(model.predict("The", 20))["owl"]
    )
    for given in (
        [write("a.txt", prefix)],
        [write("a.txt", prefix), "--format", "prose"],
        [write("a.csv", f"text\n{prefix}"), "--column", "text"],
    ):
        rows = cli("predict", folder, *given, "--top", 20, "--json")
        found = dict(zip(column(rows, "word"), column(rows, "p"), strict=True))
        assert found["owl"] == expected
    drawn, alone = (model.generate(20, prefix=text) for text in (prefix, "The"))
    assert {sentence.words[0] for sentence in drawn} == {"The"} and drawn != alone


@pytest.mark.parametrize(
    "text", ['"The owl sings." A fox', 'The owl sings. "A fox', "\"A 'fox hunts.' The owl.\" A fox"]
)
def test_a_prefixs_tokens_divide_into_sentences_as_its_text_does(model, text):
    (context, last), (tokens,) = model.split_prefix(text), model.words_of([text])
    found = model.split_prefix(tokens)
    assert (list(found[0]), found[1]) == (list(context), model.words_of([last])[0])
