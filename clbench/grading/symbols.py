"""Spells Unicode's mathematics as LaTeX, and the Chinese words that bear on a value as English."""

import re
import unicodedata

_COMMANDS = (
    "\N{MULTIPLICATION SIGN}times \N{UNION}cup ∩cap ·cdot ⋅cdot ÷div ±pm πpi ∞infty "
    "≤le ⩽le ≥ge ⩾ge ≠ne ≈approx ∈in ∅emptyset"
)
_SYMBOLS = str.maketrans(
    {entry[0]: rf"\{entry[1:]} " for entry in _COMMANDS.split()}
    | {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{FRACTION SLASH}": "/", "。": ". ", "、": ", "}
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{ZERO WIDTH SPACE}": ""}
)
HAN = "[\u4e00-\u9fff]"
# These come before normalising, which would flatten an exponent and turn the reals into R.
_NOTATION = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?=[¼-¾⅐-⅞]|m[²³]|[㎡㎥])", " "),
        ("[㎡㎥]", lambda match: "m²" if match[0] == "㎡" else "m³"),
        ("º", "°"),
        ("[¹²³⁰-ⁿʰ-ʸˡ-ˣᴬ-ᵡᶜᶠᶻ]+", r"^{\g<0>}"),
        ("[₀-ₜᵢ-ᵥ]+", r"_{\g<0>}"),
        ("[\u2102\u2115\u211a\u211d\u2124]", r"\\mathbb{\g<0>}"),
        (
            r"([√∛∜]) ?(?:(-?\d+(?:\.\d+)?|[A-Za-zπ])|\(((?:[^()]|\([^()]*\))*+)\))",
            lambda m: rf"\sqrt{('', '[3]', '[4]')['√∛∜'.index(m[1])]}{{{m[2] or m[3]}}}",
        ),
        ("√", "sqrt"),
    )
)
_CHINESE_ROWS = (
    "或者 或:or|和 且 与:and|是 为:is|不是 不为 不等于:is not|等于:=|所以 因此:so|因为:because|"
    "大于 多于 超过:more than|小于 少于 不到 不足:less than|至少:at least|至多:at most|"
    "以上:or more|以下:or less|的平方:squared|的立方:cubed|无解 无实数解 无实数根:no solution|"
    "空集:empty set|全体实数 一切实数 任意实数:all real numbers|厘米:cm|米:meters|千米 公里:km|"
    "克:grams|千克 公斤:kg|小时:hours|分钟:minutes|秒:seconds|千:thousand|"
    r"平方:square|立方:cubic|万:\times 10^{4}|亿:\times 10^{8}"
)
_CHINESE = {
    word: row.partition(":")[2]
    for row in _CHINESE_ROWS.split("|")
    for word in row.partition(":")[0].split()
}
_CHINESE_WORD = re.compile("|".join(sorted(_CHINESE, key=len, reverse=True)))
_CHINESE_NUMBERS = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<!\d)(\d++)分之(\d+)", r"\2/\1"),
        (r"百分之([\d.]+)", r"\1%"),
        (r"的(\d+)次方", r"^{\1}"),
        (r"根号(\d+)", r"\\sqrt{\1}"),
        (r"负(?=\d)", "-"),
    )
)
_DIGITS, _PLACES = "零一二三四五六七八九", {"十": 10, "百": 100, "千": 1000}
# The numeral for one also opens many words, so a numeral counts only where it stands alone.
_NUMERAL = re.compile(
    rf"(?<![^\s是为有:{{之])[{_DIGITS}十][{_DIGITS}十百千]{{0,6}}(?=个|分之\w|(?!{HAN}))"
)
_EDGE_OF_CHINESE = re.compile(rf"(?<={HAN})(?=[!-~])|(?<=[!-~])(?={HAN})")


def plain_symbols(text: str) -> str:
    if text.isascii():
        return text
    for pattern, replacement in _NOTATION:
        text = pattern.sub(replacement, text)
    text = unicodedata.normalize("NFKC", text).translate(_SYMBOLS)
    if not re.search(HAN, text):
        return text
    text = _NUMERAL.sub(_in_digits, text)
    for pattern, spelling in _CHINESE_NUMBERS:
        text = pattern.sub(spelling, text)
    text = _CHINESE_WORD.sub(lambda word: f" {_CHINESE[word[0]]} ", text)
    return re.sub(" +", " ", _EDGE_OF_CHINESE.sub(" ", text))


def _in_digits(numeral: re.Match[str]) -> str:
    total = digit = 0
    for character in numeral[0]:
        if character in _PLACES:
            total, digit = total + (digit or 1) * _PLACES[character], 0
        else:
            digit = 10 * digit + _DIGITS.index(character)
    return str(total + digit)
