"""What is held out stays out of training."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules import TextDataModule
from datamodules.source import Source
from urnng import InputError
from urnng.text.vocabulary import TextOptions, Vocabulary


def opened(**keys):
    keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    return Source({"name": "files", "min_count": 1} | keys).open(None, "trees" in keys, False)


def texts(corpus):
    names, ends = corpus.vocabulary.names, corpus.offsets
    train = [corpus.tokens[i:j] for i, j in zip(ends, ends[1:], strict=False)]
    valid = [" ".join(sentence.words) for sentence in corpus.held_out("valid")]
    return [" ".join(names[i] for i in ids) for ids in train], valid


def line(number):
    """A sentence of five words, which differs from every other in more than its numbers."""
    return " ".join("".join(chr(97 + int(digit)) for digit in str(number)) + end for end in "vwxyz")


LINES = [line(number) for number in range(400)]


@given(st.lists(st.sampled_from(["a b", "A b .", "b a", "c 1", "c 2", "d d"]), max_size=30))
def test_a_text_that_repeats_itself_shares_no_sentence_with_validation(tmp_path_factory, lines):
    lines, path = [*lines, *LINES[:9]], tmp_path_factory.mktemp("text") / "a.txt"
    path.write_text("\n".join(lines))
    corpus = opened(train=path, valid_share=0.4)
    train, valid = texts(corpus)
    alike = {"A b .": "a b", "c 2": "c 1"}
    held = {alike.get(line, line) for line in valid}
    assert len(held) == len(valid) > 0
    assert train == [line for line in lines if alike.get(line, line) not in held]
    assert len(train) + len(valid) + sum(corpus.counts["train"]["left_out"].values()) == len(lines)


def test_a_sentences_side_follows_from_itself_and_the_seed(write, monkeypatch):
    def sides(lines, **keys):
        return texts(opened(train=write("a.txt", "\n".join(lines)), **keys))

    train, valid = sides(LINES)
    assert 10 <= len(valid) <= 30
    for lines in (LINES[:-1], LINES[::-1], LINES[::2], [line(999), *LINES]):
        assert {*sides(lines)[1]} - {line(999)} == {*valid} & {*lines}
    assert len({*sides(LINES, seed=1)[1]} & {*valid}) < 5
    assert [len(side) for side in sides(train[:3])] == [2, 1]  # something must validate
    monkeypatch.setattr("datamodules.splits._MOST_VALIDATED", 4)
    capped = opened(train=write("b.txt", "\n".join([*LINES, ""])))
    assert texts(capped)[0] == train and len({*texts(capped)[1]} & {*valid}) == 4
    assert [*capped.counts["train"]["left_out"].values()] == [len(valid) - 4]


@pytest.mark.parametrize("more", [[], ["One new line , which is long enough ."]])
def test_neither_training_nor_validation_has_a_copy_of_the_test_text(write, more):
    test = [text.upper() + " ." for text in LINES[-100:]] + ["Thank you very much", *more]
    paths = {"train": [*LINES, "thank you very much"], "test": test}
    corpus = opened(**{name: write(name, "\n".join(lines)) for name, lines in paths.items()})
    train, valid = texts(corpus)
    assert sorted(train + valid) == sorted([*LINES[:-100], "thank you very much"])
    assert "100 repeats of held-out sentences" in corpus.summary()
    assert corpus.counts["test"]["share_in_training"] == 1 / len(test)


@pytest.mark.parametrize("copy", ["did n't see a well-known", "didn’t see a well known"])
def test_a_copy_may_be_divided_and_marked_in_another_way(write, copy):
    train = write("a.txt", "\n".join(f"{text} did n’t see a well - known" for text in LINES[:20]))
    test = write("b.txt", "\n".join(f"{text} {copy}" for text in LINES[:9]))
    counts = opened(train=train, test=test).counts
    assert counts["train"]["sentences"] + counts["valid"]["sentences"] == 11


def test_a_vocabulary_that_respells_apostrophes_moves_no_sentence(write):
    lines = [f"It didn’t {text}." for text in LINES[:60]]
    train, test = write("a.txt", "\n\n".join(lines)), write("b.txt", "\n\n".join(lines[:20]))
    keys = {"name": "files", "train": str(train), "test": str(test), "format": "prose"}
    source = Source(keys | {"valid_share": 0.3})
    straight = Vocabulary(["n't"], options=TextOptions(prose=True))
    own, given = (source.open(vocabulary, False, False) for vocabulary in (None, straight))
    assert [text.replace("’", "'") for text in texts(own)[1]] == texts(given)[1]
    assert given.counts["train"]["left_out"] == {"repeats of held-out sentences": 20}


def test_a_text_whose_lines_are_all_long_still_validates(write):
    corpus = opened(train=write("a.txt", "\n".join(f"{text} " * 41 for text in LINES[:9])))
    assert [len(side) for side in texts(corpus)] == [8, 1]


def test_given_trees_lose_even_a_short_held_out_sentence(write):
    trees = write("a.mrg", "(S (A a) (B b))\n(S (A b) (B a))\n(S (A c) (B a))\r\n")
    valid, test = write("valid.txt", "c a\nc c\n"), write("test.txt", "A b .\na a\n")
    corpus = opened(train=write("other.txt", "d d"), trees=trees, valid=valid, test=test)
    assert texts(corpus) == (["b a"], ["c a", "c c"])


@pytest.mark.parametrize("name", ["a.txt", "copy.txt"])
def test_a_text_that_is_all_held_out_is_refused(write, name):
    text = "\n".join([*LINES[:9], "yes"])
    with pytest.raises(InputError, match="those of valid, which must stay held out"):
        opened(train=write("a.txt", text), valid=write(name, text))


def test_max_length_spares_a_run_from_any_overlong_line(write):
    path = write("a.txt", "\n".join([*LINES[:40], *(f"{text} " * 201 for text in LINES[:9])]))
    corpus = opened(train=path, valid_share=0.5, max_length=9)
    assert corpus.counts["train"]["left_out"] == {"over data.max_length": 9}


@pytest.mark.parametrize("split", ["train", "valid"])
@pytest.mark.parametrize(
    "raw",
    ["The owl sings.", "It was late, and", "“Who sings?” he", "वह गया।", "وہ گیا۔", "அது போனது."],
)
def test_untokenised_text_is_refused_unless_its_format_is_named(write, split, raw):
    tokenised = write("a.txt", "mr. smith left the u.s.\nacme corp. rose N points\n")
    paths = {"train": tokenised, "valid": write("b.txt", "a b")}
    assert opened(**paths).counts["train"]["sentences"] == 2
    paths[split] = write("raw.txt", f"A title\n{raw}\n")
    with pytest.raises(InputError, match="raw.txt:2: this text is not tokenised"):
        opened(**paths)
    assert opened(**paths, format="text").counts[split]["sentences"] == 2


def test_strings_are_sentences_and_a_mistyped_file_is_not(write, caplog):
    def read(*splits, **keys):
        data = TextDataModule(*splits, min_count=1, **keys)
        return texts(data.training_text(recipe="fast", trees=False, guided=False, words=False))

    assert read(["a b", "c"], ["see a.txt ."]) == (["a b", "c"], ["see a.txt ."])
    assert read([str(write("my text", "a b"))], ["b a"]) == (["a b"], ["b a"])
    with pytest.raises(InputError, match="no file is there"):
        read(["a b"], ["my texts/dev.txt"])
    with pytest.raises(InputError, match="Item 1"):
        read(["a b", float("nan")])
    assert not caplog.text
    keys = {"format": "prose", "lowercase": True, "vocabulary_size": 9, "max_length": 5}
    assert read(["A title", "Owls sing. Hens don't."], ["b a"], **keys)[0] == [
        "a title",
        "owls sing .",
        "hens do n't .",
    ]
    (line,) = caplog.messages
    assert all(f"data.{key}" in line for key in list(keys)[1:])
