"""A language model's files, in a folder or on a hub, as its exporter left them."""

from __future__ import annotations

import glob
import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from ._errors import FileError, FormatError, short_repr
from ._model import PathLike, path_text

_USUAL_FILES = [
    f"{folder}{stem}.onnx"
    for stem in ("model", "decoder_model_merged", "decoder_model")
    for folder in ("", "onnx/")
]
_SETTINGS = [f"{kind}config.json" for kind in ("", "genai_", "generation_", "tokenizer_")]
_SETTINGS += ["tokenizer.json", "special_tokens_map.json", "chat_template.*"]


def _download(repository: str, patterns: Iterable[str]) -> Path:
    try:
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=list(patterns)))
    except HFValidationError:
        raise FileError(f"there is no folder {repository!r}. Check the path.") from None
    except OSError as error:
        raise FileError(
            f"there is no folder {repository!r}, and the hub did not give a model of that name. "
            f"Check the name and the connection. The hub's client says: {error}"
        ) from error


def _from_hub(repository: str, file: str | None) -> tuple[Path, Path]:
    # Asking for each file in turn, and for no listing, lets the client answer from its cache.
    for name in [file] if file else _USUAL_FILES:
        root = _download(repository, [glob.escape(name), glob.escape(name) + "?data*"])
        if (root / name).is_file():
            folders = PurePosixPath(glob.escape(name)).parents
            _download(repository, (str(x / pattern) for x in folders for pattern in _SETTINGS))
            return root, root / name
    raise _no_model(repository, file, huggingface_hub.list_repo_files(repository))


def _from_folder(root: Path, file: str | None) -> Path:
    for name in [file] if file else _USUAL_FILES:
        if (root / name).is_file():
            return root / name
    found = list(root.rglob("*.onnx"))
    if len(found) == 1 and not file:
        return found[0]
    raise _no_model(str(root), file, (str(x.relative_to(root)) for x in found))


def _no_model(source: str, file: str | None, names: Iterable[str]) -> FileError:
    if models := sorted(name for name in names if name.endswith(".onnx")):
        return FileError(
            f"{source!r} has no {file or 'model.onnx'}. Give `file` one of {short_repr(models)}."
        )
    return FileError(
        f"{source!r} has no ONNX file. Export the model with onnxruntime-genai's builder or "
        "optimum, and give the folder that they write."
    )


class ModelFolder:
    """One ONNX file, and the settings that lie beside it or in the folders above."""

    def __init__(self, source: PathLike, file: str | None) -> None:
        path = Path(path_text(source)).expanduser().absolute()
        if path.is_file():
            root, self.model = path.parent, path
        elif path.is_dir():
            root, self.model = path, _from_folder(path, file)
        elif isinstance(source, str):
            root, self.model = _from_hub(source, file)
        else:
            raise FileError(f"there is no folder {str(path)!r}. Check the path.")
        if root.name == "onnx":  # transformers.js keeps the settings one folder up.
            root = root.parent
        self._folders = [x for x in self.model.parents if x.is_relative_to(root)] or [root]

    def text(self, name: str) -> str | None:
        path = next((x / name for x in self._folders if (x / name).is_file()), None)
        try:
            return path.read_text("utf-8-sig") if path else None
        except (OSError, UnicodeError) as error:
            raise FileError(f"cannot read {str(path)!r}: {error}. Fetch it again.") from None

    def settings(self, name: str) -> dict[str, Any]:
        """The fields of a JSON file, or none if it is missing."""
        text = self.text(name)
        try:
            fields = {} if text is None else json.loads(text)
        except json.JSONDecodeError as error:
            raise self.damaged(name, error) from None
        if not isinstance(fields, dict):
            raise self.damaged(name, "it holds no JSON object")
        return fields

    def damaged(self, name: str, cause: object) -> FormatError:
        return FormatError(
            f"{name} of {str(self.model)!r} is damaged: {cause}. Mend it, or fetch it again."
        )

    def config(self) -> dict[str, Any]:
        """transformers' description of the model, and the builder's, whose fields win."""
        config = self.settings("config.json")
        built = self.settings("genai_config.json").get("model", {})
        return {**config, **(config.get("text_config") or {}), **built}
