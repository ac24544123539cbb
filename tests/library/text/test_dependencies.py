"""Dependency trees as phrases to score against, and as binary trees to train on."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from urnng import InputError
from urnng.evaluation.f1 import f1_figures, tally_f1
from urnng.text.reader import Reader
from urnng.trees.dependencies import ROOT, Dependencies

RELATIONS = ["punct", "punct", "cc", "conj", "det", "nsubj", "case", "flat", "obj", "parataxis"]


def bracketed(parse):
    """The binary tree of `word/head/relation ...`, whose heads count from 1."""
    words, heads, relations = zip(*(item.rsplit("/", 2) for item in parse.split()), strict=True)
    spans = Dependencies([int(head) - 1 for head in heads], relations).binary(words)
    return " ".join(
        "[" * sum(i == n for i, _ in spans) + word + "]" * sum(j == n + 1 for _, j in spans)
        for n, word in enumerate(words)
    )


@pytest.mark.parametrize(
    ("tree", "parses"),
    [
        (
            "[[[[the keys] [to [the cabinet]]] [are here]] .]",
            [  # Universal Dependencies, and then spaCy's English
                "the/2/det keys/7/nsubj to/5/case the/5/det cabinet/2/nmod are/7/cop here/0/root "
                "./7/punct",
                "the/2/det keys/6/nsubj to/2/prep the/5/det cabinet/3/pobj are/0/root "
                "here/6/advmod ./6/punct",
            ],
        ),
        (
            "[owls [[hunt mice] [and sleep]]]",
            [
                "owls/2/nsubj hunt/0/root mice/2/obj and/5/cc sleep/2/conj",
                "owls/2/nsubj hunt/0/root mice/2/dobj and/2/cc sleep/2/conj",
            ],
        ),
        (
            "[[[owls hunt] ,] [and [hens sleep]]]",
            [
                "owls/2/nsubj hunt/0/root ,/6/punct and/6/cc hens/6/nsubj sleep/2/conj",
                "owls/2/nsubj hunt/0/root ,/2/punct and/2/cc hens/6/nsubj sleep/2/conj",
            ],
        ),
        (
            "[[[owls [[( [barn owls]] )]] hunt] !]",
            [
                "owls/6/nsubj (/4/punct barn/4/compound owls/1/appos )/4/punct hunt/0/root "
                "!/4/punct",
                "owls/6/nsubj (/1/punct barn/4/compound owls/1/appos )/6/punct hunt/0/root "
                "!/6/punct",
            ],
        ),
        (
            "[[a man] [came [who sang]]]",  # "who sang" crosses "came", so "came" takes it
            ["a/2/det man/3/nsubj came/0/root who/5/nsubj sang/2/acl"],
        ),
        ("[[[the old] owl] .]", ["the/2/det old/3/amod owl/0/root ./0/punct"]),
    ],
)
def test_both_conventions_give_one_tree(tree, parses):
    assert {bracketed(parse) for parse in parses} == {tree}


@st.composite
def forests(draw):
    order = draw(st.permutations(range(draw(st.integers(1, 9)))))
    heads = [ROOT] * len(order)
    for count, word in enumerate(order[1:], 1):
        heads[word] = draw(st.sampled_from([*order[:count], ROOT]))
    relations = [draw(st.sampled_from(RELATIONS)) for _ in order]
    words = [draw(st.sampled_from('()",.')) if kind == "punct" else "w" for kind in relations]
    return Dependencies(heads, relations), words


@given(forests())
def test_any_arcs_give_a_binary_tree(forest):
    arcs, words = forest
    spans = arcs.binary(words)
    assert len({*spans}) == len(spans) == len(words) - 1
    assert all(0 <= i < j - 1 < len(words) for i, j in spans)
    assert not any(a < c < b < d for a, b in spans for c, d in spans)


@given(forests())
def test_a_phrase_is_a_word_with_all_below_it_if_they_touch(forest):
    arcs, words = forest

    def above(word):
        return [] if word == ROOT else [word, *above(arcs.heads[word])]

    positions = range(len(words))
    below = ([word for word in positions if head in above(word)] for head in positions)
    whole = {(row[0], row[-1] + 1) for row in below if 1 < len(row) == row[-1] + 1 - row[0]}
    assert {phrase[:2] for phrase in arcs.phrases()} == whole | {(0, len(words))}


@pytest.mark.parametrize(
    ("heads", "message"), [("29", ":2: .*head is '9'"), ("21", ":1: .*circle")]
)
def test_bad_heads_are_refused_with_their_line(write, heads, message):
    rows = (f"{n}\tw\t_\t_\t_\t_\t{head}\tdep\t_\t_\n" for n, head in enumerate(heads, 1))
    with pytest.raises(InputError, match=message):
        list(Reader().read(write("a.conllu", "".join(rows))))


def test_right_branching_scores_about_14_on_german(public_data):
    files = sorted(public_data.glob("corpora/ud/de_*.conllu"))
    gold = [sentence.tree for path in files for sentence in Reader().read(path)]
    figures = f1_figures(tally_f1(zip(gold, gold, strict=True)))
    assert figures["baselines"]["right_branching"]["spans"]["sentence_f1"] == pytest.approx(
        14, abs=1
    )
