"""Multiple choice, from the letter that the model writes."""

import re

from clbench.core.errors import InputError
from clbench.grading import GRADER_VERSION, Verdict
from clbench.grading.extract import stated_text

_DECORATION = re.compile(r"[*$`{}\"']|\\(?:text|math)\w*|\\[()]")
_LETTER = re.compile(
    r"(?i:(?:option|choice|letter):? )?"
    r"(?:[(\[](?P<bracketed>[A-Za-z])[)\]]|(?P<alone>[a-z])[.)]?$"
    r"|(?P<capital>[A-Z])(?=$|[.:),](?:\s|$)|[\u3001\u3002\uff0c\uff1a\uff09]| -| \("
    r"| (?:because|since|is (?:the )?(?:correct|right|best))\b))"
)
_ANOTHER = re.compile(
    r"^[.,]? ?(?:or |and |/ ?)?\(?[A-Z](?:[).,]|$| or | and )|\b(?:or|and) \(?[A-Z](?:[).:]|$)"
)


class Choice:
    """The letter of the option that the output chooses is the gold letter."""

    version = f"1.{GRADER_VERSION}"

    def grade(self, gold: str, output: str, truncated: bool = False) -> Verdict:
        wanted, chosen = letter_in(gold), letter_in(output, truncated=truncated)
        if wanted is None:
            raise InputError(
                f"the scorer choice needs a letter as the answer, not {gold[:60]!r}; "
                "for words or numbers, use exact"
            )
        return Verdict(chosen == wanted, chosen)


def letter_in(text: str, *, truncated: bool = False) -> str | None:
    """The marked answer's letter, or else the one that opens the first line, or the last.

    A list of the options, or a hedge between two, chooses none.
    """
    if (marked := stated_text(text, truncated=True)) and (letter := _opening_letter(marked)):
        return letter
    lines = [line for line in map(str.strip, text.split("\n")) if line]
    letters = list(map(_opening_letter, lines))
    if letters and letters[0] and len(lines[0]) <= len("(A)") and set(map(len, lines[1:2])) - {1}:
        return letters[0]  # Alone on its line, whatever the reasons then say of other options.
    if len(set(letters) - {None}) != 1:
        return None
    return letters[0] or (None if truncated else letters[-1])


def _opening_letter(line: str) -> str | None:
    line = _DECORATION.sub("", line).strip()
    found = _LETTER.match(line)
    if not found or _ANOTHER.search(line[found.end() :]):
        return None
    return found[found.lastgroup or 0].upper()
