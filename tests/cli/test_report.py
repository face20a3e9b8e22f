"""`sard report` in a real browser, and the other pictures: --dot, --trace and Jupyter's."""

import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import onnx
import pytest
from model_files import dense, from_text
from onnx import parser
from playwright.sync_api import expect, sync_playwright
from sard_command import DIGITS, sard

import sard as library

MODEL = DIGITS / "digits.onnx"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp;\\N"];'
NESTED = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
g (float[n,4] x, bool c) => (float[n,4] y) {
  [call] t = local.Twice(x)
  [choice] y = If(c) <
    then_branch = yes () => (float[n,4] a) { [inner] a = Relu(t) },
    else_branch = no () => (float[n,4] b) { [faulty] b = Softmax<axis=5>(t) }>
}
<domain: "local", opset_import: ["": 21]>
Twice (v) => (w) { [double] w = Add(v, v) }
"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test if a script does, or if anything is fetched."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))
    yield page
    page.close()
    assert problems == []


def write(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return path


def show(page, model, folder, *flags, status=0):
    sard("report", model, "-o", folder / "report.html", *flags, status=status)
    page.goto((folder / "report.html").as_uri())


def data_of(model, folder):
    sard("report", write(model, folder), "-o", folder / "report.html")
    text = (folder / "report.html").read_text()
    return json.loads(re.search(r'application/json">(.*?)</script>', text, re.DOTALL)[1])


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def column(page, index):
    return page.locator(f"tbody td:nth-child({index})").all_text_contents()


def residual_blocks(count, skip=lambda i: f"v{i}"):
    blocks = "".join(
        f"a{i} = MatMul(v{i}, w) b{i} = Relu(a{i}) c{i} = Tanh(b{i}) "
        f"[sum{i}] v{i + 1} = Add(c{i}, {skip(i)}) "
        for i in range(count)
    )
    return from_text(
        "g (float[n,2] v0) => (float[n,2] y) <float[2,2] w = {1,2,3,4}>"
        f"{{ {blocks} y = Softmax(v{count}) }}"
    )


def with_odd_names():
    model = dense()
    model.graph.name = model.graph.node[0].name = MARKUP
    model.graph.input[0].name = model.graph.node[0].input[0] = MARKUP + "x"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "<b>n"
    model.graph.node[1].name = "模型\u202e\nBROKEN"
    model.metadata_props.add(key=MARKUP, value=MARKUP)
    return model.SerializeToString().replace(b"BROKEN", b"\xff\xc0\xaf\xed\xa0\x80")


def test_search_open_and_sort(page, tmp_path):
    show(page, MODEL, tmp_path)
    expect(page.locator(".box.node")).to_have_count(8)
    search(page, " gemm")
    expect(page.locator(".box.selected .shape")).to_have_text("float[batch, 10]")
    expect(page.locator("#details")).to_contain_text("dense_weight")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#details h2")).to_have_text("Softmax")
    open_tab(page, "Nodes")
    page.get_by_role("button", name="Parameters").click()
    assert column(page, 4)[:4] == ["5.13 k", "4.64 k", "160", "–"]  # noqa: RUF001
    page.get_by_role("button", name="Parameters").click()
    assert column(page, 4)[-3:] == ["160", "4.64 k", "5.13 k"]
    open_tab(page, "Weights")
    assert column(page, 5)[0] == "20.5 kB"


def test_names_stay_text(page, tmp_path):
    show(page, write(with_odd_names(), tmp_path), tmp_path, "--profile", "--runs", 1)
    expect(page.locator("#details dt", has_text=MARKUP)).to_have_count(1)
    search(page, "<img src")
    expect(page.locator("#details > code")).to_have_text(MARKUP)
    search(page, "模型")
    expect(page.locator("#details > code")).to_have_text(
        r"模型\u202e\u000a\xff\xc0\xaf\xed\xa0\x80"
    )
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.locator("img").count() == 0
    assert page.title() == "model.onnx · sard report"


def test_repeated_blocks_fold_and_open(page, tmp_path):
    show(page, write(residual_blocks(9), tmp_path), tmp_path)
    expect(page.locator(".box")).to_have_count(4)
    expect(page.locator(".repeat .label")).to_have_text(re.compile("9 . block of 4 nodes"))
    search(page, "sum6")
    expect(page.locator("#copies")).to_contain_text("copy 7 of 9")
    page.keyboard.press("]")
    expect(page.locator("#details > code")).to_have_text("sum7")
    page.keyboard.press("Escape")
    expect(page.locator(".repeat.selected")).to_be_visible()
    page.keyboard.press("Enter")
    assert page.locator(".node .label").all_text_contents() == ["MatMul", "Relu", "Tanh", "Add"]


@pytest.mark.parametrize(
    "model, copies",
    [
        (residual_blocks(2000), [2000]),
        (residual_blocks(11, lambda i: f"a{i}" if i == 4 else f"v{i}"), [4, 6]),
        (residual_blocks(3), []),
    ],
    ids=["long", "one is wired differently", "small"],
)
def test_folding_follows_the_wiring(model, copies, tmp_path):
    data = data_of(model, tmp_path)
    assert [len(ids) for kind, ids in data["views"][0]["boxes"] if kind == "repeat"] == copies
    drawn = [ids[0] for view in data["views"] for kind, ids in view["boxes"] if kind == "node"]
    assert sorted(drawn) == list(range(len(model.graph.node)))
    assert len(data["layouts"]) <= 2


def test_a_large_graph_leaves_out_the_arithmetic_on_sizes(page, tmp_path):
    model = residual_blocks(30)
    model.graph.node[-1].output[0] = "flat"
    ending = "g () => () { [size] s = Shape(v0) t = Concat<axis=0>(s) y = Reshape(flat, t) }"
    model.graph.node.extend(from_text(ending).graph.node)
    show(page, write(model, tmp_path), tmp_path)
    assert page.locator(".node .label").all_text_contents() == ["Softmax", "Reshape"]
    search(page, "size")
    expect(page.locator("#details h2")).to_have_text("Shape")
    expect(page.locator(".selected .label")).to_have_text("Reshape")


def test_subgraphs_functions_and_findings(page, tmp_path):
    show(page, write(parser.parse_model(NESTED), tmp_path), tmp_path)
    expect(page.locator(".box.error .label")).to_contain_text("If")
    page.locator(".box", has_text="Twice").dblclick()
    expect(page.locator("#trail")).to_contain_text("Function Twice")
    expect(page.locator(".node .shape")).to_have_text("float[n, 4]")
    open_tab(page, "Findings")
    page.locator("tbody .link").first.click()
    expect(page.locator("#trail")).to_contain_text("If else_branch")
    expect(page.locator(".box.error.selected .label")).to_have_text("Softmax")
    expect(page.locator("#details .finding")).to_contain_text("axis is 5")


@pytest.mark.parametrize(
    "body, faulty",
    [
        ("t = Relu(x) y = Add(t, missing)", "Add"),
        ("t = Relu(x) y = Frobnicate(t)", "Frobnicate"),
        ("t = Relu(x) y = Concat<axis=7>(t, t)", "Concat"),
        ("y = Relu(x) y = Tanh(x)", "Tanh"),
        ("y = Cast<to=7>(x)", "Cast"),
        ("t = Add(x, y) y = Relu(t)", None),
        ("", None),
    ],
)
def test_a_faulty_model_gets_its_page(body, faulty, page, tmp_path):
    model = write(from_text(f"g (float[2] x) => (float[2] y) {{ {body} }}"), tmp_path)
    show(page, model, tmp_path)
    assert page.locator(".box.error .label").all_text_contents() == ([faulty] if faulty else [])
    open_tab(page, "Findings")
    assert column(page, 1)[0] == "error"


def test_a_function_that_calls_itself(page, tmp_path):
    model = parser.parse_model(NESTED.replace("Add(v, v)", "local.Twice(v)"))
    show(page, write(model, tmp_path), tmp_path, "--profile", status=1)
    search(page, "double")
    expect(page.locator("#trail")).to_contain_text("Function Twice")
    open_tab(page, "Nodes")
    assert len(column(page, 1)) == 5


def test_the_profile(page, tmp_path):
    show(page, MODEL, tmp_path, "--profile", "--runs", 1, "--threads", 1)
    assert page.locator(".edge.fused").count() >= 2
    search(page, "relu")
    expect(page.locator(".box.selected .note")).to_have_text("fused")
    open_tab(page, "Profile")
    assert "Conv + Relu" in column(page, 2)
    expect(page.locator(".roofline text", has_text="measured")).to_have_count(2)
    assert page.locator(".roofline circle").count() >= 3


@pytest.mark.parametrize(
    "dot, advice",
    [(None, "install graphviz"), ("exit 1", "dot -V"), ("exec /bin/sleep 600", "--layout-seconds")],
)
def test_without_a_layout_the_tables_remain(dot, advice, page, tmp_path):
    if dot:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{dot}\n")
        (tmp_path / "dot").chmod(0o755)
    path = tmp_path / "report.html"
    command = [shutil.which("sard"), "report", MODEL, "-o", path, "--layout-seconds", "1"]
    environment = {**os.environ, "PATH": str(tmp_path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert advice in done.stderr
    page.goto(path.as_uri())
    expect(page.locator("#canvas")).to_contain_text(advice)
    open_tab(page, "Nodes")
    page.locator("tbody .link").first.click()
    expect(page.locator("#details h2")).to_have_text("Conv")


def test_a_slip_leaves_files_as_they_are(tmp_path):
    model = write(dense(), tmp_path)
    assert ".html" in sard("report", model, "-o", model, status=2)
    assert ".json" in sard("profile", model, "--trace", model, status=2)
    assert '"n"' in sard("report", model, "-o", tmp_path / "r.html", "--dim", "m=2", status=1)
    assert list(tmp_path.iterdir()) == [model]
    assert onnx.load(model) == dense()


def test_jupyter_shows_the_page(page):
    page.set_content(library.load(with_odd_names())._repr_html_())
    frame = page.frame_locator("iframe")
    expect(frame.locator("h1")).to_have_text(MARKUP)
    expect(frame.locator(".box.node")).to_have_count(2)


@pytest.mark.parametrize(
    "model, texts",
    [
        (with_odd_names(), {MARKUP, "float[<b>n, 32]", "float[16, 32]"}),
        (parser.parse_model(NESTED), {"function Twice", "double", "then_branch", "inner"}),
    ],
    ids=["odd names", "nested"],
)
def test_graphviz_draws_the_dot(model, texts, tmp_path):
    dot = sard("print", write(model, tmp_path), "--dot")
    done = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True)
    drawn = ElementTree.fromstring(done.stdout).findall(".//{*}text")
    assert texts <= {element.text.strip() for element in drawn}


def test_the_trace_is_one_run(tmp_path):
    path = tmp_path / "trace.json"
    sard("profile", MODEL, "--runs", 3, "--backend", "reference", "--trace", path)
    events = [e for e in json.loads(path.read_text())["traceEvents"] if e["ph"] == "X"]
    assert [e["name"] for e in events] == [node.op_type for node in onnx.load(MODEL).graph.node]
    ends = [0] + [e["ts"] + e["dur"] for e in events]
    assert all(e["ts"] >= end - 0.002 for e, end in zip(events, ends, strict=False))
    sard("profile", write(with_odd_names(), tmp_path), "--backend", "reference", "--trace", path)
    assert json.loads(path.read_text())["traceEvents"][1]["args"]["name"] == MARKUP
