import csv
import gzip
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import onnx
import pyarrow.parquet as pq
import pytest
from model_files import from_text

import sard
from sard.scoring import CsvOptions, score

CLEAN = "id,a,b\n007,1.5,2\nZoë,-3,4e2\n"
WANT = {"id": ["007", "Zoë"], "y": [[-1.5, -2], [3, -400]]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(from_text("g (float[n,2] x) => (float[n,2] y) { y = Neg(x) }"), "m.onnx")


def run(content, output="out.parquet", rejects=None, name="in.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    score("m.onnx", name, output, inputs="a:b", rejects=rejects, csv=CsvOptions(**options))
    return pq.read_table(output).to_pydict() if "parquet" in output else Path(output).read_bytes()


def command(*arguments, status=0):
    done = subprocess.run(["sard-score", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        '"id", "a", "b"\n"007", "1.5", "2"\n"Zoë",  "-3", "4e2"\n',
        "a,   b,   id \n1.5, 2,   007\n-3,  4e2, Zoë  \n",
        '"id","A","B"\n"007","+1.5","2"\n"Zoë","\N{MINUS SIGN}3","400"\n',
    ],
)
def test_files_as_people_save_them(content):
    assert run(content) == WANT


def test_names_tell_tabs_and_compression():
    assert run(gzip.compress(CLEAN.replace(",", "\t").encode()), name="in.tsv.gz") == WANT


@pytest.mark.parametrize(
    ("content", "given", "needed", "message"),
    [
        (GERMAN, {"decimal": ","}, {"separator": ";"}, "Set `separator` to ';'"),
        (GERMAN, {"separator": ";"}, {"decimal": ","}, "row 2: .*set `decimal` to ','"),
        (CLEAN, {"decimal": ","}, {"decimal": "."}, r"set `decimal` to '\.'"),
        (CLEAN.encode("cp1252"), {}, {"encoding": "cp1252"}, "Set `encoding`"),
        (CLEAN.encode("utf-16"), {}, {"encoding": "utf-16"}, "Set `encoding`"),
        (CLEAN.encode("utf-16-le"), {}, {"encoding": "utf-16-le"}, "Set `encoding`"),
        ("Sales,,\n\n" + CLEAN, {}, {"skip_rows": 2}, "Set `skip_rows` to 2"),
    ],
)
def test_a_misread_file_names_the_option(content, given, needed, message):
    with pytest.raises(sard.Error, match=message):
        run(content, **given)
    assert run(content, **given | needed) == WANT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,1,2\ny,3,4\n", "looks like data"),
        ("id;a;b, EUR\n1;34;1250,5\n", "Set `separator` to ';'"),
        ("a\tb, EUR\n34\t1250,5\n", r"Set `separator` to '\\t'"),
        ("a,b\n1,2\nNaN,2\n", "row 3: column 'a': the value is missing"),
        ("a,b\n1,2\n-nan,NA\n", "row 3: column 'a': the value is missing"),
        ("a,b\n1,inf\n1,1e999\n", "row 3: .*cannot hold '1e999'"),
        ("a,b,\n" + "1,2,\n" * 40 + "1,1,250\n", "row 42: .*column with no name.*'1,1,250'"),
        ("a,b,c,c\n1,2,3,4\n", "several columns"),
        ('a,b,id\n1,2,"x\n3,4,y\n', "line 2 opens a quote"),
        (("id,a,b\n" + "x,1,2\n" * 9000 + "é,1,2\n").encode("cp1252"), "Set `encoding`"),
    ],
    ids=range(11),
)
def test_refusals(content, message):
    with pytest.raises(sard.Error, match=message):
        run(content)


def test_a_quote_after_a_space_opens_a_cell():
    content = 'a, b, "name,\nfull"\n1, 2, "Meyer, ""A"", B"\n1, 2, 5" disk\n1, 2, "x, ""y"""\n'
    assert run(content)["name,\nfull"] == ['Meyer, "A", B', '5" disk', 'x, "y"']


