"""ROUGE-L: 2 LCS / (m + n), where m and n count the words of the output and the gold text."""

import re
import unicodedata

# Chinese, Japanese and Thai have no spaces, so there each character counts as a word.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")


class RougeL:
    """The F1 of the longest common subsequence of words, from 0 to 1."""

    version = 1

    def __init__(self) -> None:
        from rouge_score.rouge_scorer import RougeScorer  # Slow to import.

        self._rouge = RougeScorer(["rougeL"], tokenizer=self)

    def grade(self, gold: str, output: str) -> float:
        return float(self._rouge.score(gold, output)["rougeL"].fmeasure)

    def tokenize(self, text: str) -> list[str]:
        """As the library does for English. Its own rule drops every letter outside ASCII."""
        spaced = _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", text).lower())
        return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in spaced).split()
