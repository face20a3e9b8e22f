"""Whatever the exporter, and whatever came before, a context gives the scores of its tokens."""

import numpy as np
import pytest
from language_models import (
    CONTEXT,
    EXPORTS,
    WINDOW,
    expected_scores,
    graph,
    spelled,
    write_folder,
    write_json,
)

import sard
from sard.generation import LanguageModel


def assert_scores(scores, tokens, export="builder"):
    want = expected_scores(tokens, WINDOW if export == "sliding" else CONTEXT)
    assert scores.dtype == np.float32
    rtol, atol = (1e-3, 5e-3) if export == "transformers.js" else (1e-6, 2e-5)
    np.testing.assert_allclose(scores, want, rtol=rtol, atol=atol)


@pytest.fixture
def runs(monkeypatch):
    """The count of tokens in each run."""
    counts, run = [], sard.Session.run

    def counting(session, names, feeds):
        counts.append(feeds["input_ids"].size)
        return run(session, names, feeds)

    monkeypatch.setattr(sard.Session, "run", counting)
    return counts


@pytest.mark.parametrize("export", EXPORTS)
def test_appending_and_rewinding(export, tmp_path):
    context = LanguageModel(write_folder(tmp_path, export)).context()
    rng, tokens = np.random.default_rng(0), []
    for keep, count in [(0, 5), (5, 1), (6, 1), (7, 6), (9, 1), (2, 3), (0, 1), (1, 4), (4, 1)]:
        context.rewind(keep)
        new = rng.integers(256, size=count)
        tokens = [*tokens[:keep], *new]
        assert_scores(context.append(new), tokens, export)
        assert context.tokens == tokens


def test_contexts_keep_apart_and_outlive_the_files(tmp_path):
    model = LanguageModel(write_folder(tmp_path))
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    first, second = model.context(), model.context()
    first.append([1, 2])
    second.append([3])
    assert_scores(first.append([4]), [1, 2, 4])
    assert_scores(second.append([4]), [3, 4])


@pytest.mark.parametrize("export", ["builder", "optimum", "transformers.js"])
def test_a_later_turn_computes_only_what_is_new(export, tmp_path, runs):
    model = LanguageModel(write_folder(tmp_path, export))
    context, chat = model.context(), [{"role": "user", "content": "Hello"}]
    list(context.generate(chat, max_tokens=3))
    first = len(model.encode(chat))
    chat += [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Bye"}]
    answer = list(context.generate(chat, max_tokens=3))
    assert runs == [first, 1, 1, len(model.encode(chat)) - first, 1, 1]
    assert answer == list(model.generate(chat, max_tokens=3))


@pytest.mark.parametrize("finishes", [False, True])
@pytest.mark.parametrize("export", ["builder", "merged", "sliding"])
def test_ctrl_c_around_a_run_leaves_the_tokens(export, finishes, tmp_path, monkeypatch):
    context, run = LanguageModel(write_folder(tmp_path, export)).context(), sard.Session.run
    context.append([1, 2, 3])

    def interrupted(*arguments):
        if finishes:
            run(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sard.Session, "run", interrupted)
        context.append([4, 5])
    assert_scores(context.append([6]), [1, 2, 3, 6], export)


@pytest.mark.parametrize("told_by", ["config", "graph"])
def test_the_cache_is_computed_again_where_the_rotary_angles_switch(told_by, tmp_path, runs):
    switch = """length = Shape<start = 1>(attention_mask) most = Constant<value_int = 4>()
        is_long = Greater(length, most) cos_cache = If<
            then_branch = long () => (a) { a = Constant<value_float = 1.0>() },
            else_branch = short () => (b) { b = Constant<value_float = 2.0>() }>(is_long)"""
    nodes = spelled() + switch * (told_by == "graph")
    write_folder(tmp_path, "optimum", graph(nodes, EXPORTS["optimum"][2]))
    if told_by == "config":
        rope = {"rope_scaling": {"long_factor": [2]}, "original_max_position_embeddings": 4}
        write_json(tmp_path / "config.json", rope)
    context = LanguageModel(tmp_path).context()
    for tokens in ([1, 2, 3], [4], [5], [6]):
        context.append(tokens)
    context.rewind(2)
    context.append([7])
    assert runs == [3, 1, 5, 1, 3]


def test_mistakes_are_refused_and_change_nothing(tmp_path):
    context = LanguageModel(write_folder(tmp_path)).context()
    context.append([1, 2])
    for call, argument, error, message in [
        (context.append, [], sard.InputError, "no tokens"),
        (context.append, "text", sard.InputError, "list of whole numbers"),
        (context.append, [1.5], sard.InputError, "list of whole numbers"),
        (context.append, [-1], sard.InputError, "list of whole numbers"),
        (context.append, [2**70], sard.InputError, "list of whole numbers"),
        (context.append, [999], sard.RunError, "999"),
        (
            context.append,
            [1] * 399,
            sard.LimitError,
            "401 tokens, but the model's context holds 400",
        ),
        (context.rewind, 3, sard.InputError, "has 2 token.*cannot keep 3"),
        (context.rewind, -1, sard.InputError, "0 or more"),
    ]:
        with pytest.raises(error, match=message):
            call(argument)
    assert_scores(context.append([3] * 398), [1, 2, *[3] * 398])
