"""The operators on strings."""

import itertools

import numpy as np
import pytest

import sard
from support.draws import ints
from support.op_case import assert_agrees, run_op


def text(*items):
    return np.array(items, object)


BIGRAMS = {
    "mode": "TFIDF",
    "min_gram_length": 2,
    "max_gram_length": 2,
    "max_skip_count": 0,
    "ngram_counts": [0, 0],
    "ngram_indexes": [1, 0],
    "pool_int64s": [1, 2, 2, 1],
}

CASES = [
    ("StringConcat", [text(["a"], [""]), text("é", "")], {}, [text(["aé", "a"], ["é", ""])]),
    ("StringSplit", [text(" a\t b ", " ")], {}, [text(["a", "b"], ["", ""]), ints(2, 0)]),
    ("StringSplit", [text(" a b  c ")], {"maxsplit": 1}, [text(["a", "b  c"]), ints(2)]),
    ("StringSplit", [text("::a::")], {"delimiter": "::"}, [text(["", "a", ""]), ints(3)]),
    (
        "StringNormalizer",
        [text("grüße", "я")],
        {"case_change_action": "UPPER"},
        [text("GRÜßE", "Я")],
    ),
    (
        "StringNormalizer",
        [text("Iİ")],
        {"case_change_action": "LOWER", "locale": "tr_TR"},
        [text("\N{LATIN SMALL LETTER DOTLESS I}i")],
    ),
    ("StringNormalizer", [text(["ÉTÉ", "été"])], {"stopwords": ["Été"]}, [text([""])]),
    ("StringNormalizer", [text()], {}, [text("")]),
    (
        "RegexFullMatch",
        [text("é", "éa", "")],
        {"pattern": r"\pL"},
        [np.array([True, False, False])],
    ),
    # A weight belongs to an n-gram of the pool, whichever column that is counted in.
    (
        "TfIdfVectorizer",
        [ints(1, 2, 1, 2)],
        BIGRAMS | {"weights": [10.0, 0.5]},
        [np.float32([0.5, 20])],
    ),
    ("TfIdfVectorizer", [ints([], [])], BIGRAMS, [np.zeros((2, 2), np.float32)]),
    (
        "TfIdfVectorizer",
        [ints(1, 2, 2)],
        BIGRAMS | {"max_skip_count": 2**63 - 1},
        [np.float32([0, 2])],
    ),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "want"), CASES)
def test_corner_case(op, inputs, attrs, want):
    assert_agrees(op, 20, inputs, attrs, len(want), oracle=want)


REFUSALS = [
    ("StringNormalizer", [text(["a"], ["b"])], {}, "one row"),
    ("RegexFullMatch", [text("a")], {"pattern": "(a"}, "RE2's syntax"),
    ("TfIdfVectorizer", [text("a")], BIGRAMS, "pool_strings"),
    ("TfIdfVectorizer", [ints(1)], BIGRAMS | {"ngram_counts": [0, 1]}, "2-grams from 1 to 4"),
    ("TfIdfVectorizer", [ints(1)], BIGRAMS | {"ngram_indexes": [0]}, "one for each n-gram"),
    ("TfIdfVectorizer", [ints(1)], BIGRAMS | {"ngram_indexes": [0, -1]}, "0 or more"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "message"), REFUSALS)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 20, inputs, attrs)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    lines = text(*("".join(rng.choice(list("ab, "), rng.integers(1, 9))) for _ in range(6)))
    assert_agrees("StringConcat", 20, [lines.reshape(2, 1, 3), lines.reshape(6, 1)])
    assert_agrees("StringSplit", 20, [lines], {"delimiter": ",", "maxsplit": seed % 4}, 2)
    assert_agrees("RegexFullMatch", 20, [lines], {"pattern": "[ab ]+,?.?"})

    grams = [list(itertools.product(range(3), repeat=n))[:: n + seed % 2] for n in (1, 2, 3)]
    pool = np.concatenate([np.ravel(same_length) for same_length in grams])
    count, shortest = sum(map(len, grams)), int(rng.integers(1, 4))
    attrs = {
        "mode": ["TF", "IDF", "TFIDF"][seed % 3],
        "min_gram_length": shortest,
        "max_gram_length": int(rng.integers(shortest, 4)),
        "max_skip_count": int(rng.integers(3)),
        "ngram_counts": [0, len(grams[0]), len(grams[0]) + 2 * len(grams[1])],
        "ngram_indexes": list(range(count)),
        "weights": rng.random(count).tolist(),
    }
    tokens = rng.integers(0, 4, (3, 12))
    assert_agrees("TfIdfVectorizer", 9, [tokens], attrs | {"pool_int64s": pool.tolist()})
    words = {"pool_strings": pool.astype(str).tolist()}
    assert_agrees("TfIdfVectorizer", 9, [tokens[0].astype(str)], attrs | words)
