import os
import pty
import shutil
import signal
import subprocess

import numpy as np
from language_models import TURN, VOCABULARY, write_folder, write_reciter, write_scorer
from sard_command import sard as command

from sard.generation import LanguageModel


def converse(folder, lines, *options):
    arguments = ["sard", "chat", folder, *options]
    return subprocess.run(arguments, input=lines, capture_output=True, encoding="utf-8")


def test_one_question_is_answered_as_text(tmp_path):
    write_reciter(tmp_path, [*"é\x1b[2J\r\x9b\t\u202e.".encode(), TURN])
    assert command("chat", tmp_path, "Hi") == "é\\x1b[2J\\r\\x9b\t\\u202e.\n"


def test_options_reach_the_model(tmp_path):
    table = np.full((VOCABULARY, VOCABULARY), -np.inf)
    table[:, ord("a") : ord("z")] = np.linspace(1, 2, 25)
    options = {"max_tokens": 40, "temperature": 2, "top_k": 9, "top_p": 0.7, "seed": 3}
    options["repetition_penalty"] = 1.2
    want = "".join(LanguageModel(write_scorer(tmp_path, table)).generate("Hi", **options))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert command("chat", tmp_path, *flags, "Hi") == want + "\n"


def test_a_conversation_fills_the_context_until_it_is_taken_back(tmp_path):
    long = "x" * 150 + "\n"
    lines = f"{long * 3}\n/undo\n{long}/reset\n{long * 2}"
    done = converse(write_reciter(tmp_path, [*b"ok", TURN]), lines, "--system", "Be brief.")
    assert done.stdout == "ok\n" * 5
    assert done.stderr.count("the model's context holds 400") == 1
    assert "--max-tokens" in done.stderr
    assert done.returncode == 1


def test_ctrl_c_stops_an_answer_but_not_the_conversation(tmp_path):
    (write_reciter(tmp_path, [*b"ab"]) / "config.json").unlink()  # So that it never ends.
    ours, theirs = pty.openpty()

    def read_until(mark):
        seen = b""
        while mark not in seen:
            seen += os.read(ours, 4096)

    with subprocess.Popen(
        ["sard", "chat", tmp_path],
        stdin=theirs,
        stdout=theirs,
        # A shell has its background jobs ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        for _ in range(2):
            read_until(b"> ")
            os.write(ours, b"Hi\n")
            read_until(b"abab")
            process.send_signal(signal.SIGINT)
        read_until(b"> ")
        os.write(ours, b"\x04")
    os.close(ours)
    assert process.returncode == 0


def test_mistakes_name_the_flag_before_anything_is_typed(tmp_path):
    done = converse(write_folder(tmp_path), "", "--top-p", "2")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("InputError: --top-p is 2.0.")
    assert "usage: sard chat" in command("chat", status=2)


def test_the_command_finds_its_script_beside_it():
    done = subprocess.run([shutil.which("sard"), "chat", "--help"], env=os.environ | {"PATH": ""})
    assert done.returncode == 0


def test_without_the_python_package_the_command_says_so(tmp_path):
    built = shutil.which("sard")
    libraries = os.path.join(os.path.dirname(built), "..", "lib")
    environment = {"PATH": str(tmp_path), "LD_LIBRARY_PATH": libraries}
    alone = shutil.copy(built, tmp_path)
    done = subprocess.run([alone, "chat", "m"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Install sard's Python package" in done.stderr
