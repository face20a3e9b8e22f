"""Config entries. Each takes effect, only tunes ONNX Runtime's own workings, or is refused."""

import os
import re
from collections.abc import Mapping

from .._errors import UnsupportedError

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
SAVED_DATA_FILE = "session.optimized_model_external_initializers_file_name"
STRICT_INFERENCE = "session.strict_shape_type_inference"
SHRINK_MEMORY = "memory.enable_memory_arena_shrinkage"  # Of a run.

# Patterns, each for a whole key.
_TUNING = r"""
    # Threads.
    session\.(inter_op|intra_op|dynamic_block_base|force_spinning_stop|use_per_session_threads).*
    | session\.(execution_mode|use_deterministic_compute|kernel_dispatch_policy)
    # Memory, and how weights come into it.
    | session\.(use_env_allocators|use_device_allocator_for_initializers|disable_prepacking)
    | session\.(enable_cpu_mem_arena|enable_mem_pattern|strict_workspace_verification)
    | session\.(prepack\.|external_data_loader\.|use_ort_model_bytes_|use_memory_mapped_).*
    | session\.(use_external_initializer_file_buffers_directly|save_external_prepacked_.*)
    | session\.optimized_model_external_initializers_min_size_in_bytes
    # Which rewrites and kernels it uses to compute the graph as it is written.
    | session\.(disable_(aot_function_inlining|double_qdq_remover|qdq_constant_folding|quant_qdq))
    | session\.(qdqisint8allowed|x64quantprecision|qdq_matmulnbits_.*|enable_dq_matmulnbits_fusion)
    | session\.(graph_optimization.*|enable_saved_runtime_optimizations|function_expansion_.*)
    | optimization\.(disable_specified_optimizers|minimal_build_optimizations|constant_folding_.*)
    | optimization\.(memory_optimizer_config|enable_memory_probe_recompute_config)
    | mlas\.(disable_kleidiai|kleidiai\..*|nchwc_.*|use_lut_gemm)
    # Logs and checks.
    | session\.(log_.*|debug_.*|collect_node_memory_stats_to_file|record_ep_graph_assignment_info)
    | session\.(allow_released_opsets_only|disable_model_compile|fail_on_suboptimal_compiled_model)
    # Other providers.
    | session\.(.*partition.*|.*layer_assignment.*)
    | ep\.(?!context_enable$|cpu\.).*
"""
# Programs may keep entries of their own under other names.
_NAMESPACES = ("session.", "optimization.", "mlas.", "ep.")


def check_entries(entries: Mapping[str, str]) -> None:
    for key, value in entries.items():
        if key.startswith(_NAMESPACES) and not _is_harmless(key, value):
            raise UnsupportedError(
                f"the config entry {key!r} is {value!r}. It may change what ONNX Runtime computes, "
                "reads or writes, and sard cannot do the same. Leave it out."
            )


def _is_harmless(key: str, value: str) -> bool:
    if key in (DATA_FOLDER, SAVED_DATA_FILE, STRICT_INFERENCE) or value in ("", "0"):
        return True
    if key in ("session.load_model_format", "session.save_model_format"):
        return value == "ONNX"
    if key == "mlas.enable_gemm_fastmath_arm64_bfloat16":
        return os.uname().machine != "aarch64"
    return bool(re.fullmatch(_TUNING, key, re.VERBOSE))
