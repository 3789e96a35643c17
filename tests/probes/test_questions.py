"""The layouts in which people keep multiple-choice questions."""

import json
from pathlib import Path

import pytest

from clbench import InputError
from clbench.probes.choice import Choice

CHOICES = ["red", "green", "blue"]


def read(name, text, **options):
    Path(name).write_text(text)
    probe = Choice(data=name, **options)
    probe.load(None)
    return [tuple(question) for question in probe.questions]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mmlu.jsonl", {"question": "Grass?", "choices": CHOICES, "answer": 1}),
        ("hellaswag.jsonl", {"ctx": "Grass?", "endings": CHOICES, "label": "1"}),
        ("text.jsonl", {"question": "Grass?", "options": CHOICES, "answer": "green"}),
        (
            "arc.jsonl",
            {
                "question": "Grass?",
                "choices": {"text": CHOICES, "label": ["1", "2", "3"]},
                "answerKey": "2",
            },
        ),
        ("sheet.csv", "question,A,B,C,D,answer\nGrass?,red,green,blue,,(b)\n"),
    ],
)
def test_the_usual_layouts_need_no_option(name, content):
    text = content if isinstance(content, str) else json.dumps(content)
    options = {"key": "from0"} if name == "hellaswag.jsonl" else {}  # One row cannot show it.
    assert read(name, text, **options) == [("Grass?", CHOICES, 1)]


def test_numbers_that_could_count_from_0_or_1_are_not_guessed():
    text = "question,A,B,C,answer\nGrass?,red,green,blue,2\n"
    with pytest.raises(InputError, match="key=from0 or key=from1"):
        read("q.csv", text)
    assert read("q.csv", text, key="from1") == [("Grass?", CHOICES, 1)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Sky?,red,green,blue,E", "row 3.*'E' names none of its choices"),
        ("Sky?,red,,blue,C", "row 3.*choice B is empty"),
    ],
)
def test_a_faulty_row_is_named(row, message):
    with pytest.raises(InputError, match=message):
        read("q.csv", f"question,A,B,C,answer\nGrass?,red,green,blue,B\n{row}\n")
