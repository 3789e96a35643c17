from dataclasses import replace
from datetime import datetime

import pytest
from tokenizers import processors
from transformers.utils import chat_template_utils

from clbench import Example, InputError
from clbench.core.cache import Cache
from clbench.core.curriculum import Task
from clbench.model.loading import ModelSource
from clbench.model.tokenization import Encoder

EXAMPLE = Example(problem="What is {1} + 2?", solution="1 + 2 = 3\nThe answer is 3.", answer="3")
CHAT = (
    "{{ bos_token }}Today is {{ strftime_now('%d %b %Y') }}\n"
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|done|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


def make_tokenizer(template):
    """Adds a BOS by itself, pads with its stop token, and does not end turns with EOS."""
    tokenizer = ModelSource("tiny").tokenizer()
    tokenizer.add_special_tokens(
        {"bos_token": "<s>", "extra_special_tokens": ["<|turn|>", "<|done|>"]}
    )
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)]
    )
    tokenizer.pad_token = "<|done|>" if template else tokenizer.eos_token
    tokenizer.chat_template = template
    return tokenizer


@pytest.mark.parametrize(("template", "stop"), [(CHAT, "<|done|>"), (None, "<|end|>")])
def test_supervised_tokens_are_the_solution_and_one_stop(template, stop):
    tokenizer = make_tokenizer(template)
    encoder = Encoder(tokenizer)
    ((row,), (prompt,)) = encoder.rows([EXAMPLE]), encoder.prompts([EXAMPLE])
    assert tokenizer.decode(row.labels) == EXAMPLE.solution + stop
    assert row.labels.count(tokenizer.pad_token_id) == 1
    assert row.ids[: row.prompt_length] == prompt
    assert row.ids[0] == tokenizer.bos_token_id
    assert row.ids.count(tokenizer.bos_token_id) == 1


def test_a_solution_that_spells_the_stop_token_stays_text(tokenizer):
    (row,) = Encoder(tokenizer).rows([Example(problem="?", solution="a<|end|>b", answer="b")])
    assert row.labels.count(tokenizer.eos_token_id) == 1


def test_the_date_does_not_reach_the_prompt(monkeypatch):
    tokenizer, ids, plain = make_tokenizer(CHAT), [], []
    for year in (2030, 2031):
        fake = type("Clock", (), {"now": staticmethod(lambda year=year: datetime(year, 1, 1))})
        monkeypatch.setattr(chat_template_utils, "datetime", fake)
        plain.append(
            tokenizer.apply_chat_template([{"role": "user", "content": ""}], tokenize=False)
        )
        ids.append(Encoder(tokenizer).prompts([EXAMPLE]))
    assert plain[0] != plain[1]
    assert ids[0] == ids[1]


def test_braces_in_the_prompt_and_problem_stay(tokenizer):
    text = Encoder(tokenizer, r"{problem} Use \boxed{}.").prompt_text(EXAMPLE)
    assert text == "What is {1} + 2? Use \\boxed{}.\n"


def test_stored_tokens_are_reused_only_for_the_same_prompt(tokenizer, tmp_path, monkeypatch):
    cache = Cache(tmp_path, 1 << 20)
    for prompt in ("{problem}", "Q: {problem}"):
        Encoder(tokenizer, prompt).prepare([EXAMPLE], cache)
    for prompt in ("{problem}", "Q: {problem}"):
        encoder = Encoder(tokenizer, prompt)
        monkeypatch.setattr(encoder, "_tokenize", None)
        encoder.prepare([EXAMPLE], cache)
        assert encoder.rows([EXAMPLE]) == Encoder(tokenizer, prompt).rows([EXAMPLE])


@pytest.mark.slow
def test_a_real_chat_template():
    tokenizer = ModelSource("HuggingFaceTB/SmolLM2-135M-Instruct").tokenizer()
    (row,) = Encoder(tokenizer).rows([EXAMPLE])
    assert tokenizer.decode(row.labels) == EXAMPLE.solution + "<|im_end|>"
    assert tokenizer.decode(row.ids[: row.prompt_length]).endswith("<|im_start|>assistant\n")


CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
CHATTY = Example(
    problem="Q",
    solution="A",
    answer="A",
    system="Own.",
    history=[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}],
    tool_turns=[
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "Result"},
    ],
    tools=[{"type": "function", "function": {"name": "adder"}}],
)
TURNS = "{% for m in messages %}BODY{% endfor %}{% if add_generation_prompt %}>{% endif %}"


def test_a_chat_goes_through_the_template_and_its_own_system_prompt_wins():
    body = "{{ m.role }}: {{ m.content }}{{ m.tool_calls }}<|done|>"
    tokenizer = make_tokenizer("{{ tools }}" + TURNS.replace("BODY", body))
    encoder = Encoder(tokenizer, "Solve {problem}", system="Given.")
    asked = [{"role": "system", "content": "Own."}, *CHATTY.history]
    asked += [{"role": "user", "content": "Solve Q"}, *CHATTY.tool_turns]
    expected = tokenizer.apply_chat_template(
        asked, tools=list(CHATTY.tools), tokenize=False, add_generation_prompt=True
    )
    bare = Example(problem="Q", solution="A", answer="A")
    rows = encoder.rows([CHATTY, bare])
    assert tokenizer.decode(rows[0].ids) == f"{expected}A<|done|>"
    assert tokenizer.decode(rows[0].labels) == "A<|done|>"
    assert "system: Given.<|done|>user: Solve Q" in tokenizer.decode(rows[1].ids)


@pytest.mark.parametrize(
    "body",
    [
        None,
        "{{ m.content }}",
        "{{ m.content if m.role in ('user', 'assistant') }}",
        "{{ raise_exception('No system role') if m.role == 'system' else m.content }}",
    ],
)
def test_nothing_is_lost_in_a_template_that_knows_no_system_role_or_tools(body):
    text = Encoder(make_tokenizer(body and TURNS.replace("BODY", body))).prompt_text(CHATTY)
    places = [
        text.index(part) for part in ("Own.", "adder", "Hi", "Hello", "Q", '"a": 1', "Result")
    ]
    assert places == sorted(places)


def test_a_chat_that_the_template_refuses_is_named():
    body = "{{ raise_exception('Too many') if loop.index > 3 else m.content }}"
    encoder = Encoder(make_tokenizer(TURNS.replace("BODY", body)))
    with pytest.raises(InputError, match=r"d.jsonl, line 2: .* refuses its turns \(Too many\)"):
        encoder.rows([replace(CHATTY, origin="d.jsonl, line 2")])


def test_stored_tokens_are_not_reused_for_another_system_prompt_or_task(tokenizer, tmp_path):
    cache, example = Cache(tmp_path, 1 << 20), replace(EXAMPLE, task="a")
    for system, prompt in ((None, None), ("S", None), ("S", "Q: {problem}")):
        stored, fresh = (Encoder(tokenizer, system=system, tasks={"a": Task(prompt)}) for _ in "ab")
        stored.prepare([example], cache)
        assert stored.rows([example]) == fresh.rows([example])
