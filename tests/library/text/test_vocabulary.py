import pytest

from urnng.text.unknown import berkeley_class
from urnng.text.vocabulary import END, PAD, START, UNKNOWN, TextOptions, Vocabulary


@pytest.mark.parametrize(
    ("word", "name"),
    [
        ("Ferry", "UNK-INITC-KNOWNLC-y"),
        ("Docks", "UNK-INITC-s"),
        ("NASA", "UNK-CAPS"),
        ("3M", "UNK-CAPS-NUM"),
        ("iPhone", "UNK-LC"),
        ("1,200", "UNK-NUM"),
        ("re-docked", "UNK-LC-DASH"),
        ("docking", "UNK-LC-ing"),
        ("quickly", "UNK-LC-ly"),
        ("sanity", "UNK-LC-ity"),
        ("glass", "UNK-LC"),
        ("sing", "UNK-LC"),
        ("B12ed", "UNK-INITC-NUM"),
        ("渡船", "UNK"),
    ],
)
def test_berkeley_classes(word, name):
    assert berkeley_class(word, {"ferry"}) == name


def test_size_and_count_both_bound_the_vocabulary():
    counts = {"c": 2, "a": 5, "b": 2, "d": 1, "<unk>": 9}
    assert Vocabulary.build(counts, TextOptions(), None, 2).words == ["a", "b", "c"]
    assert Vocabulary.build(counts, TextOptions(), 2, 1).words == ["a", "b"]


def test_a_class_that_training_never_met_is_plain_unknown():
    vocabulary = Vocabulary.build({"a": 2, "jumping": 1}, TextOptions(unknown="berkeley"), None, 2)
    ids, _ = vocabulary.encode(["a", "docking", "NASA"])
    assert [vocabulary.names[i] for i in ids] == ["a", "UNK-LC-ing", "<unk>"]
    assert [vocabulary.is_unknown(i) for i in ids] == [False, True, True]


def test_typed_symbols_are_not_control_symbols():
    ids, _ = Vocabulary(["<s>"]).encode(["<s>", "</s>", "<pad>", "<unk>"])
    assert ids == [4, UNKNOWN, UNKNOWN, UNKNOWN]
    assert not {PAD, START, END} & {*ids}


def test_normal_forms():
    options = TextOptions(lowercase=True, fold_numbers=True, keep_punctuation=False)
    words = ["The", "-LRB-", "``", "3,000.5-Fold", "$", "。", "a\\/b", "f-LRB-x-RRB-", "e\u0301"]
    forms = ["the", None, None, "N-fold", "$", None, "a/b", "f(x)", "\xe9"]
    assert [options.normalise(word) for word in words] == forms
