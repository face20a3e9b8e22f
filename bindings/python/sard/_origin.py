"""Reading a session's model again, long after the session has let go of its files."""

import os
from collections.abc import Callable

from . import _core
from ._errors import FileError
from ._model import Model, PathLike, load, path_text
from ._types import Limits


def load_repeatably(
    path: PathLike, *, folder: str = "", limits: Limits | None = None
) -> tuple[Model, Callable[[], Model]]:
    """Also returns a function that loads the same model again, or raises FileError."""
    full_path, full_folder = _absolute(path_text(path)), folder and _absolute(folder)
    stamps = {full_path: _stamp(full_path)}
    model = load(path, external_data_folder=folder, limits=limits)
    for location in _core.data_files(model):
        file = os.path.join(full_folder or os.path.dirname(full_path), location)
        stamps[file] = _stamp(file)

    def require_unchanged() -> None:
        for file, stamp in stamps.items():
            if _stamp(file) != stamp:
                raise FileError(
                    f"{file!r} has changed since the session was made, and the session keeps some "
                    "weights only in the form that it runs. Make a new session."
                )

    def again() -> Model:
        require_unchanged()
        same = load(full_path, external_data_folder=full_folder, limits=limits)
        require_unchanged()
        return same

    return model, again


def _absolute(path: str) -> str:
    """os.path.abspath would misread ".." after a link."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _stamp(path: str) -> tuple[int, ...] | None:
    """Unlike the date of modification, that of change cannot be set back."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