def test_other_marks_may_be_text():
    assert run('a,b,x;y;z;w\n1,2,"p;q"\n')["x;y;z;w"] == ["p;q"]


@pytest.mark.parametrize(("header", "name"), [("", "column1"), ("Unnamed: 0", "Unnamed: 0")])
def test_row_labels_are_no_feature(header, name):
    Path("in.csv").write_text(f"{header},a,b\n0,1,2\n1,3,4\n")
    score("m.onnx", "in.csv", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {name: ["0", "1"], "y": [[-1, -2], [-3, -4]]}


def test_a_header_alone_gives_no_rows():
    assert run("id,a,b\n", "out.csv") == run("id,a,b", "out.csv") == b"id,y.0,y.1\n"


def test_bad_rows_have_their_numbers_across_blocks():
    lines = [f"{'x' * 400},{number},0" for number in range(1, 6001)]
    lines[:2] = ["", "id,a,b"]
    bad = {3: "short,1", 4: "x,,1", 2900: "x,1,2,3", 5000: "x,1,two", 6000: "last"}
    for number, line in (bad | {10: "", 4000: " "}).items():
        lines[number - 1] = line
    result = run("\n".join(lines), rejects="bad.csv")
    assert [-a for a, _ in result["y"]] == sorted(set(range(3, 6001)) - {*bad, 10, 4000})
    rows = list(csv.DictReader(Path("bad.csv").read_text().splitlines()))
    assert [int(row["sard_row"]) for row in rows] == list(bad)
    assert "'short,1'" in rows[0]["sard_error"]
    assert rows[3]["b"] == "two"


def test_quoted_lines_span_blocks():
    texts = ['5" disk', 'a\r\n"b",\n' * 40] * 4000
    quoted = [text if "\n" not in text else '"' + text.replace('"', '""') + '"' for text in texts]
    assert run("id,a,b\n" + "".join(f"{text},1,2\r\n" for text in quoted))["id"] == texts


def test_text_stays_text():
    texts = ["007", "1.10", "-5", "NA", "", " x ", '"a,""b""\nc"', "=1+1", "@x", "-2+3"]
    content = "id,a,b\n" + "".join(f"{text},1,2\n" for text in texts)
    plain = "id,y.0,y.1\n" + "".join(f"{text},-1,-2\n" for text in texts)
    assert run(content, "out.csv", escape_formulas=False).decode() == plain
    escaped = plain.replace("=", "'=").replace("@", "'@").replace("-2+", "'-2+")
    assert run(content, "out.csv").decode() == escaped


def test_the_command_writes_the_dialect_that_it_reads():
    Path("in.csv").write_bytes(GERMAN.partition("\n")[2].encode("cp1252") + b"x;1;\n")
    arguments = ["m.onnx", "in.csv", "-o", "out.csv", "-i", "x=column3,column2", "--no-header"]
    arguments += ["--value", "y=z", "--separator", ";", "--encoding", "cp1252"]
    assert "set --decimal to ','" in command(*arguments, status=1)
    report = json.loads(command(*arguments, "--decimal", ",", "--rejects", "bad.csv", "--json"))
    assert (report["scored"], report["rejected"]) == (2, 1)
    assert Path("out.csv").read_text("cp1252") == "column1;z.0;z.1\n007;-2;-1,5\nZoë;-400;3\n"


def test_progress_shows_on_a_terminal_and_a_signal_leaves_nothing():
    Path("in.csv").write_text("a,b\n" + "1,2\n" * 3_000_000)
    terminal, stderr = pty.openpty()
    arguments = ["m.onnx", "in.csv", "-o", "out.csv", "--batch-size", "16", "--threads", "1"]
    with subprocess.Popen(["sard-score", *arguments], stderr=stderr) as process:
        os.close(stderr)
        assert b"scoring" in os.read(terminal, 100)
        process.terminate()
    os.close(terminal)
    assert process.returncode == 128 + signal.SIGTERM
    assert sorted(os.listdir()) == ["in.csv", "m.onnx"]
