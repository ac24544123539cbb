"""An experimenter's table, scored by the command and as a DataFrame."""

import csv
import io

import pandas
import pytest

import urnng
from urnng import InputError
from urnng.reading.passages import Passage
from urnng.text.vocabulary import TextOptions, Vocabulary

TABLE = 'item,word,Sentence\n007,=1+1,"The owl sings, finds  a map."\n2,x,\n3,y,the owl\n'


def rows_of(printed, delimiter="\t"):
    return list(csv.DictReader(io.StringIO(printed), delimiter=delimiter))


def bits(model, sentence):
    return [row.surprisal_bits for row in model.surprisal(sentence)]


def test_each_row_comes_back_with_its_score(trained, write, cli):
    rows = rows_of(
        cli("score", trained(), write("a.csv", TABLE), "--column", "sentence", "--samples", 3)
    )
    assert [{k: row[k] for k in ("item", "word", "Sentence")} for row in rows] == rows_of(
        TABLE, ","
    )
    scores = urnng.load(trained()).score(["The owl sings , finds a map .", "the owl"], samples=3)
    assert [float(rows[n]["log_p"]) for n in (0, 2)] == pytest.approx([s.log_p for s in scores])
    assert rows[1]["log_p"] == "NA"


def test_a_word_is_as_it_was_spaced_with_its_punctuation(trained, write, cli, tmp_path):
    command = "score", trained(), write("a.csv", TABLE), "--column", "Sentence", "--per-word"
    rows = rows_of(cli(*command))
    assert [row["urnng_word"] for row in rows] == [
        "The",
        "owl",
        "sings,",
        "finds",
        "a",
        "map.",
        "NA",
        "the",
        "owl",
    ]
    assert [row["position"] for row in rows] == ["1", "2", "3", "4", "5", "6", "NA", "1", "2"]
    b = bits(urnng.load(trained()), "The owl sings , finds a map .")
    expected = [b[0], b[1], b[2] + b[3], b[4], b[5], b[6] + b[7]]
    assert [float(row["surprisal_bits"]) for row in rows[:6]] == pytest.approx(expected)
    assert [row["unknown"] for row in rows[:2]] == ["TRUE", "FALSE"]
    assert rows_of(cli(*command, "--format", "text"))[5]["unknown"] == "TRUE"
    cli(*command, "--output", tmp_path / "b.csv")
    assert rows_of((tmp_path / "b.csv").read_text().replace(",'=", ",="), ",") == rows


def test_regions_are_joined_however_the_table_is_sorted(trained, inputs, write, cli):
    lines = (inputs / "stimuli.csv").read_text().splitlines()
    by_region = write("b.csv", "\n".join(lines[n] for n in (0, 1, 4, 2, 5, 3, 6)))
    flags = "--column", "text", "--group-by", "item,condition", "--predictors"
    rows, mixed = (
        rows_of(cli("score", trained(), p, *flags)) for p in (inputs / "stimuli.csv", by_region)
    )
    assert mixed == [rows[n] for n in (0, 3, 1, 4, 2, 5)]
    assert rows[4]["sentence"] == "While the cook stirred, the soup boiled over."
    tokens = urnng.load(trained()).predictors("While the cook stirred , the soup boiled over .")
    for row, part in zip(rows[3:], (tokens[:5], tokens[5:7], tokens[7:10]), strict=True):
        assert float(row["surprisal_bits"]) == pytest.approx(sum(t.surprisal_bits for t in part))
        assert float(row["stack_depth"]) == pytest.approx(part[-1].stack_depth)


@pytest.mark.parametrize("flags", [["--per-word"], ["--group-by", "item,condition"]])
def test_a_dataframe_gets_what_the_command_gives(trained, inputs, cli, flags):
    path, options = (
        inputs / "stimuli.csv",
        {"group_by": flags[1]} if flags[1:] else {"per_word": True},
    )
    printed = pandas.read_csv(
        io.StringIO(cli("score", trained(), path, "--column", "text", *flags)), sep="\t"
    )
    scored = urnng.load(trained()).score_table(pandas.read_csv(path), "text", **options)
    pandas.testing.assert_frame_equal(scored.reset_index(drop=True), printed)


def test_a_real_tables_positions_name_its_critical_words(trained, public_data, cli):
    path = public_data / "stimuli/items_ClassicGP.pivot.csv"
    rows = rows_of(cli("score", trained("model=rnnlm"), path, "--column", "Sentence", "--per-word"))
    critical = [row for row in rows if int(row["position"]) == int(row["disambPosition_0idx"]) + 1]
    assert len(critical) == len(pandas.read_csv(path))
    assert critical[0]["word"] == "deserved"


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (
            "item,text\n1,a\n,b\n",
            ["--column", "text", "--group-by", "item"],
            "a.csv:3: a cell of item",
        ),
        (
            "item,text\n1,a\n",
            ["--column", "text", "--group-by", "items"],
            "there is no column items",
        ),
        ("item,text\n1,a\n", ["--group-by", "item"], "--column"),
        ('text\titem\n"a\nb"\t1\n', ["--column", "text"], "a.csv:2: a quoted cell"),
        ("x,x,text\n1,2,a\n", ["--column", "text", "--json"], "JSON would lose one"),
        ("item,text\n1,a\n2," + "a " * 1001, ["--column", "text"], "a.csv:3"),
    ],
)
def test_mistakes(trained, write, cli, table, flags, message):
    assert message in cli("score", trained(), write("a.csv", table), *flags, status=1)


def test_a_dataframes_missing_column_is_named(trained):
    with pytest.raises(InputError, match="named sentence"):
        urnng.load(trained()).score_table(pandas.DataFrame({"text": ["a"]}), "sentence")


def test_a_dataframes_keys_are_read_as_the_commands(trained):
    model, table = urnng.load(trained()), pandas.DataFrame({"k": ["1", "1 "], "t": ["the", "owl"]})
    assert list(model.score_table(table, "t", group_by="k").sentence) == ["the owl"] * 2
    with pytest.raises(InputError, match="row:2: a cell of k is empty"):
        model.score_table(table.assign(k=["1", ""]), "t", group_by="k")


def test_keys_that_differ_only_in_case_are_warned_of(trained, write, cli, caplog):
    path = write("a.csv", "k,text\na,the\nb,owl\nA,owl\n")
    cli("score", trained(), path, "--column", "text", "--group-by", "k")
    assert caplog.text.count("is spelt almost") == 1 and "a.csv:4: A" in caplog.text


def test_accents_typed_apart_give_the_same_tokens():
    vocabulary = Vocabulary([], options=TextOptions(prose=True))
    assert Passage(["cafe\u0301-bar"], vocabulary, None).sentences() == [("café", "-", "bar")]
