"""The one family of exceptions that sard raises."""

import reprlib


class Error(Exception):
    """The message gives the place, the cause and the remedy."""

    __module__ = "sard"

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:
            cls.__module__ = "sard"


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class FormatError(Error):
    """Bytes or text are not in the format that was expected."""


class ModelError(Error):
    """The model breaks a rule of ONNX."""


class ShapeError(Error):
    """Types or shapes do not fit together."""


class UnsupportedError(Error):
    """The request is valid, but sard cannot do it."""


class InputError(Error, ValueError):
    """The caller passed a wrong name, option or value."""


class LimitError(Error):
    """One of the `Limits` would be exceeded."""


class RunError(Error):
    """The data made a run fail, as with an index out of range."""


class CancelledError(Error):
    """The caller cancelled the work, or its deadline passed."""


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120
_SHORT.maxlist = 30


def short_repr(value: object) -> str:
    return _SHORT.repr(value)
