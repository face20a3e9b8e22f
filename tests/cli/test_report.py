"""`sard report` in a real browser, and the other pictures: --dot and Jupyter's."""

import json
import random
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import numpy as np
import onnx
import pytest
from model_files import dense, from_text
from onnx import parser
from playwright.sync_api import expect, sync_playwright
from report_models import IMAGE, LOOP, MARKUP, with_odd_names, write
from sard_command import DIGITS, report, sard

import sard as library

MODEL = DIGITS / "digits.onnx"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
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


@pytest.fixture(params=[390, 800, 1400])
def sized_page(request, page):
    page.set_viewport_size({"width": request.param, "height": 800})
    return page


def show(page, model, folder, *flags, status=0):
    if isinstance(model, onnx.ModelProto | bytes):
        model = write(model, folder)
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


def rows(page):
    """The table's cells, by the row's first and by the column's heading."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    head, *body = page.locator("tr").evaluate_all(cells)
    return {row[0]: dict(zip(head, row, strict=True)) for row in body}


def labels(page, selector):
    return page.locator(f"{selector} .label").all_text_contents()


def expect_selected(page, name):
    expect(page.locator("#description > code")).to_have_text(name)


def expect_on_screen(locator):
    expect(locator).to_be_in_viewport(ratio=0.99)


def seconds_of(page, label):
    return page.evaluate("name => report.nodes.find(n => n.label === name).cost.seconds", label)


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


def with_functions(graph, *functions):
    header = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'
    local = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    return parser.parse_model(header + local.join([graph, *functions]))


def tangle(count, reach):
    """No block repeats. Each node reads the one before, and perhaps one up to `reach` earlier."""
    rng, nodes = random.Random(0), []
    for i in range(count):
        op = rng.choice(["Relu", "Tanh", "Sin", "Cos", "Abs", "Neg", "Add", "Mul", "Sub"])
        other = f", v{max(0, i - rng.randint(1, reach))}" * (op in ("Add", "Mul", "Sub"))
        nodes.append(f"[n{i}] v{i + 1} = {op}(v{i}{other})")
    return from_text(f"g (float[2] v0) => (float[2] v{count}) {{ {' '.join(nodes)} }}")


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
    show(page, with_odd_names(), tmp_path, "--profile", "--runs", 1)
    expect(page.locator("#details dt", has_text=MARKUP)).to_have_count(1)
    search(page, "<img src")
    expect(page.locator("#description > code")).to_have_text(MARKUP)
    search(page, "模型")
    expect(page.locator("#description > code")).to_have_text(
        r"模型\u202e\u000a\xff\xc0\xaf\xed\xa0\x80"
    )
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert page.locator("img").count() == 0
    assert page.title() == "model.onnx · sard report"


def test_repeated_blocks_fold_and_open(page, tmp_path):
    show(page, residual_blocks(9), tmp_path)
    expect(page.locator(".box")).to_have_count(4)
    expect(page.locator(".repeat .label")).to_have_text(re.compile("9 . block of 4 nodes"))
    search(page, "sum6")
    expect(page.locator("#copies")).to_contain_text("copy 7 of 9")
    page.keyboard.press("]")
    expect(page.locator("#description > code")).to_have_text("sum7")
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


def test_a_large_graph_leaves_out_the_arithmetic_on_sizes(page, tmp_path):
    model = residual_blocks(30)
    model.graph.node[-1].output[0] = "flat"
    ending = "g () => () { [size] s = Shape(v0) t = Concat<axis=0>(s) y = Reshape(flat, t) }"
    model.graph.node.extend(from_text(ending).graph.node)
    show(page, model, tmp_path)
    assert page.locator(".node .label").all_text_contents() == ["Softmax", "Reshape"]
    search(page, "size")
    expect(page.locator("#details h2")).to_have_text("Shape")
    expect(page.locator(".selected .label")).to_have_text("Reshape")


def test_subgraphs_functions_and_findings(page, tmp_path):
    show(page, parser.parse_model(NESTED), tmp_path)
    expect(page.locator(".box.warning .label")).to_contain_text("If")
    page.locator(".box", has_text="Twice").dblclick()
    expect(page.locator("#trail")).to_contain_text("Function Twice")
    expect(page.locator(".node .shape")).to_have_text("float[n, 4]")
    open_tab(page, "Findings")
    page.locator("tbody .link").first.click()
    expect(page.locator("#trail")).to_contain_text("If else_branch")
    expect(page.locator(".box.warning.selected .label")).to_have_text("Softmax")
    expect(page.locator("#details .finding")).to_contain_text("axis is 5")


@pytest.mark.parametrize(
    "body, faulty",
    [
        ("t = Relu(x) y = Add(t, missing)", ["Add"]),
        ("t = Relu(x) y = Frobnicate(t)", ["Frobnicate"]),
        ("t = Relu(x) y = Concat<axis=7>(t, t)", ["Concat"]),
        ("y = Relu(x) y = Tanh(x)", ["Tanh"]),
        ("y = Cast<to=7>(x)", ["Cast"]),
        ("s = Sin(x) t = Add(s, y) y = Relu(t)", ["Add", "Relu"]),
        ("", ["y"]),
    ],
)
def test_a_fault_is_marked_and_leads_to_its_mark(body, faulty, page, tmp_path):
    show(page, from_text(f"g (float[2] x) => (float[2] y) {{ {body} }}"), tmp_path)
    assert sorted(labels(page, ".box.error")) == faulty
    open_tab(page, "Findings")
    assert column(page, 1)[0] == "error"
    page.locator("tbody .link").first.click()
    expect(page.locator(".box.error.selected")).to_be_visible()


@pytest.mark.parametrize("faulty", range(3))
@pytest.mark.parametrize("fault", ["Softmax<axis=4>(x)", "Softmax(missing)"])
def test_a_fault_among_nodes_of_one_name(fault, faulty, page, tmp_path):
    calls = [fault if i == faulty else "Softmax(x)" for i in range(3)]
    nodes = " ".join(f"[same] v{i} = {call}" for i, call in enumerate(calls))
    graph = f"g (float[2] x) => (float[2] y) {{ {nodes} y = Sum(v0, v1, v2) }}"
    show(page, from_text(graph), tmp_path)
    page.locator(".box.error").click()
    expect(page.locator("#details")).to_contain_text(f"Outputsv{faulty}")


def test_warnings_lead_to_what_is_unused_or_named_twice(page, tmp_path):
    graph = """g (float[2] x, float[2] idle) => (float[2] y) <float[1] spare = {1}>
        { [twin] t = Relu(x) [twin] y = Relu(t) }"""
    show(page, from_text(graph), tmp_path)
    assert sorted(labels(page, ".box.warning")) == ["Relu", "idle"]
    for name, text in [("spare", "Weight"), ("idle", "Input"), ("twin", "Outputsy")]:
        open_tab(page, "Findings")
        page.locator("tbody .link", has_text=name).click()
        expect_selected(page, name)
        expect(page.locator("#details")).to_contain_text(text)


def test_a_red_if_names_its_branch_and_opens_it(page, tmp_path):
    show(page, parser.parse_model(NESTED.replace("<axis=5>(t)", "(missing)")), tmp_path)
    expect(page.locator(".box.error .hint")).to_have_text("error in else_branch")
    page.locator(".box.error").dblclick()
    assert labels(page, ".box.error") == ["Softmax"]
    page.keyboard.press("[")
    expect(page.locator("#trail")).to_contain_text("If then_branch")


def test_each_call_has_its_own_shapes_and_faults(page, tmp_path):
    graph = """g (float[2,3] x, float[5] v) => (float[2,3] y, float[5] z)
        { [first] y = local.Soft(x) [second] z = local.Soft(v) }"""
    model = with_functions(graph, "Soft (a) => (b) { [inner] b = Softmax<axis=1>(a) }")
    show(page, model, tmp_path)
    expect(page.locator(".box.error title")).to_contain_text("second")
    page.locator(".box.error").dblclick()
    expect(page.locator("#trail")).to_contain_text("called by second")
    expect(page.locator(".inputs .shape")).to_have_text("float[5]")
    assert labels(page, ".box.error") == ["Softmax"]
    search(page, "first")
    page.keyboard.press("Enter")
    expect(page.locator(".inputs .shape")).to_have_text("float[2, 3]")
    assert labels(page, ".box.error") == []


def test_a_fault_in_a_function_itself_is_marked_on_every_call(page, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { t = local.Bad(x) y = local.Bad(t) }"
    show(page, with_functions(graph, "Bad (a) => (b) { b = Add(a, missing) }"), tmp_path)
    expect(page.locator(".box.error")).to_have_count(2)


@pytest.mark.parametrize("names", [("first", "second"), ("same", "same"), ("", "")])
def test_a_call_has_the_time_of_all_its_steps(names, page, tmp_path):
    model = with_functions(
        "g (float[8,8] x, float[2,2] v) => (y, z) { y = local.Outer(x) z = local.Outer(v) }",
        "Outer (a) => (b) { t = MatMul(a, a) b = local.Inner(t) }",
        "Inner (a) => (b) { t = Softmax(a) b = MatMul(t, a) }",
    )
    model.graph.node[0].name, model.graph.node[1].name = names
    show(page, model, tmp_path, "--profile", "--runs", 1)
    steps = page.evaluate("report.profile.steps.map(step => [step.output, step.seconds])")
    calls = page.evaluate("report.nodes.slice(0, 2).map(node => node.cost.seconds)")
    for seconds, output in zip(calls, ["float[8, 8]", "float[2, 2]"], strict=True):
        own = [time for type, time in steps if type == output]
        assert (len(own), seconds) == (3, pytest.approx(sum(own)))
    page.locator(".box.nesting").last.dblclick()
    expect(page.locator(".node .note")).to_have_text([re.compile("s$")] * 2)


def test_calls_past_the_room_for_copies_share_a_graph(tmp_path):
    twice = "F{0} (a) => (b) {{ t = local.F{1}(a) b = local.F{1}(t) }}"
    levels = [twice.format(i, i + 1) for i in range(15)]
    graph = "g (float[2] x) => (float[2] y) { y = local.F0(x) }"
    data = data_of(with_functions(graph, *levels, "F15 (a) => (b) { b = Relu(a) }"), tmp_path)
    assert len(data["nodes"]) < 2**15


def test_the_steps_of_a_loop_and_its_branches(page, tmp_path):
    show(page, from_text(LOOP), tmp_path, "--profile", "--runs", 1)
    open_tab(page, "Profile")
    steps = rows(page)
    assert [(steps[name]["Inside"], steps[name]["Calls"]) for name in ("product", "sine")] == [
        ("then_branch of choice", "300"),
        ("else_branch of choice", "700"),
    ]
    whole = seconds_of(page, "loop") + seconds_of(page, "after")
    assert whole == pytest.approx(page.evaluate("report.profile.seconds"))
    page.get_by_role("button", name="sine").click()
    expect(page.locator(".selected .note")).to_have_text(re.compile("s$"))


def test_tables_have_subgraphs_and_constants(page, tmp_path):
    graph = """g (float[1,2] x, bool c) => (float[1,?] y) { [choice] y = If(c) <
      then_branch = yes () => (a) {
        held = Constant<value = float[2,3] {1,2,3,4,5,6}>() [wide] a = MatMul(x, held) },
      else_branch = no () => (b) <float[2,1] listed = {1,2}> { [narrow] b = MatMul(x, listed) }>
    }"""
    show(page, from_text(graph), tmp_path)
    assert report("info", tmp_path / "model.onnx")["parameters"] == 8
    expect(page.locator("#details")).to_contain_text("Parameters8 (32 B)")
    open_tab(page, "Nodes")
    costs = {name: (row["Parameters"], row["FLOPs"]) for name, row in rows(page).items()}
    assert [costs[name] for name in ("choice", "wide", "narrow")] == [
        ("8", "12"),
        ("6", "12"),
        ("2", "4"),
    ]
    open_tab(page, "Operators")
    assert [rows(page)[op]["FLOPs"] for op in ("MatMul", "If")] == ["16", "–"]  # noqa: RUF001
    open_tab(page, "Weights")
    assert {name: row["Memory"] for name, row in rows(page).items()} == {
        "held": "24 B",
        "listed": "8 B",
    }


def test_a_function_that_calls_itself(page, tmp_path):
    model = parser.parse_model(NESTED.replace("Add(v, v)", "local.Twice(v)"))
    show(page, model, tmp_path, "--profile", status=1)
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


def test_times_and_costs_are_at_the_same_sizes(page, tmp_path):
    show(page, from_text(IMAGE), tmp_path, "--profile", "--runs", 1)
    expect(page.locator("#details .notice")).to_contain_text("chose n = 1, h = 256, w = 256")
    expect(page.locator("#details")).to_contain_text("Writes786 kB")
    np.save(tmp_path / "x.npy", np.ones((2, 3, 5, 7), np.float32))
    show(page, from_text(IMAGE), tmp_path, "--profile", "--runs", 1, "-i", tmp_path / "x.npy")
    expect(page.locator("#details")).to_contain_text("Writes840 B")
    expect(page.locator(".node .shape")).to_have_text("float[2, 3, 5, 7]")
    expect(page.locator(".notice")).to_have_count(0)


def test_the_page_says_why_it_has_no_times(page, tmp_path):
    model = from_text("g (float[2] x) => (float[2] y) { y = Frobnicate(x) }")
    show(page, model, tmp_path, "--profile", status=1)
    open_tab(page, "Profile")
    expect(page.locator("#sheet")).to_contain_text(re.compile("no times.*Frobnicate"))


def test_the_graph_needs_no_other_program(page, tmp_path):
    path = tmp_path / "report.html"
    command = [shutil.which("sard"), "report", MODEL, "-o", path]
    assert subprocess.run(command, env={"PATH": ""}, capture_output=True, check=True).stderr == b""
    page.goto(path.as_uri())
    tops = [box.bounding_box()["y"] for box in page.locator(".box.node").all()]
    assert len(tops) == 8
    assert tops == sorted(set(tops))


def test_a_graph_of_10000_nodes_is_shown_in_parts(page, tmp_path):
    show(page, tangle(10_000, 5), tmp_path)
    assert 50 <= page.locator(".box.part").count() <= 100
    drawn = page.evaluate("report.views[0].nodes.map(node => node.name)")
    assert drawn == [f"n{i}" for i in range(10_000)]
    search(page, "n7777")
    expect_on_screen(page.locator(".box.selected"))
    assert page.locator(".box.node").count() <= 200


def test_less_time_for_the_layout_gives_smaller_pictures(page, tmp_path):
    show(page, tangle(300, 5), tmp_path)
    expect(page.locator(".box.node")).to_have_count(300)
    show(page, tangle(300, 5), tmp_path, "--layout-seconds", "0.25")
    expect(page.locator(".box.part").first).to_be_visible()


def test_edges_too_many_to_route_are_still_drawn(page, tmp_path):
    model = tangle(150, 150)
    show(page, model, tmp_path)
    edges = sum(len(set(node.input)) for node in model.graph.node) + 1
    expect(page.locator(".edge")).to_have_count(edges)
    assert page.locator(".edge[d*=H]").count() > 0


SPLIT = """g (float[4] x, float[1] idle_input) => (float[2] y) <float[1] idle_weight = {1}> {
    [cut] left, right = Split<num_outputs=2>(x)
    [of_left] a = Sin(left) [of_right] b = Cos(right) y = Add(a, b) }"""


def test_search_shows_what_matched(sized_page, tmp_path):
    page = sized_page
    show(page, from_text(SPLIT), tmp_path)
    page.locator("#search").fill("idle")
    expect(page.get_by_role("option")).to_have_text(["Input idle_input", "Weight idle_weight"])
    expect_on_screen(page.locator("#matches"))
    page.get_by_role("option").last.click()
    expect_selected(page, "idle_weight")
    page.locator("#search").fill("right")
    expect(page.get_by_role("option").first).to_have_text("Split cut makes right")
    page.keyboard.press("Enter")
    for output in ("left", "right"):
        item = page.locator("#description > ul > li", has_text=re.compile(f"^{output}"))
        expect(item.locator(".link")).to_have_text(f"of_{output}")


def test_back_reload_and_links(page, tmp_path):
    show(page, residual_blocks(9), tmp_path)
    search(page, "sum6")
    assert page.url.endswith("#node=sum6")
    open_tab(page, "Weights")
    page.reload()
    assert column(page, 1) == ["w"]
    page.go_back()
    expect(page.locator("#copies")).to_contain_text("copy 7 of 9")
    expect_on_screen(page.locator(".box.selected"))
    page.go_back()
    expect(page.locator(".repeat")).to_be_visible()
    page.goto(page.url + "#node=sum2")
    expect_selected(page, "sum2")
    page.goto(page.url.replace("node=sum2", "node=gone&view=99&box=x&tab=toString"))
    expect(page.locator("#details h2")).to_have_text("Model")


def test_keys_work_at_once_and_follow_a_value_through_the_copies(page, tmp_path):
    show(page, residual_blocks(9), tmp_path)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#copies")).to_contain_text("copy 1 of 9")
    search(page, "sum6")
    for key, copy in (("ArrowDown", 8), ("ArrowUp", 7)):
        page.keyboard.press(key)
        page.keyboard.press(key)
        expect(page.locator("#copies")).to_contain_text(f"copy {copy} of 9")
    expect_selected(page, "sum6")


def test_a_drag_that_starts_on_a_block_moves_the_picture(page, tmp_path):
    page.set_viewport_size({"width": 1400, "height": 300})
    show(page, residual_blocks(9), tmp_path)
    block = page.locator(".repeat")
    before = block.bounding_box()
    x, y = before["x"] + 50, before["y"] + 20
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y - 30, steps=3)
    page.mouse.up()
    assert block.bounding_box()["y"] == pytest.approx(before["y"] - 30, abs=1)
    block.click()
    expect(page.locator("#copies")).to_contain_text("copy 1 of 9")


def test_every_tab_is_on_screen_and_the_panel_closes(sized_page, tmp_path):
    page = sized_page
    show(page, from_text(SPLIT), tmp_path, "--profile", "--runs", 1)
    page.locator(".box", has_text="Add").click()
    expect_on_screen(page.locator(".box.selected"))
    page.get_by_role("button", name="Close the panel").click()
    expect(page.locator("#details")).to_be_hidden()
    page.get_by_role("button", name="Model", exact=True).click()
    expect(page.locator("#details h2")).to_have_text("Model")
    expect(page.get_by_role("tab")).to_have_count(6)
    for tab in page.get_by_role("tab").all():
        expect_on_screen(tab)
        tab.click()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_long_names_stay_in_their_boxes(sized_page, tmp_path):
    page, model = sized_page, dense()
    model.graph.input[0].name = model.graph.node[0].input[0] = "模型W" * 60
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "W" * 200
    model.graph.node[1].op_type = model.graph.node[1].name = "M" * 200
    show(page, model, tmp_path)
    spills = """texts => texts.filter(text => {
        const { x, width } = text.getBBox();
        return x + width > text.parentNode.querySelector("rect").getBBox().width;
    }).length"""
    assert page.locator(".box text:not(.mark)").evaluate_all(spills) == 0
    search(page, "MMM")
    assert page.locator("#details").evaluate("panel => panel.scrollWidth <= panel.clientWidth")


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
    frame.locator(".box.node").last.click()
    expect(frame.locator("#details h2")).to_have_text("Add")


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
