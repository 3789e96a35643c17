"""Stage 1: sets aside what is not the model's reply: thinking, control tokens and run-on text."""

import re
from collections.abc import Callable
from typing import NamedTuple

from clbench.grading.markup import BOLD_END

_THOUGHT = r"(?:\w{1,9}:)?(?:think(?:ing)?|thoughts?|reasoning|scratchpad|reflection|analysis)"
_TOKEN = re.compile(
    rf"(?P<closes><\|?/{_THOUGHT}\|?>|<\|?end_(?:of_)?{_THOUGHT}\|?>|[\[◁]/{_THOUGHT}[\]▷]"
    r"|(?:<\|end\|>\s?<\|start\|>assistant)?<\|channel\|>final)"
    # "[Analysis]" is a heading in textbooks, so square brackets count only around capitals.
    rf"|(?P<opens><\|?(?:(?:begin|start)_(?:of_)?)?{_THOUGHT}\|?>|◁think▷"
    r"|(?-i:\[(?:THINK(?:ING)?|THOUGHT)\])|<\|channel\|>analysis)"
    r"|(?P<frames><\|\w{0,12}(?:solution|response|answer|box|message)\w{0,9}\|>)"
    r"|[<\[][|\uff5c][\w▁ /]{2,40}[|\uff5c][>\]]|</s>|</?(?:eo[st]|end|pad|\w{3,5}_of_\w{4,8})>"
    r"|(?-i:<s>|\[/?(?:EO[ST]|END|PAD|SEP|INST)\])",
    re.IGNORECASE,
)
_TOKEN_START = re.compile(r"[<\[◁]")
_ROLE = r"(?:<\|\w+\|>|<start_of_turn>)"
_ECHOED_PROMPT = re.compile(
    rf"\s*+{_ROLE}{{1,3}}(?:system|user)\b.*?{_ROLE}(?:assistant|model)\b(?:<\|end_header_id\|>)?",
    re.DOTALL,
)
_NEW_QUESTION = re.compile(
    r"(?:^|(?<=[.$}]) ?|(?=another ))(?P<heading>[#*\[ ]{0,8}(?:(?:New|Next|[Aa]nother) )?"
    r"(?!Problem: [a-z])(?:[Qq]uestion|[Pp]roblem|QUESTION|PROBLEM|Exercise|Example(?= \d)|"
    r"Instruction|Task|[Uu]ser|USER|Human|Q(?=\d{0,2}[:.]\*{0,2} ?[A-Z\d])|问题|题目)"
    r" ?#?(?P<number>\d{1,3})?\*{0,2}(?:[:\uff1a\]]|(?<=[\dQ])\.|[ \r]{0,4}$))"
    # Without a heading: a paragraph that brings its own numbers and asks about them.
    r"|(?<=\n\n)(?=[A-Z][^\n?]{0,400}?\d)(?![^\n]{0,400}\b(?i:wait|but|hmm+|we|i|you|so|check)\b)"
    r"[^\n?]{0,400}?\b(?:[Hh]ow (?:many|much|long|far|old)|What is)\b[^\n?]{0,200}\?",
    re.MULTILINE,
)
_MAY_ASK = re.compile(r"[:?#*\]\uff1aQ]|[Pp]roblem|PROBLEM|Exercise|Instruction|Task|[Uu]ser")
"""A quick test that spares most short outputs the search above."""
_OWN_NUMBERS = re.compile(r"\s{0,4}.{0,200}\d")
_PREAMBLE = re.compile(r"(?i)#|\W*+(?:let|to |we need|here|i(?: will|'ll)|sure|given)|.*:\W*$")


class Reply(NamedTuple):
    said: str
    thought: str
    """The last block of thinking, if it was closed."""


def split_reply(output: str) -> Reply:
    """Part the thinking from the rest, up to the first token that ends the model's turn."""
    if not _TOKEN_START.search(output):
        return Reply(output, "")
    prompt = _ECHOED_PROMPT.match(output)
    position = prompt.end() if prompt else 0
    said, thought, is_thinking, has_begun = "", "", False, False
    for token in (*_TOKEN.finditer(output, position), None):
        piece = output[position : token.start() if token else None]
        has_begun = has_begun or piece.strip() not in ("", "assistant")
        if is_thinking:
            thought += piece
        else:
            said += piece
        if token is None or (has_begun and not token.lastgroup):
            break
        position = token.end()
        if token["opens"]:
            thought, is_thinking = "", True
        elif token["closes"]:
            if not is_thinking:  # The chat template opened the block.
                said, thought = "", said
            is_thinking = False
    if is_thinking and thought.rstrip().endswith("</answer>"):  # Only the closing tag is missing.
        return Reply(thought[max(0, thought.rfind("<answer>")) :], "")
    return Reply(said, "" if is_thinking else thought)


def before_run_on(text: str, is_marked: Callable[[str], object]) -> str:
    """`text` up to the first new question that follows an answer.

    A question before any answer restates the problem. Only a heading with numbers of its own can
    close an answer that has no marker. After "Problem 1", other numbers are parts of one problem.
    """
    if not _MAY_ASK.search(text):
        return text
    start, has_parts = 0, False
    for question in _NEW_QUESTION.finditer(text):
        if question["number"] and has_parts:
            continue
        passage, start = text[start : question.start()], question.start()
        last_line = passage.rstrip().rpartition("\n")[2]
        is_set_off = (passage.endswith("\n\n") or BOLD_END in last_line) and not question["number"]
        asks_anew = question["heading"] and _OWN_NUMBERS.match(text, question.end())
        is_concluded = re.search(r"\d", last_line) and not _PREAMBLE.match(last_line)
        if is_marked(passage) or (is_set_off and asks_anew and is_concluded):
            return text[:start]
        has_parts = has_parts or question["number"] == "1"
    return text
