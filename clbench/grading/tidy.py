"""Rewrites an answer in one spelling, without changing what it means."""

import re

from clbench.grading.symbols import plain_symbols
from clbench.grading.units import ONE_LETTER_UNITS
from clbench.grading.wording import in_symbols

_FONT = re.compile(
    r"\\(?:text(?:bf|it|rm|sf|tt|normal|up)?|math(?:bf|it|rm|sf)|mbox|boldsymbol|bm|emph|"
    r"operatorname|underline|boxed|fbox|(?:textcolor|colorbox)\{\w+\}) ?"
    r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*+)\}"
)
_DEGREES = r"(?:\^ ?\{? ?\\circ(?: ?\})?|°|\\degree)"
_ARGUMENT = r"(?:\{((?:[^{}]|\{[^{}]*\})*+)\}|(\\[A-Za-z]+|\w))"
_IN_PARENTHESES = r" ?\(((?:[^()]|\([^()]*\))*+)\)"
_SYSTEM = re.compile(
    r"(?<!=)(?<!= )(?:\\\{ ?)?\\begin\{(d?cases|aligned|array)\}(?: ?\{[lcr]+\})?"
    r"((?:(?!\\begin).)*?)\\end\{\1\}"
)
_DELIMITERS = r"(?<!\\)\\[()\[\]!]|\\?\$|[€£¥₹`\"]|\\(?:left|right|[bB]igg?[lr]?)\b\.?"
_SPACING = (
    r"(?<!\\)\\[ ,;:]|\\q?quad|~|\\hspace\{[^{}]*\}|"
    r"\\(?:[a-z]+(?:style|size)|rm|bf|it|[Ll]arge|LARGE|[Hh]uge|small|tiny|boldmath)(?![A-Za-z])"
)
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\,)(?=\d{3}(?!\d))", ""),
        (_DELIMITERS, ""),
        (_SPACING, " "),
        (r"(?<=[\w)])\*\*(?=[\w(])", "^"),
        (r"\*\*|^\*|\*$", ""),
        (rf"(sin|cos|tan|cot|sec|csc) ?(\()?([\d.]+){_DEGREES}(?(2)\))", r"\1(\3\\pi/180)"),
        (rf"{_DEGREES}(?: ?[CF]\b)?", ""),
        (r"\\?%|\bper cent\b", " percent"),
        (r"(?i)(?<![a-z])([ap])\. ?m\b\.?", r"\1m"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\([lg]e)q(?:slant)?", r"\\\1"),
        (r"\\([lg])t\b", lambda match: "<" if match[1] == "l" else ">"),
        (r"([<>])=", lambda match: r"\le " if match[1] == "<" else r"\ge "),
        (r"(?<![\dn)])!=|=/=|<>|\\neq\b", r"\\ne "),
        (r"\+/-", r"\\pm "),
        (r"(?<=[)\]]) ?U ?(?=[(\[])", r"\\cup "),
        (r"\\[lr]?vert\b", "|"),
        (r"\\_", "_"),
        (r"\\varnothing|\\\{ ?\\\}", r"\\emptyset"),
        (r"\blog(\d+)(?=\()", r"log_{\1}"),
        (r"(?<![\\A-Za-z])(pi|(?:arc)?(?:sin|cos|tan)h?|log|lg|ln)(?![A-Za-z])", r"\\\1"),
        (r"\\lg(?![A-Za-z])", r"\\log_{10}"),
        (r"\\log_(?:e|\{ ?e ?\})", r"\\ln "),
        (rf"\\?sqrt{_IN_PARENTHESES}", r"\\sqrt{\1}"),
        (rf"cbrt{_IN_PARENTHESES}", r"\\sqrt[3]{\1}"),
        (rf"\\?exp{_IN_PARENTHESES}", r"e^{\1}"),
        (rf"\babs{_IN_PARENTHESES}", r"|\1|"),
        (r"\^ ?(-?\d+(?:\.\d+)?)", r"^{\1}"),
        (rf"\\frac ?{_ARGUMENT} ?{_ARGUMENT}", r"\\frac{\1\2}{\3\4}"),
        (r"(?:\\|\b)sqrt ?(\d+|[A-Za-z])", r"\\sqrt{\1}"),
        (r"(?i)\+? ?(?<!\\)\b(?:inf(?:ty|inity)?|oo)\b", r"\\infty"),
        (r" +", " "),
        (r"(?i)^ ?(?:the )?(?:final )?answer(?: is:?|:)", ""),
        (r"^ |(?<![ .,;])[ .,;]++$", ""),
        (r"\\(?:text)?color ?\{\w+\}|^(?:USD|EUR|Rs\.?) ?(?=\d)|\^\{ ?(?:st|nd|rd|th) ?\}", ""),
        (r"(?<=\d) ?\\frac\{ ([a-z]{2,}) \}\{ ([a-z]{2,}) \}", r" \1/\2"),
        (r"(?<=\d) (?:\(([a-z]{3,})\)|k?[NJWV]|kWh|k?Pa|Hz|[^\x00-\x7f]+)$", r" \1"),
        (r"(?<=[})]) [\u4e00-\u9fff]+$", ""),
        (r"\\overline\{([A-Z]{2})\}", r"\1"),
        (r"^\\\{ ?[a-z] ?(?:[|:]|\\mid) ?([^{}]*(?:\{[^{}]*\}[^{}]*)*)\\\}$", r"\1"),
    )
)


def tidy(answer: str) -> str:
    """Drop delimiters, fonts, spacing, and currency and degree signs."""
    text, fonts = " ".join(plain_symbols(answer).split()), 1
    while fonts:
        text, fonts = _FONT.subn(_without_font, text)
    text = in_symbols(" ".join(text.split()))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _SYSTEM.sub(_as_list, text).strip()


def _as_list(system: re.Match[str]) -> str:
    """The equations of a `cases` block as a list. A function by cases stays as it is."""
    rows = [re.sub(r"& ?=|= ?&", "=", row).strip(" &.,;") for row in system[2].split("\\\\")]
    equations = [row for row in rows if row]
    if all(row.count("=") == 1 and not re.search("[&,<>]", row) for row in equations):
        return ", ".join(equations)
    return system[0]


def _without_font(match: re.Match[str]) -> str:
    """An upright `m` after a value is a unit, so spell it out before it looks like a variable."""
    content = match[1].strip().removeprefix("~")
    first, slash, rest = content.partition("/")
    if match.start() > 0 and first in ONE_LETTER_UNITS:
        content = ONE_LETTER_UNITS[first] + slash + rest
    return f" {content} "
