import contextlib
import os
import pty
import re
import subprocess

import onnx
import pytest
from model_files import dense
from sard_command import DIGITS, ROOT, report, sard

MODEL = DIGITS / "digits.onnx"


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    output = b""
    with subprocess.Popen(["sard", *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                output += more
    os.close(ours)
    return output.decode()


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  ([\w-]+)  ", sard("--help").split("Commands:")[1], re.MULTILINE)
    assert {"run", "info", "bench", "profile", "print", "ops", "report"} <= set(commands)
    for command in commands:
        options, examples = sard(command, "--help").split("Example:\n")
        assert examples.startswith(f"  sard {command}")
        for line in examples.splitlines():
            flags = re.findall(r" (--?[a-z][\w-]*)", line.split("|")[0])
            assert set(flags) <= set(re.findall(r"--?[\w-]+", options)), line


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["rnu"],
        ["run"],
        ["run", MODEL, "--frobnicate"],
        ["run", MODEL, "--dim", "batch"],
        ["run", MODEL, "--dim", "batch=-1"],
        ["run", MODEL, "--dim", "batch=1,batch=2"],
        ["run", MODEL, "--threads", "1.5"],
        ["run", MODEL, "--backend", "gpu"],
        ["run", MODEL, "--max-memory", "4 parsecs"],
        ["run", MODEL, "-o", "out.onnx"],
        ["bench", MODEL, "--runs", "0"],
        ["info", MODEL, MODEL],
    ],
)
def test_wrong_usage_is_status_2(arguments):
    assert "--help" in sard(*arguments, status=2)


def test_a_refusal_is_status_1(tmp_path):
    assert "directory" in sard("info", tmp_path, status=1)
    assert "rank 4" in sard("info", MODEL, "--max-rank", 3, status=1)
    assert "batch" in sard("run", MODEL, "--random-inputs", "--dim", "bacth=2", status=1)


def test_info():
    info = report("info", MODEL, "--dim", "batch=2")
    assert info["inputs"][0]["shape"] == ["batch", 1, 8, 8]
    assert info["opsets"] == {"ai.onnx": 17}
    assert info["operators"]["Conv"] == 2
    assert info["parameters"] == 16 * (9 + 1) + 32 * (144 + 1) + 10 * (512 + 1)
    products = 64 * 16 * 9 + 64 * 32 * 144 + 10 * 512
    assert info["flops"] == pytest.approx(2 * 2 * products, rel=0.05)
    assert re.search(r"FLOPs +6\d\d k at batch=1", sard("info", MODEL))


def test_bench():
    bench = report("bench", MODEL, "--runs", 7, "--dim", "batch=3", "--threads", 1)
    assert (bench["runs"], bench["threads"], bench["inputs"][0]["shape"]) == (7, 1, [3, 1, 8, 8])
    times = [bench[f"{name}_seconds"] for name in ("min", "p50", "p90", "p99", "max")]
    assert times == sorted(times)
    assert "p99" in sard("bench", MODEL, "--seconds", 0)


def test_profile():
    flags = ["profile", MODEL, "--runs", 1, "--backend", "reference"]
    profile = report(*flags)
    assert [step["op_type"] for step in profile["steps"]][:2] == ["Conv", "Relu"]
    assert sum(kernel["steps"] for kernel in profile["kernels"]) == len(profile["steps"]) == 8
    plain = [step["seconds"] for step in profile["steps"] if not step["tuned"]]
    assert profile["reference_seconds"] == pytest.approx(sum(plain))
    assert "and 5 quicker steps" in sard(*flags, "--top", 3)


def test_printed_text_runs_like_the_model(tmp_path):
    (tmp_path / "m.txt").write_text(sard("print", MODEL))
    assert report("run", tmp_path / "m.txt", "--random-inputs") == report(
        "run", MODEL, "--random-inputs"
    )
    assert "float[10, 512] dense_weight = {...}" in sard("print", MODEL, "--brief")


def test_ops():
    assert re.search(r"axis +int +default 1\n", sard("ops", "softmax", "--opset", 12))
    assert report("ops", "Softmax")[0]["versions"] == [1, 11, 13]
    assert "no operator" in sard("ops", "Mish", "--opset", 17, status=1)
    assert sard("ops", "Gelu").startswith("Gelu (ai.onnx,")


def test_the_page_of_operators_is_current():
    page = (ROOT / "docs" / "operators.md").read_text()
    assert page == sard("ops", "--markdown"), "Run: sard ops --markdown > docs/operators.md"


def test_names_stay_text_on_a_terminal(tmp_path):
    model = dense()
    model.graph.output[0].name = model.graph.node[1].output[0] = "模型\x1b[2J\x9b\u202e"
    onnx.save(model, path := tmp_path / "m.onnx")
    for command in (["info"], ["print"], ["run", "--random-inputs"]):
        assert r"模型\x1b[2J\x9b\u202e" in on_a_terminal(*command, path)
    assert "\x1b[1m" in on_a_terminal("info", path)
    assert "\x1b" not in sard("info", path)


def test_output_that_cannot_be_written_is_a_failure():
    with open(MODEL, "rb") as read_only:
        done = subprocess.run(["sard", "print", MODEL], stdout=read_only, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write the output" in done.stderr


@pytest.mark.parametrize(("word", "command"), [("simplify", "optimize"), ("quantise", "quantize")])
def test_another_word_for_a_command_gets_its_name(word, command):
    assert f"sard {command}" in sard(word, MODEL, status=2)


def test_a_gather_is_not_said_to_read_its_whole_table(tmp_path):
    model = tmp_path / "gather.onnxtxt"
    model.write_text(
        '<ir_version: 10, opset_import: ["": 21]> '
        "g (float[1000, 8] table, int64[2] at) => (y) { y = Gather(table, at) }"
    )
    (step,) = report("profile", model, "--runs", 1)["steps"]
    assert step["bytes"] == 2 * (2 * 8 * 4) + 2 * 8
