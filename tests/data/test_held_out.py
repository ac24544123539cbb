"""What is held out stays out of training."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules import TextDataModule
from datamodules.source import Source
from urnng import InputError


def opened(**keys):
    keys = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    return Source({"name": "files", "min_count": 1} | keys).open(None, "trees" in keys, False)


def texts(corpus):
    names, ends = corpus.vocabulary.names, corpus.offsets
    train = [corpus.tokens[i:j] for i, j in zip(ends, ends[1:], strict=False)]
    valid = [" ".join(sentence.words) for sentence in corpus.held_out("valid")]
    return [" ".join(names[i] for i in ids) for ids in train], valid


@given(st.lists(st.sampled_from(["a b", "A b .", "b a", "c 1", "c 2", "d d"]), max_size=30))
def test_a_text_that_repeats_itself_shares_no_sentence_with_validation(tmp_path_factory, lines):
    lines, path = [*lines, "e f", "g h"], tmp_path_factory.mktemp("text") / "a.txt"
    path.write_text("\n".join(lines))
    corpus = opened(train=path, valid_share=0.4)
    train, valid = texts(corpus)
    alike = {"A b .": "a b", "c 2": "c 1"}
    held = {alike.get(line, line) for line in valid}
    assert len(held) == len(valid) > 0
    assert train == [line for line in lines if alike.get(line, line) not in held]
    assert len(train) + len(valid) + sum(corpus.counts["train"]["left_out"].values()) == len(lines)


@pytest.mark.parametrize("key", ["train", "trees"])
def test_a_copy_of_a_held_out_file_is_left_out_of_training(tmp_path, write, key):
    write("train/a.mrg", "(S (A a) (B b))\n(S (A b) (B a))\n")
    write("train/b.mrg", "(S (A c) (B a))\r\n(S (A c) (B c))\r\n")
    valid, test = write("valid.txt", "c a\nc c\n"), write("test.txt", "a b\na a\nb b\nb c\n")
    corpus = opened(
        **{"train": write("other.txt", "d d"), key: tmp_path / "train"}, valid=valid, test=test
    )
    kept = ["b a"] if key == "trees" else ["a b", "b a"]  # "a b" is in the test split
    assert texts(corpus) == (kept, ["c a", "c c"])
    assert f"{4 - len(kept)} repeats of held-out sentences" in corpus.summary()
    shares = [corpus.counts[name]["share_in_training"] for name in ("valid", "test")]
    assert shares == [0, 0.25 * (key == "train")]


def test_strings_are_sentences_and_a_mistyped_file_is_not(write, caplog):
    def read(*splits, **keys):
        data = TextDataModule(*splits, min_count=1, **keys)
        return texts(data.training_text(trees=False, guided=False, words=False))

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
