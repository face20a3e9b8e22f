"""ONNX Runtime's native module, which alone has the exceptions."""

from sard.onnxruntime import *  # noqa: F403
from sard.onnxruntime._alias import offline_part
from sard.onnxruntime._errors import (  # noqa: F401
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)

__getattr__ = offline_part
