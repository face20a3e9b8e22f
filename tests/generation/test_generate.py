"""From a prompt to text: templates, stop tokens, streaming and sampling."""

import collections
import runpy

import numpy as np
import pytest
from language_models import (
    END,
    EXPORTS,
    START,
    TURN,
    VOCABULARY,
    greedy,
    write_folder,
    write_json,
    write_reciter,
    write_scorer,
)
from sard_command import ROOT

import sard
from sard.generation import LanguageModel

PROMPT = [START, *b"u:Hello there", TURN, *b"a:"]


@pytest.mark.parametrize("export", sorted(set(EXPORTS) - {"sliding", "transformers.js"}))
def test_the_answer_is_the_likeliest_tokens_after_the_template(export, tmp_path):
    model = LanguageModel(write_folder(tmp_path, export))
    assert model.encode("Hello there") == PROMPT
    context, want = model.context(), greedy(PROMPT, 30)
    text = "".join(context.generate("Hello there", max_tokens=30))
    assert context.tokens == PROMPT + want[:-1]
    assert text == bytes(want).decode(errors="replace").rstrip("\ufffd")


def test_a_text_is_continued_without_a_template(tmp_path):
    assert LanguageModel(write_folder(tmp_path)).encode("Hi", chat=False) == [*b"Hi"]
    (tmp_path / "chat_template.jinja").unlink()
    model = LanguageModel(tmp_path)
    assert model.encode("Hi") == [*b"Hi"]
    assert model.decode([START, *"né".encode()]) == "né"
    with pytest.raises(sard.InputError, match="has no chat template"):
        model.generate([{"role": "user", "content": "Hi"}])


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("stop", [END, TURN])
def test_pieces_are_whole_characters_up_to_a_stop_token(stop, chat, tmp_path):
    model = LanguageModel(write_reciter(tmp_path, [*"xé→🙂".encode(), VOCABULARY - 1, stop]))
    assert list(model.generate("Hi", chat=chat)) == [*"xé→🙂"]
    assert list(model.generate("Hi", chat=chat, max_tokens=5)) == [*"xé"]
    assert list(model.generate("Hi", chat=chat, max_tokens=0)) == []


def test_the_end_of_the_context_is_an_error(tmp_path):
    model, pieces = LanguageModel(write_reciter(tmp_path, [*b"ab"])), []
    with pytest.raises(sard.LimitError, match="500 tokens, but the model's context holds 400"):
        model.generate("x" * 500, chat=False)
    with pytest.raises(sard.LimitError, match="401 tokens"):
        pieces.extend(model.generate("x" * 398, chat=False))
    assert pieces == [*"aba"]


def test_two_answers_cannot_share_a_context(tmp_path):
    context = LanguageModel(write_reciter(tmp_path, [*b"ab"])).context()
    first = context.generate("One")
    next(first)
    next(context.generate("Two"))
    with pytest.raises(sard.InputError, match="changed in the middle"):
        next(first)


def write_odds(folder, odds):
    row = np.full(VOCABULARY, -np.inf)
    row[[*b"abcd"]] = np.log(odds)
    return LanguageModel(write_scorer(folder, np.tile(row, (VOCABULARY, 1))))


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [4, 3, 2, 1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 1e-300}, [1, 0, 0, 0]),
        ({"top_k": 2}, [4, 3, 0, 0]),
        ({"top_k": 1000}, [4, 3, 2, 1]),
        ({"top_p": 0.75}, [4, 3, 2, 0]),
        ({"top_p": 0.01}, [1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.75}, [4, 3, 0, 0]),
    ],
)
def test_draws_follow_the_odds(options, shares, tmp_path):
    model, options = write_odds(tmp_path, [4, 3, 2, 1]), {"temperature": 1, **options}
    texts = ["".join(model.generate("?", max_tokens=300, seed=i, **options)) for i in range(8)]
    counts = collections.Counter("".join(texts))
    assert set(counts) == {letter for letter, share in zip("abcd", shares, strict=True) if share}
    got = np.array([counts[letter] for letter in "abcd"]) / 2400
    np.testing.assert_allclose(got, np.array(shares) / sum(shares), atol=0.035)
    assert "".join(model.generate("?", max_tokens=300, seed=0, **options)) == texts[0]
    assert (texts[0] != texts[1]) == (len(counts) > 1)


@pytest.mark.parametrize("scores", [[4, 3, 2.5, 1], [-1, -1.2, -1.5, -3]])
def test_a_penalty_lowers_the_tokens_that_were_seen(scores, tmp_path):
    model = write_odds(tmp_path, np.exp(scores))
    assert "".join(model.generate("b", chat=False, max_tokens=4, repetition_penalty=2)) == "acaa"


def test_scores_that_are_not_numbers_are_an_error(tmp_path):
    with pytest.raises(sard.RunError, match="score of nan after 1 tokens"):
        list(write_odds(tmp_path, [1, np.nan, 1, 1]).generate("?", chat=False))


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("Hi", {"temperature": -1}, "`temperature` is -1"),
        ("Hi", {"temperature": float("nan")}, "`temperature` is nan"),
        ("Hi", {"top_p": 0}, "`top_p` is 0"),
        ("Hi", {"top_k": 2.5}, "`top_k` is 2.5"),
        ("Hi", {"top_k": 40}, "but `temperature` is 0"),
        ("Hi", {"repetition_penalty": 0}, "`repetition_penalty` is 0"),
        ("Hi", {"seed": -1}, "`seed` is -1"),
        ("Hi", {"max_tokens": "9"}, "`max_tokens` is '9'"),
        ("\udcff", {}, "is not Unicode"),
        ([], {}, "list of messages"),
        (["Hi"], {}, "list of messages"),
        ([{"role": "user", "text": "Hi"}], {}, "list of messages"),
        ([{"role": "judge", "content": "Hi"}], {}, "Unknown role judge"),
    ],
)
def test_a_mistake_is_refused_at_the_call(prompt, options, message, tmp_path):
    with pytest.raises(sard.InputError, match=message):
        LanguageModel(write_folder(tmp_path)).generate(prompt, **options)


def test_templates_have_the_helpers_of_transformers(tmp_path):
    source = (
        "{% for m in messages %}{{ m | tojson }}{% break %}{% endfor %}{{ strftime_now('%%') }}"
    )
    named = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": source}]
    write_json(
        write_folder(tmp_path, "optimum") / "tokenizer_config.json", {"chat_template": named}
    )
    model = LanguageModel(tmp_path)
    assert model.decode(model.encode("<é>")) == '{"role": "user", "content": "<é>"}%'


@pytest.mark.parametrize("source", ["{{ messages.__class__.__name__ }}", "{{ messages.clear() }}"])
def test_a_template_stays_in_its_sandbox(source, tmp_path):
    (write_folder(tmp_path) / "chat_template.jinja").write_text(source)
    with pytest.raises(sard.InputError, match="unsafe"):
        LanguageModel(tmp_path).generate("Hi")


def test_the_example_prints_the_answer(tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples" / "generate_text.py"))
    example["main"]("How are you?", str(write_reciter(tmp_path, [*b"Fine.", END])))
    assert capsys.readouterr().out == "Fine.\n"
