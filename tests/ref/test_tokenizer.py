"""com.microsoft's Tokenizer."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, run_op

DOMAIN = "com.microsoft"
DEFAULTS = {"mark": 0, "mincharnum": 1, "pad_value": "#"}


def test_rows_are_marked_and_padded():
    attrs = DEFAULTS | {"mark": 1, "mincharnum": 2, "separators": [" "]}
    (tokens,) = run_op("Tokenizer", 1, [np.array(["ab é  cd", ""])], attrs, 1, DOMAIN)
    assert tokens.tolist() == [["\x02", "ab", "cd", "\x03"], ["\x02", "\x03", "#", "#"]]


def test_a_lone_dot_takes_line_breaks_too():
    (tokens,) = assert_agrees(
        "Tokenizer", 1, [np.array(["a\né"])], DEFAULTS | {"tokenexp": "."}, 1, DOMAIN
    )
    assert tokens.tolist() == [["a", "\n", "é"]]


@pytest.mark.parametrize(("attrs", "message"), [({}, "either"), ({"tokenexp": "("}, "RE2")])
def test_refusal(attrs, message):
    with pytest.raises(sard.ModelError, match=message):
        run_op("Tokenizer", 1, [np.array(["a"])], DEFAULTS | attrs, 1, DOMAIN)


@pytest.mark.parametrize(
    "attrs",
    [
        {"tokenexp": "a|ab+"},
        {"tokenexp": r"\b\w+", "mincharnum": 2},
        {"tokenexp": "b*"},
        {"tokenexp": "ab|b. ", "mincharnum": 3},
        {"tokenexp": "z", "mark": 1},
        {"separators": [""]},
        {"separators": [r"\b", "é"], "mincharnum": 2},
        {"separators": [" ", "[.,]+"], "mark": 1},
    ],
)
def test_agrees(attrs):
    letters = np.random.default_rng(0).choice(list("aabbé .,"), (6, 20))
    texts = np.array(["".join(row) for row in letters]).reshape(2, 3)
    assert_agrees("Tokenizer", 1, [texts], DEFAULTS | attrs, 1, DOMAIN)
