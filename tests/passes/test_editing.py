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


def parse(graph):
    text = f'<ir_version: 8, opset_import: ["": 17]> g {graph}'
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


def test_a_batch_that_cannot_be_freed_is_refused():
    model = parse(
        "(float[1,1] x) => (float[1,2] y) <float[1,1] w = {1}> { y = Concat<axis=1>(x, w) }"
    )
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
    assert status("edit four --batch 5 --verify -o five") == 1
    assert not (tmp_path / "five").exists()
