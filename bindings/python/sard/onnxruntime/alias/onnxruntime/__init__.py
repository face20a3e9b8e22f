"""Sard, under ONNX Runtime's name. `sard.onnxruntime.install()` puts this on sys.path."""

import importlib.util
import os
import sys

if importlib.util.find_spec("sard"):
    from sard.onnxruntime import *  # noqa: F403
    from sard.onnxruntime import _alias
    from sard.onnxruntime._environment import VERSION

    __version__ = version = VERSION
    package_name, cuda_version = "onnxruntime", ""
    # Sard has `capi`. The real package has the offline tools, such as `quantization`.
    __path__ = __spec__.submodule_search_locations = [_alias.PACKAGE, *_alias.real_folders()]
    importlib.import_module("onnxruntime.capi")
else:  # A program started another Python, which inherited PYTHONPATH but has no sard.
    sys.path.remove(os.path.dirname(os.path.dirname(__file__)))
    del sys.modules[__name__]
    importlib.import_module(__name__)
