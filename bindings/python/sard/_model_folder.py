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


def _choose(source: str, file: str | None, names: Iterable[str]) -> str:
    models = sorted(name for name in names if name.endswith(".onnx"))
    for name in [file] if file else _USUAL_FILES:
        if name in models:
            return name
    if len(models) == 1 and not file:
        return models[0]
    if models:
        raise FileError(
            f"{source!r} has no {file or 'model.onnx'}. Give `file` one of {short_repr(models)}."
        )
    raise FileError(
        f"{source!r} has no ONNX file. Export the model with onnxruntime-genai's builder or "
        "optimum, and give the folder that they write."
    )


def _from_hub(repository: str, file: str | None) -> tuple[Path, str]:
    """The folder in the hub's cache, and the model's file within it."""
    try:
        name = _choose(repository, file, huggingface_hub.list_repo_files(repository))
        model = glob.escape(name)
        settings = [str(x / pattern) for x in PurePosixPath(model).parents for pattern in _SETTINGS]
        patterns = [model, model + "?data*", *settings]
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns)), name
    except FileError:
        raise
    except HFValidationError:
        raise FileError(f"there is no folder {repository!r}. Check the path.") from None
    except Exception as error:  # The errors of the hub's HTTP clients share no narrower class.
        for name in [file] if file else _USUAL_FILES:
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, name), str):
                return Path(cached).parents[name.count("/")], name
        raise FileError(
            f"there is no folder {repository!r}, and the hub did not give a model of that name. "
            f"Check the name and the connection. The hub's client says: {error}"
        ) from error


class ModelFolder:
    """One ONNX file, and the settings that lie beside it or in the folders above."""

    def __init__(self, source: PathLike, file: str | None) -> None:
        path = Path(path_text(source)).expanduser().absolute()
        if path.is_file():
            root, name = path.parent, path.name
        elif path.is_dir():
            found = (str(x.relative_to(path)) for x in path.rglob("*.onnx"))
            there = (x for x in ([file] if file else _USUAL_FILES) if (path / x).is_file())
            root, name = path, next(there, None) or _choose(str(path), file, found)
        elif isinstance(source, str):
            root, name = _from_hub(source, file)
        else:
            raise FileError(f"there is no folder {str(path)!r}. Check the path.")
        self.model = root / name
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
