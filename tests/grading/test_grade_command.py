import gzip
import io
import json
from pathlib import Path

import pandas
import pytest

ROWS = [
    {"gold": "18", "output": "#### 18", "label": True},
    {"gold": "18", "output": "It is 17 €.", "label": True},
    {"gold": "18", "output": "She has 18 and", "truncated": True},
    {"gold": "3", "output": "#### -3", "alternatives": ["-3"]},
]
VERDICTS = [(True, "18"), (False, "17"), (False, None), (True, "-3")]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def verdicts(result):
    return [(row["correct"], row["answer"]) for row in map(json.loads, result.out.splitlines())]


@pytest.fixture
def grade(cli):
    def call(content, *options, name="rows.jsonl"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("grade", name, *options)

    return call


def test_one_line_a_row_and_a_summary(grade):
    result = grade(TEXT)
    assert (result.code, verdicts(result)) == (0, VERDICTS)
    assert result.err.splitlines() == [
        "2 of 4 correct (50.0%). No answer: 1. Truncated: 1. Timed out: 0.",
        "Agrees with 1 of 2 labels (50.00%). Differs in row 2.",
    ]


def test_every_edge_case_agrees(cli):
    path = Path(__file__).with_name("edge_cases.jsonl")
    result = cli("grade", path, "--timeout", 1)
    labels = [json.loads(line)["label"] for line in path.read_text().splitlines()]
    assert [correct for correct, _ in verdicts(result)] == labels
    assert "Timed out: 1." in result.err


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n\r\n"),
        TEXT.replace('"gold"', '"Gold"').replace('"output"', '"OUTPUT"'),
        json.dumps(ROWS, indent=2),
        gzip.compress(TEXT.encode(), mtime=0),
        pandas.DataFrame(ROWS).to_json(orient="split"),
        pandas.DataFrame(ROWS).to_json(orient="index"),
    ],
)
def test_files_as_people_save_them(grade, content):
    assert verdicts(grade(content, name="rows.txt")) == VERDICTS


def test_a_table(grade):
    table = "gold,output,truncated\n007,#### 7,\n5,It is 5,TRUE\n"
    assert verdicts(grade(table, name="rows.csv")) == [(True, "7"), (False, None)]


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        ("to_csv", "rows.csv"),
        ("to_csv", "rows.csv.gz"),
        ("to_json", "rows.json.gz"),
        ("to_excel", "rows.xlsx"),
        ("to_feather", "rows.feather"),
        ("to_parquet", "rows.parquet"),
    ],
)
def test_what_pandas_writes(cli, writer, name):
    getattr(pandas.DataFrame(ROWS), writer)(name)
    assert verdicts(cli("grade", name)) == VERDICTS


@pytest.mark.parametrize("cell", ['"[""-3""]"', "[-3]", "\"['4', '-3']\"", ' " [4, -3] "'])
def test_alternatives_as_a_list_in_a_cell(grade, cell):
    table = f"gold,output,alternatives\n3,#### -3,{cell}\n3,#### -3,[]\n3,#### -3, \n"
    assert verdicts(grade(table, name="g.csv")) == [(True, "-3"), (False, "-3"), (False, "-3")]


@pytest.mark.parametrize("cell", ["['1' '2']", "['\\alpha']", "[[1]]", "-3"])
def test_a_cell_that_is_not_clearly_a_list_is_refused(grade, cell):
    result = grade(f"gold,output,alternatives\n3,12,{cell}\n", name="g.csv")
    assert "g.csv, row 2: 'alternatives' must be a list" in result.err


def test_decimal_commas(grade):
    table = (
        "gold;output\n3,5;#### 3.5\n1,125;#### 1.125\n1,125;#### 1125\n3,5;#### 5, 3\n3,5;3,50\n"
    )
    for options, expected in (
        ([], [True, True, False, False, True]),
        (["--decimal", "point"], [False, False, True, True, False]),
    ):
        result = grade(table, *options, name="g.csv")
        assert [correct for correct, _ in verdicts(result)] == expected


def test_an_unclear_comma_stops_until_the_option_is_given(grade):
    table = "gold\toutput\n2,3\t#### 2.3\n"
    result = grade(table, name="g.tsv")
    assert (result.code, result.out) == (2, "")
    assert "g.tsv, row 2: the answer '2,3' may have a decimal comma. Give --decimal" in result.err
    assert verdicts(grade(table, "--decimal", "comma", name="g.tsv")) == [(True, "2.3")]


def test_a_gold_that_became_a_date_is_pointed_out(grade):
    assert "looks like a date" in grade("gold,output\n4-Mar,3/4\n", name="g.csv").err


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json", "rows"])
def test_a_row_past_the_limit_is_refused(grade, name):
    result = grade(TEXT + json.dumps({"gold": "1", "output": "1" * 1_000_001}), name=name)
    assert (result.code, result.out) == (2, "")
    assert f"{name}, line 5: a row may hold at most 1,000,000 characters" in result.err


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    assert verdicts(cli("grade", "-")) == VERDICTS


def test_a_numeric_gold_answer_keeps_its_text(grade):
    rows = '{"gold": 2.50, "output": "2.50"}\n{"gold": 2.50, "output": "2.5"}'
    assert verdicts(grade(rows, "--scoring", "exact")) == [(True, "2.50"), (False, "2.5")]


def test_an_output_may_hold_anything(grade):
    rows = '{"gold": 1, "output": null}\n{"gold": 1, "output": "\\ud83d \\u001b #### 1"}'
    assert verdicts(grade(rows)) == [(False, None), (True, "1")]


def test_latex_that_lost_its_backslash_is_pointed_out(grade):
    assert "row 1 has lost a backslash" in grade(r'{"gold": "\frac12", "output": ""}').err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"gold": "1", "outp', "cut off"),
        ('{"gold": "1"}', "no column 'output'"),
        ('{"output": "1"}', "no column 'gold'"),
        ('{"gold": "", "output": ""}', "'gold' is empty"),
        ('{"gold": "1", "output": ["1"]}', "must be text"),
        ('{"gold": "1", "output": "1", "truncated": "maybe"}', "write true or false"),
        ('{"gold": "1", "output": "1", "alternatives": "2"}', "must be a list"),
        ("18", "must be an object"),
    ],
)
def test_a_broken_row_is_named_before_anything_is_graded(grade, line, cause):
    result = grade(f"{TEXT}\n{line}\n")
    assert (result.code, result.out) == (2, "")
    assert "rows.jsonl, line 6" in result.err
    assert cause in result.err


def test_an_empty_or_missing_file(cli, grade):
    assert "has no rows" in grade("").err
    assert "cannot read absent/rows" in cli("grade", "absent/rows").err
