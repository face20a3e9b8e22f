"""What ONNX Runtime sets, or tells, for the whole process."""

from dataclasses import dataclass

from .. import _core

# The release whose interface this is. Libraries choose their calls by it.
VERSION = "1.32.0"


@dataclass(slots=True)
class _Defaults:
    seed: int = 0
    threads: int = 0


defaults = _Defaults()


def set_seed(seed: int) -> None:
    """For the random operators of the sessions that are made from now on."""
    defaults.seed = seed % 2**64


def set_global_thread_pool_sizes(intra_op_num_threads: int, inter_op_num_threads: int) -> None:
    """For sessions whose `use_per_session_threads` is off."""
    defaults.threads = intra_op_num_threads


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"sard {_core.__version__} ({_core.instruction_set()}), as ONNX Runtime {VERSION}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(severity: int) -> None:
    """Sard logs nothing, at any severity."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Sard logs nothing."""


def set_default_logger_callback(*arguments: object, **options: object) -> None:
    """Sard logs nothing."""


def disable_telemetry_events() -> None:
    """Sard sends none."""


def enable_telemetry_events() -> None:
    """Sard still sends none."""


def preload_dlls(*arguments: object, **options: object) -> None:
    """Sard needs none of CUDA's libraries."""


def create_and_register_allocator(*arguments: object) -> None:
    """Each of sard's sessions plans its own memory."""


create_and_register_allocator_v2 = create_and_register_allocator
