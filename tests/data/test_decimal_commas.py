import pytest

from clbench import InputError
from clbench.data import read_examples, read_rows

FILES = {
    "semicolon": ("d.csv", {"delimiter": ";"}),
    "comma": ("d.csv", {}),
    "tab": ("d.tsv", {}),
    "sheet": ("d.xlsx", {}),
    "json": ("d.jsonl", {}),
}


@pytest.fixture
def read(save):
    """The examples, their answers and the notes, from a file with these answers."""

    def call(kind, answers, cells=None, **options):
        name, dialect = FILES[kind]
        table = [{"problem": "p", "answer": answer} | (cells or {}) for answer in answers]
        rows = read_rows(save(name, table, **dialect))
        examples = list(read_examples(rows, **options)[0].values())
        return examples, [example.answer for example in examples], " ".join(rows.notes)

    return call


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["0,125", "2,3", "1,200", "7"], ["0.125", "2.3", "1.200", "7"]),
        (["1.234,5", "1.200", "1 200,75"], ["1234.5", "1200", "1200.75"]),
        (["12,5 %", "-3,5 kg", "x = 1,5", "2,5 m^2"], ["12.5 %", "-3.5 kg", "x = 1.5", "2.5 m^2"]),
        (["1,5E-07", "1,5; 2,5", "(1,5; 2)"], ["1.5E-07", "1.5; 2.5", "(1.5; 2)"]),
        (["3{,}5"], ["3.5"]),
    ],
)
def test_answers_that_show_a_decimal_comma_read_as_with_points(read, kind, written, meant):
    examples, answers, notes = read(kind, written)
    assert answers == meant
    assert examples == read(kind, meant)[0]
    assert "read as having a decimal comma" in notes


def test_whole_numbers_and_halves_between_semicolons_are_decimals(read):
    assert read("semicolon", ["31,0", "3,5", "1,125"])[1] == ["31.0", "3.5", "1.125"]


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ("semicolon", ["2,3", "1,4", "5,6"]),
        ("semicolon", ["1,200", "1,125", "1,250"]),
        ("semicolon", ["3,5", "1,2,3"]),
        ("semicolon", ["0,125", "2,3", "(1,2)"]),
        ("semicolon", ["0,125", "3.5"]),
        ("semicolon", ["0,125", "3.141"]),
        ("comma", ["3,5", "7"]),
        ("tab", ["3,5", "7"]),
        ("sheet", ["3,5", 7]),
    ],
)
def test_a_table_that_leaves_it_open_needs_the_option(read, kind, written):
    with pytest.raises(InputError, match=r"row 2: .* decimal=comma .* decimal=point"):
        read(kind, written)
    assert read(kind, written, decimal="point")[1] == list(map(str, written))
    assert read(kind, written, decimal="comma")[1][0] == written[0].replace(",", ".")


@pytest.mark.parametrize(
    ("kind", "written", "warned"),
    [
        ("comma", ["1,200", "7"], False),
        ("tab", ["1,200", "7"], False),
        ("semicolon", ["1,200", "3.5"], False),
        ("semicolon", ["1,200", "1,200,000"], False),
        ("semicolon", ["(1,2)", "[0,3)", "1,2,3", "2, 3", "1/2,3/4", "\\{1,2\\}", "1,-2"], False),
        ("json", ["2,3", "0.5"], False),
        ("json", ["2,3"], True),
        ("comma", ["2,3", "1,2,3"], True),
        ("semicolon", ["2,3", "0.5"], True),
        ("semicolon", ["1.200"], True),
    ],
)
def test_thousands_and_lists_stay_as_written(read, kind, written, warned):
    _, answers, notes = read(kind, written)
    assert (answers, "decimal=comma" in notes) == (written, warned)


def test_the_rest_of_the_row_can_settle_it(read):
    assert read("tab", ["2,3"], {"solution": "#### 2.3"})[1] == ["2.3"]
    assert read("semicolon", ["1,200"], {"solution": "#### 1200"})[1] == ["1,200"]
    assert read("comma", ["2,3"], {"problem": "Find all roots."})[1] == ["2,3"]


def test_the_solution_states_the_answer_as_it_is_graded(read):
    cells = {"solution": "13,5 - 10 = 3,5.\n#### 3,5"}
    (example,), _, _ = read("semicolon", ["3,5"], cells, decimal="comma")
    assert example.solution == "13,5 - 10 = 3.5.\n#### 3.5"


def test_stored_numbers_and_exact_scoring_are_left_alone(read):
    assert read("sheet", [1.125, "1.125"], decimal="comma")[1] == ["1.125", "1125"]
    assert read("semicolon", ["0,125", "2,3"], scoring="exact")[1] == ["0,125", "2,3"]


def test_a_copy_with_levels_keeps_the_meaning(cli, save):
    cells = [("3,5", "0,9"), ("1,125", "0,25"), ("2,0", "1,125"), ("7", "0,1")]
    table = [{"problem": answer, "answer": answer, "score": score} for answer, score in cells]
    save("d.csv", table, delimiter=";")
    cli(
        "data", "level", "--data", "d.csv", "--out", "o.json", "--by", "column:score", "--levels", 2
    )
    copy = [tuple(map(row.text, ("problem", "answer", "level"))) for row in read_rows("o.json")]
    assert copy == [
        ("3,5", "3.5", "1"),
        ("1,125", "1.125", "0"),
        ("2,0", "2.0", "1"),
        ("7", "7", "0"),
    ]
