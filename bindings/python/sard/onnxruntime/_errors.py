"""ONNX Runtime's exceptions. One that is raised is also the `sard.Error` that says the same."""

from __future__ import annotations

from typing import Any

from .. import _errors as own


class Fail(own.Error): ...


class InvalidArgument(own.Error): ...


class NoSuchFile(own.Error): ...


class NoModel(own.Error): ...


class EngineError(own.Error): ...


class RuntimeException(own.Error): ...


class InvalidProtobuf(own.Error): ...


class ModelLoaded(own.Error): ...


class NotImplemented(own.Error): ...


class InvalidGraph(own.Error): ...


class EPFail(own.Error): ...


class ModelLoadCanceled(own.Error): ...


class ModelRequiresCompilation(own.Error): ...


class NotFound(own.Error): ...


class DeviceReset(own.Error): ...


Table = dict[type[own.Error], type[Exception]]

# What ONNX Runtime raises for the same fault. For the rest, it is Fail.
WHEN_LOADING: Table = {
    own.FileError: NoSuchFile,
    own.FormatError: InvalidProtobuf,
    own.ModelError: InvalidGraph,
    own.ShapeError: InvalidGraph,
    own.UnsupportedError: NotImplemented,
    own.InputError: InvalidArgument,
    own.CancelledError: ModelLoadCanceled,
}
WHEN_RUNNING: Table = {
    own.UnsupportedError: NotImplemented,
    own.InputError: InvalidArgument,
    own.RunError: InvalidArgument,
}


_common_subclasses: dict[tuple[type, type], type[own.Error]] = {}


def both(theirs: type[Exception], ours: type[own.Error], message: str) -> own.Error:
    """An exception that `except` finds under either class."""

    def reduce(self: own.Error) -> tuple[Any, ...]:
        return both, (theirs, ours, str(self))

    if (bases := (theirs, ours)) not in _common_subclasses:
        members = {"__module__": theirs.__module__, "__reduce__": reduce, "_ours": ours}
        _common_subclasses[bases] = type(theirs.__name__, bases, members)
    return _common_subclasses[bases](message)


def retold(error: own.Error, table: Table, otherwise: type[Exception] = Fail) -> own.Error:
    ours: type[own.Error] = getattr(error, "_ours", type(error))
    if ours.__module__ != "sard":  # A custom kernel's own exception.
        return error
    return both(table.get(ours, otherwise), ours, str(error))


def misuse(message: str) -> own.Error:
    """ONNX Runtime's values, bindings and options raise a plain RuntimeError."""
    return both(RuntimeError, own.InputError, message)


def refusal(message: str) -> own.Error:
    return both(NotImplemented, own.UnsupportedError, message)
