"""Stage 1: sets aside what is not the model's reply: thinking, control tokens and run-on text."""

import re
from collections.abc import Callable

from clbench.grading.markup import BOLD_END

_THINK = r"think(?:ing)?|thoughts?|reasoning|scratchpad|reflection|analysis|inner_monologue"
_THOUGHT = rf"(?:\w{{1,9}}:)?(?:{_THINK})"
_FENCED_THOUGHT = re.compile(
    rf"```{_THOUGHT}\s(?:[^`]|`(?!``)|```\w+\n[^`]*+```)*+(?:```)?"
    r"|\A\s*+Thinking\.\.\.\n(?s:.*?)(?:\.\.\.done thinking\.|\Z)"
)
# A token opens or closes thinking, or frames the reply. Any other token ends the model's turn.
_TOKEN = re.compile(
    rf"(?P<closes><\|?/{_THOUGHT}\|?>|<\|?end_(?:of_)?{_THOUGHT}\|?>|[\[◁]/{_THOUGHT}[\]▷]"
    r"|(?:<\|end\|>\s?<\|start\|>assistant)?<\|channel\|>final)"
    # "[Analysis]" is a heading in textbooks, so square brackets count only around capitals.
    rf"|(?P<opens><\|?(?:(?:begin|start)_(?:of_)?)?{_THOUGHT}\|?>|◁think▷"
    r"|(?-i:\[(?:THINK(?:ING)?|THOUGHT|REASONING)\])|<\|channel\|>analysis)"
    r"|(?P<frames><\|\w{0,12}(?:solution|response|answer|box|message)\w{0,9}\|>)"
    r"|[<\[][|\uff5c][\w▁ /]{2,40}[|\uff5c][>\]]|</s>|</?(?:eo[st]|end|pad|\w{3,5}_of_\w{4,8})>"
    r"|(?-i:<s>|\[/?(?:EO[ST]|END|PAD|SEP|INST)\])",
    re.IGNORECASE,
)
_ROLE = r"(?:<\|\w+\|>|<start_of_turn>)"
_ECHOED_PROMPT = re.compile(
    rf"\s*+{_ROLE}{{1,3}}(?:system|user)\b.*?{_ROLE}(?:assistant|model)\b(?:<\|end_header_id\|>)?",
    re.DOTALL,
)
_HEADING = (
    r"(?:^|(?<=[.$}]) ?|(?=another ))[#*\[ ]{0,8}(?:(?:New|Next|[Aa]nother) )?"
    r"(?!Problem: [a-z])(?:[Qq]uestion|[Pp]roblem|QUESTION|PROBLEM|Exercise|Example(?= \d)|"
    r"Instruction|Task|[Uu]ser|USER|Human|Q(?=\d{0,2}[:.]\*{0,2} ?[A-Z\d])|问题|题目)"
    r" ?#?(?P<number>\d{1,3})?\*{0,2}(?:[:\uff1a\]]|(?<=[\dQ])\.|[ \r]{0,4}$)"
)
_SELF_TALK = (
    r"wait|but|hmm+|actually|let|we|i|so|check|now|next|step|this|what (?:about|if)|equation \W?\d"
)
# Without a heading: a line that has numbers, and asks or orders something in a textbook's voice.
_TASK = (
    rf"(?<=\n)(?=[A-Z].{{0,400}}?\d)(?!.{{0,400}}\b(?i:{_SELF_TALK}|boxed|answer is(?=.*\?))\b)"
    r"(?=.{0,400}?\b(?:[Hh]ow|[Ww]hat|Which|Who)\b[^\n?]{0,200}\?|(?<=\n\n)"
    r"(?:.{0,400}?[.,] )?(?i:find|compute|calculate|solve|evaluate|determine) .{0,200}\.\$?$)"
)
_NEW_QUESTION = re.compile(rf"(?P<heading>{_HEADING})|{_TASK}", re.MULTILINE)
_MAY_ASK = re.compile(r"[?\uff1aQ]|\n\n|(?<!\nA):|(?i:problem|exercise|instruction|task|user)")
"""A quick test that spares most short outputs the search above."""
_PREAMBLE = re.compile(r"(?i)#|\W*+(?:let|to |we need|here|i(?: will|'ll)|sure|given)|.*:\W*$")
_CONCLUDES = re.compile(rf"(?i)\b(?:so|thus|hence|therefore)\b|{BOLD_END}")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def own_turn(output: str) -> str:
    """What the model said outside its thinking, up to the first token that ends its turn."""
    output = _FENCED_THOUGHT.sub("", output)
    if not re.search(r"[<\[◁]", output):
        return output
    prompt = _ECHOED_PROMPT.match(output)
    position = prompt.end() if prompt else 0
    said, is_thinking, has_begun = "", False, False
    for token in (*_TOKEN.finditer(output, position), None):
        piece = output[position : token.start() if token else None]
        has_begun = has_begun or piece.strip() not in ("", "assistant")
        said += "" if is_thinking else piece
        if token is None or (has_begun and not token.lastgroup):
            break
        if token["closes"] and not is_thinking:  # The chat template opened the block.
            said = ""
        is_thinking = bool(token["opens"]) or (is_thinking and not token["closes"])
        position = token.end()
    if is_thinking and piece.rstrip().endswith("</answer>"):  # Only the closing tag is missing.
        return piece[max(0, piece.rfind("<answer>")) :]
    return said


def before_run_on(text: str, is_marked: Callable[[str], object]) -> str:
    """`text` up to the first new question that follows an answer.

    A question before any answer restates the problem. After "Problem 1", other numbers are parts
    of one problem. Only a heading with numbers of its own can close an answer without a marker.
    """
    start, has_parts = 0, False
    for question in _NEW_QUESTION.finditer(text) if _MAY_ASK.search(text) else ():
        before = text[max(start, question.start() - 400) : question.start()]
        last_line = before.rstrip().rpartition("\n")[2]
        line = text[question.end() : question.end() + 400].lstrip().partition("\n")[0]
        result, numbers = _NUMBER.findall(last_line)[-1:], _NUMBER.findall(line)
        uses_result = not question["heading"] and set(result) & set(numbers)
        if uses_result or (question["number"] and has_parts):
            continue
        passage, start = text[start : question.start()], question.start()
        if is_marked(passage):
            return text[:start]
        has_parts = has_parts or question["number"] == "1"
        asks_anew = question["heading"] and not question["number"] and numbers
        if asks_anew and result and not _PREAMBLE.match(last_line):
            has_own_facts = re.search(r"\d.*\. .*\?", line)
            if before.endswith("\n\n") or has_own_facts or _CONCLUDES.search(last_line):
                return text[:start]
            if len(numbers) > 1 and "?" in line:  # A new problem, or else the rest of this one.
                return ""
    return text
