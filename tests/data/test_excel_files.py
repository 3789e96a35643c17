import datetime

import openpyxl
import pytest

from clbench import InputError
from clbench.data import read_rows

HEADER = ["problem", "answer"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for cells in rows:
            sheet.append(cells)
    return book


def read(book):
    book.save("d.xlsx")
    rows = read_rows("d.xlsx")
    return [(row.text("answer"), row.split()) for row in rows], rows.notes


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (1234.567, "#,##0.0", "1234.567"),
        (0.125, "0%", "12.5%"),
        (1, "0.00%", "100%"),
        (5, '0"%"', "5"),
        (4 / 3, "# ?/?", "4/3"),
        (7, "000", "007"),
        ("007", "@", "007"),
        ("a_x000D_\nb", "@", "a\nb"),
        (True, "General", "true"),
    ],
)
def test_a_cell_reads_as_it_was_typed(value, style, text):
    book = workbook(sums=[HEADER, ["p", value]])
    book["sums"]["B2"].number_format = style
    assert read(book) == ([(text, None)], [])


def test_titles_gaps_and_other_sheets_are_passed_over_and_named():
    table = [["Sums"], [], [None, *HEADER], [None, "p", 1, "check"], [], [None, "q", 2]]
    book = workbook(about=[["Made in May"]], sums=table, old=[HEADER, ["p", 9]])
    book["old"].sheet_state = "hidden"
    book["sums"]["H90"].number_format = "0.0"
    assert read(book) == (
        [("1", None), ("2", None)],
        [
            "The hidden sheet 'old' of d.xlsx was not read.",
            "The sheet 'about' of d.xlsx was not read.",
            "2 rows skipped above the header (d.xlsx, row 1 of 'sums'; d.xlsx, row 2 of 'sums').",
            "1 row with cells to the right of the header, which were not read "
            "(d.xlsx, row 4 of 'sums').",
            "1 row skipped as blank (d.xlsx, row 5 of 'sums').",
        ],
    )


def test_sheets_give_the_splits():
    book = workbook(Train=[HEADER, ["p", 1]], Test=[HEADER, ["q", 2]])
    assert read(book) == ([("1", "train"), ("2", "test")], [])


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [HEADER, ["p", 1]], "b": [HEADER, ["q", 2]]}, "the sheets 'a', 'b'; keep one"),
        ({"a": [HEADER, ["p", datetime.date(2024, 3, 4)]]}, "row 2: 'answer' holds a date"),
        ({"a": [HEADER, ["p", "#N/A"]]}, "row 2: 'answer' holds the spreadsheet error #N/A"),
        ({"a": [HEADER, ["p"]]}, "row 2: 'answer' is empty"),
        ({}, "has no rows"),
    ],
)
def test_what_is_unclear_is_refused(sheets, message):
    with pytest.raises(InputError, match=message):
        read(workbook(**sheets))
