"""Finding a model's files, in a folder or on a hub."""

import fnmatch
import shutil

import huggingface_hub
import pytest
from language_models import EXPORTS, expected_scores, graph, spelled, write_folder

import sard
from sard.generation import LanguageModel


def assert_works(model):
    assert model.context_length == 400
    assert model.context().append([1, 2]).argmax() == expected_scores([1, 2]).argmax()


@pytest.mark.parametrize("export", ["builder", "transformers.js"])
def test_a_file_stands_for_its_folder(export, tmp_path, monkeypatch):
    path = write_folder(tmp_path, export) / EXPORTS[export][0]
    assert_works(LanguageModel(path))
    monkeypatch.chdir(path.parent)
    assert_works(LanguageModel(path.name))
    assert_works(LanguageModel("."))


def test_a_choice_among_files_is_left_to_the_user(tmp_path):
    folder = write_folder(tmp_path, "transformers.js") / "onnx"
    (folder / "model.onnx").rename(folder / "model_fp16.onnx")
    assert_works(LanguageModel(tmp_path))
    (folder / "model_q4.onnx").touch()
    with pytest.raises(sard.FileError, match=r"one of \['onnx/model_fp16.onnx', 'onnx/model_q4"):
        LanguageModel(tmp_path)
    assert_works(LanguageModel(tmp_path, file="onnx/model_fp16.onnx"))


def test_only_what_is_needed_comes_from_a_hub(tmp_path, monkeypatch):
    remote, cache = write_folder(tmp_path / "remote", "transformers.js"), tmp_path / "cache"
    write_folder(remote / "cpu" / "int4")
    (remote / "model.safetensors").touch()
    (remote / "onnx" / "model_q4.onnx").touch()

    def names(folder):
        return {str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file()}

    def listing(repository):
        if repository != "some/model":
            raise ConnectionError("offline")
        return names(remote)

    def cached(repository, name):
        return str(cache / name) if repository == "seen/before" and name in names(cache) else None

    def download(repository, allow_patterns):
        for name in (
            x for pattern in allow_patterns for x in fnmatch.filter(names(remote), pattern)
        ):
            (cache / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(remote / name, cache / name)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    assert_works(LanguageModel("some/model"))
    assert {x for x in names(remote) - names(cache) if not x.startswith("cpu/")} == {
        "model.safetensors",
        "onnx/model_q4.onnx",
    }
    assert not (cache / "cpu").exists()
    assert_works(LanguageModel("some/model", file="cpu/int4/model.onnx"))
    with pytest.raises(sard.FileError, match=r"has no q8\.onnx.*onnx/model_q4"):
        LanguageModel("some/model", file="q8.onnx")
    with pytest.raises(sard.FileError, match=r"no folder 'other/model', and the hub.*offline"):
        LanguageModel("other/model")
    assert_works(LanguageModel("seen/before"))


@pytest.mark.parametrize("spell", [str, lambda path: path])
def test_a_missing_folder_is_named(spell, tmp_path):
    with pytest.raises(sard.FileError, match=r"there is no folder .*missing'\. Check the path"):
        LanguageModel(spell(tmp_path / "missing"))


@pytest.mark.parametrize(
    ("name", "text", "error", "message"),
    [
        ("model.onnx", None, sard.FileError, "has no ONNX file. Export"),
        ("tokenizer.json", None, sard.FileError, "there is no tokenizer.json"),
        ("tokenizer.json", "{}", sard.FormatError, "tokenizer.json of .* is damaged"),
        ("genai_config.json", '{"model":', sard.FormatError, "genai_config.json .*line 1"),
        ("tokenizer_config.json", "[]", sard.FormatError, "no JSON object"),
        ("chat_template.jinja", "\n{% if %}", sard.FormatError, "chat template .*line 2"),
    ],
)
def test_a_missing_or_damaged_file_is_named(name, text, error, message, tmp_path):
    (write_folder(tmp_path) / name).unlink()
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(error, match=message):
        LanguageModel(tmp_path)


def test_files_that_were_saved_on_windows_mean_the_same(tmp_path):
    want = LanguageModel(write_folder(tmp_path)).encode("Hi")
    for path in [*tmp_path.glob("*.json"), tmp_path / "chat_template.jinja"]:
        path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert LanguageModel(tmp_path).encode("Hi") == want


def test_a_model_that_needs_more_than_text_is_refused(tmp_path):
    inputs = EXPORTS["optimum"][2] + ", float[batch, n, 16] encoder_hidden_states"
    write_folder(tmp_path, "optimum", graph(spelled(), inputs))
    with pytest.raises(
        sard.UnsupportedError, match=r"needs the inputs \['encoder_hidden_states'\]"
    ):
        LanguageModel(tmp_path)
