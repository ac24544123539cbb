"""Training on a dependency parser's trees: `data.parser`, and CoNLL-U as `data.trees`."""

import parsers
import pytest
import spacy
from running import fit

import urnng
from datamodules import parsing
from datamodules.source import Source
from urnng import InputError

NOUNS = ["Eule", "Henne", "Maus", "Katze", "Ente", "Gans", "Kuh"]
BOOK = " ".join(f"Die {a} sieht\nz.B. die {b}." for a in NOUNS for b in NOUNS)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return parsers.make(tmp_path_factory.mktemp("pipeline"), "de")


def opened(with_trees=True, **keys):
    return Source({"name": "files", "min_count": 1} | keys).open(None, with_trees, False)


def spans(corpus):
    return [{p[:2] for p in tree} for tree in corpus.batch(range(len(corpus.lengths))).phrases]


def test_one_key_trains_a_model_in_the_parsers_language(tmp_path, write, pipeline):
    keys = ["data=files", f"data.train={write('a.txt', BOOK)}", "data.format=prose"]
    fit(tmp_path / "run", "model=rnng", *keys, f"data.parser={pipeline}")
    model = urnng.load(tmp_path / "run")
    assert model.vocabulary.options.language == "de" and "z.B." in model.vocabulary.words
    assert "de_tiny 1.2.3" in model.card() and str(pipeline) not in model.card()


def test_the_trees_are_the_pipelines_and_the_text_is_any_other_models(write, pipeline):
    keys = {"train": str(write("a.txt", BOOK)), "format": "prose"}
    parsed, plain = opened(parser=str(pipeline), **keys), opened(False, language="de", **keys)
    assert parsed.tokens.tolist() == plain.tokens.tolist()
    assert parsed.held_out("valid") == plain.held_out("valid")
    parser, rows = spacy.load(pipeline), []
    for ids in parsed.tokens.reshape(-1, 7):
        words = [parsed.vocabulary.names[i] for i in ids]
        doc = parser(spacy.tokens.Doc(parser.vocab, words, sent_starts=[True] + [False] * 6))
        heads = [0 if token.head == token else token.head.i + 1 for token in doc]
        rows += [f"{t.i + 1}\t{t}\t_\t_\t_\t_\t{heads[t.i]}\t{t.dep_}\t_\t_\n" for t in doc] + [
            "\n"
        ]
    trees, valid = write("parses.txt", "".join(rows)), write("valid.txt", "Die Eule")
    given = opened(train=keys["train"], valid=str(valid), trees=str(trees))
    assert spans(given) == spans(parsed) and all(len(tree) == 6 for tree in spans(given))


def test_parsing_goes_on_where_it_stopped_and_is_done_once(write, pipeline, monkeypatch, tmp_path):
    keys = {"train": str(write("a.txt", BOOK)), "format": "prose", "parser": str(pipeline)}
    expected, asked, parse = spans(opened(**keys)), [], parsing._as_conllu

    def interrupted(parser, sentences):
        asked.append(len(sentences))
        if len(asked) == 4:
            raise KeyboardInterrupt
        return parse(parser, sentences)

    monkeypatch.setenv("URNNG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(parsing, "_AT_ONCE", 10)
    monkeypatch.setattr(parsing, "_as_conllu", interrupted)
    with pytest.raises(KeyboardInterrupt):
        opened(**keys)
    assert spans(opened(**keys)) == spans(opened(lowercase=True, **keys)) == expected
    assert asked == [10, 10, 10, 10, 10, 7]


def test_a_pipeline_that_is_missing_or_cannot_parse_is_refused(tmp_path, pipeline):
    with pytest.raises(InputError, match="python -m spacy download xx_none_sm"):
        opened(train="a", parser="xx_none_sm")
    spacy.blank("en").to_disk(tmp_path)
    with pytest.raises(InputError, match="no dependency parser"):
        opened(train="a", parser=str(tmp_path))
    with pytest.raises(InputError, match="is for de"):
        opened(train="a", parser=str(pipeline), language="fr")
