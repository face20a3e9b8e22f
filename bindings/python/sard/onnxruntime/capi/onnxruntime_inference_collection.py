"""ONNX Runtime's classes that are written in Python."""

from sard.onnxruntime import *  # noqa: F403
from sard.onnxruntime import InferenceSession

Session = InferenceSession
