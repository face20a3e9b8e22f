"""Putting sard behind `import onnxruntime`.

The folder `alias` holds a package and a distribution of that name. With it early in sys.path,
the import system, importlib.metadata and multiprocessing's children all find them unaided. The
distribution is an egg-info, as a wheel may have no second dist-info.
"""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

PACKAGE = os.path.dirname(os.path.abspath(__file__))
ALIAS = os.path.join(PACKAGE, "alias")
_NATIVE = "onnxruntime.capi.onnxruntime_pybind11_state"
# What the offline tools take from ONNX Runtime's native module.
_OFFLINE = ("quantize_", "pack_", "get_all_op", "get_registered_", "schemadef", "opkernel")
_displaced: dict[str, ModuleType] = {}


def install() -> None:
    """From here on, `import onnxruntime` gives sard, also in multiprocessing's children."""
    sys.path[:] = [folder for folder in sys.path if folder != ALIAS]
    # Programs take sys.path[0] for their own folder, so it stays first unless it is in the way.
    sys.path.insert(0 if PathFinder.find_spec("onnxruntime", sys.path[:1]) else 1, ALIAS)
    present = sys.modules.get("onnxruntime")
    if not hasattr(present, "install"):
        for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
            _displaced[name] = sys.modules.pop(name)
        if present:
            warnings.warn(
                "onnxruntime was imported before sard.onnxruntime.install(), and the modules that "
                "did so keep using it. Call install() first.",
                stacklevel=2,
            )
    importlib.import_module("onnxruntime")


def real_folders() -> list[str]:
    """That of ONNX Runtime's own package, if it is installed."""
    others = [folder for folder in sys.path if os.path.realpath(folder) != os.path.realpath(ALIAS)]
    spec = PathFinder.find_spec("onnxruntime", others)
    return list(spec.submodule_search_locations or ()) if spec and spec.origin else []


def offline_part(name: str) -> Any:
    """Such as the 4-bit quantiser. ONNX Runtime's native code is loaded only for these."""
    if name.startswith(_OFFLINE) and (native := _native_module()):
        return getattr(native, name)
    raise AttributeError(f"sard has no {name!r} among the parts of ONNX Runtime's native module.")


@cache
def _native_module() -> ModuleType | None:
    if _NATIVE in _displaced:  # A process can load it only once.
        return _displaced[_NATIVE]
    # Under a name of its own, as loading it also enters it in sys.modules.
    name = f"{__name__}.{_NATIVE.rpartition('.')[2]}"
    spec = PathFinder.find_spec(name, [os.path.join(folder, "capi") for folder in real_folders()])
    if not spec or not spec.loader:
        return None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
