"""The name under which ONNX Runtime's own Python code imports its native module."""

from sard.onnxruntime._alias import offline_part

from .onnxruntime_pybind11_state import *  # noqa: F403

__getattr__ = offline_part
