"""`sard profile`: nested steps, the roofline, the sizes that it chooses, and its trace."""

import itertools
import json
import re

import numpy as np
import onnx
import pytest
from model_files import from_text
from report_models import IMAGE, LOOP, MARKUP, with_odd_names, write
from sard_command import DIGITS, report, sard

MODEL = DIGITS / "digits.onnx"


def profile(graph, folder, *flags):
    return report("profile", write(from_text(graph), folder), "--runs", 1, *flags)


def test_steps_inside_a_loop_and_a_branch(tmp_path):
    result = profile(LOOP, tmp_path)
    steps = {step["name"]: step for step in result["steps"]}
    assert result["steps"][steps["product"]["parent"]] == steps["choice"]
    assert (steps["product"]["subgraph"], steps["product"]["calls"]) == ("then_branch", 300)
    assert result["seconds"] == pytest.approx(sum(step["seconds"] for step in result["steps"]))
    flags = ["profile", tmp_path / "model.onnx", "--runs", 1]
    assert re.search(r" 300 .* product, in then_branch of choice\n", sard(*flags))
    assert re.search(r"  loop\n.*    body: test\n", sard(*flags, "--all"))


def test_each_step_and_the_run_have_a_share_of_the_roofline():
    result = report("profile", MODEL, "--runs", 1)
    roofs, reached = result["roofs"], 0
    for step in result["steps"]:
        least = max(step["flops"] / roofs["flops"], step["bytes"] / roofs["bytes"])
        share = pytest.approx(min(1, least / step["seconds"])) if least else None
        assert step["roof_share"] == share
        reached += min(least, step["seconds"])
    assert result["roof_share"] == pytest.approx(reached / result["seconds"])
    assert roofs["int8_flops"] == 0
    assert re.search(r"reaches \d+% of its roofline", sard("profile", MODEL, "--runs", 1))


def test_int8_steps_have_a_roof_of_their_own(tmp_path):
    model = from_text("g (uint8[64,64] a) => (y) { y = MatMulInteger(a, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 64), np.int8), "w"))
    result = report("profile", write(model, tmp_path), "--runs", 1)
    (step,), roofs = result["steps"], result["roofs"]
    flops = max(roofs["flops"], roofs["int8_flops"])
    least = max(step["flops"] / flops, step["bytes"] / roofs["bytes"])
    assert roofs["int8_flops"] > 0
    assert step["roof_share"] == pytest.approx(min(1, least / step["seconds"]))


def test_the_roofs_keep_to_the_memory_limit():
    result = report("profile", MODEL, "--runs", 1, "--max-memory", "300k")
    assert (result["roofs"], result["roof_share"]) == (None, None)


@pytest.mark.parametrize(
    "inputs, body, flags, chosen",
    [
        ("float[n,3,h,w] x", "", [], {"n": 1, "h": 256, "w": 256}),
        ("float[n,3,h,w] x", "", ["--dim", "h=5", "--dim", "n=2"], {"w": 128}),
        ("float[2,3] x", "", [], {}),
        ("float[time,batch,4] x", "", [], {"time": 128, "batch": 1}),
        ("float[time,batch,4] x", "", ["--dim", "batch=3"], {"time": 128}),
        ("float[?,?] x", "", [], {'axis 0 of "x"': 1, 'axis 1 of "x"': 128}),
        ("float[n,4] x, float[2,?,4] state", "", [], {"n": 1, 'axis 1 of "state"': 1}),
        ("float[n,k] x, float[7,2] w", "z = MatMul(x, w)", [], {"n": 1, "k": 7}),
        (
            "float[n,length] x, float[40] table",
            "s = Shape<start=1>(x) o = Constant<value_ints=[0]>() p = Slice(table, o, s) "
            "z = Add(x, p)",
            [],
            {"n": 1, "length": 32},
        ),
    ],
)
def test_open_sizes_are_chosen_and_named(inputs, body, flags, chosen, tmp_path):
    graph = f"g ({inputs}) => (z) {{ {body or 'z = Relu(x)'} }}"
    result = report("bench", write(from_text(graph), tmp_path), "--runs", 1, *flags)
    assert result["chosen_sizes"] == chosen


def test_an_input_file_decides_the_sizes(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 3, 5, 7), np.float32))
    assert profile(IMAGE, tmp_path, "-i", tmp_path / "x.npy")["chosen_sizes"] == {}
    assert "chose n = 1, h = 256, w = 256" in sard("profile", tmp_path / "model.onnx", "--runs", 1)


def test_a_model_that_refuses_every_size_asks_for_its_own(tmp_path):
    graph = "g (float[n,k] x) => (y) <int64[1] at = {999}> { y = Gather<axis=1>(x, at) }"
    model = write(from_text(graph), tmp_path)
    assert "k = 128. Give yours with --dim" in sard("profile", model, status=1)
    sard("profile", model, "--runs", 1, "--dim", "k=1000")


def slices(model, folder, *flags):
    path = folder / "trace.json"
    sard("profile", model, "--runs", 3, "--backend", "reference", "--trace", path, *flags)
    events = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    for event in events:
        event["start"] = round(event["ts"] * 1000)
        event["end"] = event["start"] + round(event["dur"] * 1000)
    return events


def test_the_trace_is_one_run(tmp_path):
    events = slices(MODEL, tmp_path)
    assert [e["name"] for e in events] == [node.op_type for node in onnx.load(MODEL).graph.node]
    assert all(a["end"] <= b["start"] for a, b in itertools.pairwise(events))
    assert slices(write(with_odd_names(), tmp_path), tmp_path)[0]["args"]["name"] == MARKUP


def test_the_trace_nests_the_steps_of_subgraphs(tmp_path):
    events = {e["args"]["name"]: e for e in slices(write(from_text(LOOP), tmp_path), tmp_path)}
    assert events["sine"]["args"]["calls"] == 700
    names = ["loop", "test", "choice", "product", "sine", "after"]
    loop, test, choice, product, sine, after = map(events.get, names)
    times = [loop["start"], test["start"], test["end"], choice["start"], product["start"]]
    times += [product["end"], sine["start"], sine["end"], choice["end"], loop["end"]]
    assert [*times, after["start"]] == sorted([*times, after["start"]])
