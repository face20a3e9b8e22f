"""Editing, and the two ways to compare models."""

import subprocess

import numpy as np
import onnx
import pytest

import sard

CHAIN = (
    "(float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> { a = Mul(x, w) b = Neg(a) y = Abs(b) }"
)
X = np.array([[1, -2]], np.float32)


def parse(graph, opsets='"": 17', ir_version=8):
    text = f"<ir_version: {ir_version}, opset_import: [{opsets}]> g {graph}"
    return sard.load(onnx.parser.parse_model(text).SerializeToString())


def run(model, **feeds):
    model.check()
    return [out.tolist() for out in sard.Session(model, backend="reference").run(None, feeds)]


def test_extracting_and_changing_outputs():
    model = parse(CHAIN)
    model.add_outputs(["a"])
    model.drop_outputs(["y"])
    assert run(model, x=X) == [[[1, -4]]]
    part = parse(CHAIN)
    part.extract(["a"], ["b"])
    assert run(part, a=X) == [[[-1, 2]]]
    assert sard.verify(parse(CHAIN), part)


def test_names_can_be_swapped_but_not_shared():
    model = parse(CHAIN)
    with pytest.raises(sard.InputError, match="another value has that name"):
        model.rename({"x": "a"})
    model.rename({"x": "a", "a": "x"})
    assert run(model, a=X) == [[[1, 4]]]


@pytest.mark.parametrize("target", [[1, 12], [1, -1], [-1, 12], [1, 2, 6], [3, 4]])
def test_a_freed_batch_gives_each_sample_its_own_result(target):
    ints = ", ".join(map(str, target))
    model = parse(
        f"(float[1,3,4] x) => (float[{','.join('?' * len(target))}] y) "
        f"<int64[{len(target)}] t = {{{ints}}}> {{ y = Reshape(x, t) }}"
    )
    model.set_batch_size("n")
    x = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
    assert run(model, x=x) == [np.concatenate([row.reshape(target) for row in x]).tolist()]


def test_a_size_that_cannot_be_freed_is_refused():
    model = parse("(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    with pytest.raises(sard.ShapeError, match="does not work at another size"):
        model.set_batch_size("n")


def test_fixing_a_dimension():
    model = parse(CHAIN)
    model.fix_dims({"n": 3})
    assert str(model.graph.outputs[0].type) == "float[3, 2]"


def test_joining_separates_inner_names():
    assert run(sard.join(parse(CHAIN), parse(CHAIN), {"y": "x"}), x=X) == [[[1, 8]]]
    with pytest.raises(sard.InputError, match="prefix"):
        sard.join(parse(CHAIN), parse(CHAIN))


@pytest.mark.parametrize("old_first", [True, False])
def test_joined_models_keep_the_meaning_of_their_own_opsets(old_first):
    # Before opset 13, Softmax takes all axes from its own onward.
    graph = "(float[1,2,2] x) => (float[1,2,2] y) { y = Softmax<axis = 1>(x) }"
    parts = [parse(graph, '"": 7', 3), parse(graph, '"": 21', 10)][:: 1 if old_first else -1]
    x = np.float32([[[1, 5], [-2, 0]]])
    want = run(parts[1], x=np.float32(run(parts[0], x=x)[0]))
    joined = sard.join(*parts, {"y": "x"})
    onnx.checker.check_model(joined.to_bytes(), full_check=True)
    assert (joined.opsets[0].version, joined.ir_version) == (21, 10)
    np.testing.assert_allclose(run(joined, x=x), want, rtol=1e-6)


def test_joining_converts_the_ml_domain_but_no_other():
    graph = "(float[n,2] x) => (float[n,2] y) { y = ai.onnx.ml.Binarizer(x) }"
    old, new = (parse(graph, f'"": 17, "ai.onnx.ml": {version}') for version in (1, 3))
    assert run(sard.join(new, old, {"y": "x"}), x=X) == [[[1, 0]]]
    old, new = (parse(CHAIN, f'"": 17, "mine": {version}') for version in (1, 2))
    with pytest.raises(sard.ModelError, match='opset 1 of domain "mine"'):
        sard.join(old, new, {"y": "x"})


@pytest.mark.parametrize("ir_version", [3, 8])
def test_frozen_weights_fold(ir_version, tmp_path):
    model = parse(
        "(float[n,2] x, float[2] w = {1, 2}) => (float[n,2] y) { v = Neg(w) y = Mul(x, v) }",
        '"": 8',
        ir_version,
    )
    model.save(tmp_path / "m")
    model.freeze_weights()
    onnx.checker.check_model(model.to_bytes())
    assert [input.name for input in model.graph.inputs] == ["x"]
    command = ["sard", "edit", "m", "--freeze-weights", "--verify", "-o", "f"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert sard.diff(model, sard.load(tmp_path / "f")) == []
    assert model.optimize().after.nodes == 1
    assert run(model, x=X) == [[[-1, 4]]]


def test_diff_ignores_inner_names_and_finds_a_weight():
    renamed = parse(CHAIN)
    renamed.rename({"a": "b", "b": "c", "w": "v"})
    assert sard.diff(parse(CHAIN), renamed) == []
    (found,) = sard.diff(parse(CHAIN), parse(CHAIN.replace("{1, 2}", "{1, 5}")))
    assert (found.kind, found.first, found.second) == ("weight", "2", "5")
    (found,) = sard.diff(parse(CHAIN), parse(CHAIN.replace("Neg", "Exp")))
    assert (found.kind, found.first, found.second) == ("structure", "Neg", "Exp")


def test_verify_names_the_first_difference_and_the_first_nan():
    assert sard.verify(parse(CHAIN))
    result = sard.verify(parse(CHAIN), parse(CHAIN.replace("Neg", "Exp")))
    assert not result and result.first_difference.name == "b"
    assert sard.find_first_nan(parse(CHAIN)) is None
    assert sard.find_first_nan(parse(CHAIN.replace("Neg", "Log")), inputs={"x": X}).name == "b"


def test_the_commands_write_only_what_they_could_verify(tmp_path):
    def status(line):
        return subprocess.run(["sard", *line.split()], cwd=tmp_path).returncode

    parse(CHAIN).save(tmp_path / "m")
    assert status("optimize m -o small --verify") == status("diff m small") == 0
    assert status("edit m --join m --connect y=x --prefix p --verify -o both") == 0
    assert status("edit m --dim n=4 --metadata a=b --verify -o four") == 0
    assert (status("verify m four"), status("diff m four")) == (0, 1)
    assert status("edit four --batch 5 --verify -o five") == 0
    parse("(float[1,2] x) => (float[1,2] y) { y = Neg(x) }").save(tmp_path / "narrow")
    assert status("edit narrow --shape x=1,3 --verify -o wide") == 1
    assert not (tmp_path / "wide").exists()
