import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from clbench import InputError, RunError
from clbench.extension.scoring import load_scorer
from clbench.grading import Verdict


def score(spec, gold, output, **more):
    return load_scorer(spec).grade(gold, output, **more).correct


def common_length(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = max(table[i, j] + (a[i] == b[j]), table[i + 1, j], table[i, j + 1])
    return table[-1, -1]


@pytest.mark.parametrize(
    ("output", "letter"),
    [
        *((text, "B") for text in ("B", "b", "(B)", "B.", "**B**", "B. hawkish", "B: 12", "B) no")),
        ("B\nA plant needs light.\nC. elegans does not.", "B"),
        ("Answer: B\nBecause A is too small.", "B"),
        ("A is too small, so the answer is (C).", "C"),
        ("A. too small\nB. right\nThe answer is B.", "B"),
        ("It must be \\boxed{\\text{J}}", "J"),
        ("I weighed them all.\nB", "B"),
        ("B because it is hot", "B"),
        ("<think>A</think>B", "B"),
        *((text, None) for text in ("A plant grows.", "I think so", "A or B", "A, B", "AB")),
        *((text, None) for text in ("A. one\nB. two", "A\nB\nC", "(A) or (B)", "<think>B", "")),
    ],
)
def test_choice_reads_the_one_letter_that_is_chosen(output, letter):
    verdict = load_scorer("choice").grade("(B)", output)
    assert (verdict.answer, verdict.correct) == (letter, letter == "B")


def test_rouge_l_is_the_librarys_on_english_and_keeps_other_scripts():
    from rouge_score.rouge_scorer import RougeScorer

    gold, output = "The council's vote, on 3 May: adopt_it.", "On May 3 the council voted to adopt."
    assert (
        score("rouge-l", gold, output) == RougeScorer(["rougeL"]).score(gold, output)["rougeL"][2]
    )
    assert score("rouge-l", "Die Bären schlafen", "die Beeren schlafen") == pytest.approx(2 / 3)
    assert score("rouge-l", "今天下雨", "今天晴") == pytest.approx(2 * 2 / (4 + 3))


def test_similarity_is_its_formula_and_can_read_placeholders():
    gold, output = "return self . size + 1", "return size - 10"
    expected = 2 * common_length(gold, output) / (len(gold) + len(output))
    assert score("similarity", gold, output) == pytest.approx(expected)
    pair = "f ( <NUM_LIT> , <NUM_LIT:2> , '<STR_LIT>' , '<STR_LIT:a>' )", "f ( 0 , 2 , '' , 'a' )"
    assert score("similarity", *pair) < score("similarity:literals=true", *pair) == 1


def test_a_function_gets_the_reply_and_its_best_gold_counts():
    def share(output, gold, truncated):
        return np.float32(len(gold) / len(output) / (1 + truncated))

    assert score(share, "a", "<think>long</think>\nabcd", alternatives=["ab"]) == 0.5
    assert score(share, "a", "ab", truncated=True) == 0.25
    assert load_scorer(share).grade("a", "<think>cut").answer is None


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda gold, output: 75, RunError, "returned 75; it must give a number from 0 to 1"),
        (lambda gold, output: float("nan"), RunError, "returned nan"),
        (lambda gold, output: Verdict(2, output), RunError, "from 0 to 1"),
        (lambda gold, output: None, RunError, "returned None"),
        (lambda gold, output: int(output), RunError, "failed on the gold answer 'a': ValueError"),
        (lambda prediction, reference: 1, InputError, "must name its arguments gold and output"),
        (object(), InputError, "needs a method grade"),
        ("rouge", InputError, "Did you mean 'rouge-l'"),
    ],
)
def test_a_faulty_scorer_is_named(function, error, message):
    with pytest.raises(error, match=message):
        score(function, "a", "b")


def test_a_version_is_declared_or_follows_the_code():
    def version(source):
        Path("mine.py").write_text(f"def score(gold, output):\n    {source}\n")
        return load_scorer(f"{Path.cwd()}/mine.py:score").describe()

    first = version("return 1")
    assert first["name"] == "mine.py:score"
    assert first == version("return 1  # Always.") != version("return 0")
    assert version("return 0\nscore.version = 3")["version"] == "3"

    def above(gold, output, length):
        return len(output) > length

    assert len({load_scorer(partial(above, length=n)).version for n in (1, 2)}) == 2


def test_the_grade_command_takes_any_scorer(cli):
    rows = [{"gold": "ab", "output": output} for output in ("ab", "ac")]
    Path("o.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = cli("grade", "o.jsonl", "--scoring", "similarity")
    assert [json.loads(line)["correct"] for line in done.out.splitlines()] == [1, 0.5]
    assert "Mean score of 2: 0.7500" in done.err
