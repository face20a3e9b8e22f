#include "config_entries.h"

#include <algorithm>
#include <span>

#include "boundary.h"

namespace sard::ort {
namespace {

constexpr std::string_view kHonoured[] = {kExternalDataFolder, kSavedDataFile, kStrictInference};

// Keys that start otherwise are the program's own, or those of a provider that cannot be added.
constexpr std::string_view kOfTheRuntime[] = {"session.", "optimization.", "mlas.",
                                              "ep.context_enable", "ep.cpu."};

// The starts of keys that only tune or log ONNX Runtime's own workings.
constexpr std::string_view kTuning[] = {
    // Threads.
    "session.dynamic_block_base",
    "session.execution_mode",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.kernel_dispatch_policy",
    "session.use_deterministic_compute",
    "session.use_per_session_threads",
    // Memory, and how weights come into it.
    "session.disable_prepacking",
    "session.enable_cpu_mem_arena",
    "session.enable_mem_pattern",
    "session.external_data_loader.",
    "session.optimized_model_external_initializers_min_size_in_bytes",
    "session.prepack.",
    "session.save_external_prepacked_",
    "session.strict_workspace_verification",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_external_initializer_file_buffers_directly",
    "session.use_memory_mapped_",
    "session.use_ort_model_bytes_",
    // Which rewrites and kernels it uses to compute the graph as it is written.
    "mlas.disable_kleidiai",
    "mlas.kleidiai.",
    "mlas.nchwc_",
    "mlas.use_lut_gemm",
    "optimization.constant_folding_",
    "optimization.disable_specified_optimizers",
    "optimization.enable_memory_probe_recompute_config",
    "optimization.memory_optimizer_config",
    "optimization.minimal_build_optimizations",
    "session.disable_aot_function_inlining",
    "session.disable_double_qdq_remover",
    "session.disable_qdq_constant_folding",
    "session.disable_quant_qdq",
    "session.enable_dq_matmulnbits_fusion",
    "session.enable_saved_runtime_optimizations",
    "session.function_expansion_",
    "session.graph_optimization",
    "session.qdq_matmulnbits_",
    "session.qdqisint8allowed",
    "session.x64quantprecision",
    // Logs and checks.
    "session.allow_released_opsets_only",
    "session.collect_node_memory_stats_to_file",
    "session.debug_",
    "session.disable_model_compile",
    "session.fail_on_suboptimal_compiled_model",
    "session.log_",
    "session.record_ep_graph_assignment_info",
    // Other providers.
    "session.layer_assignment_settings",
    "session.name_based_layer_assignment",
    "session.node_partition_config_file",
    "session.resource_cuda_partitioning_settings",
};

bool StartsWithAny(std::string_view key, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return key.starts_with(start); });
}

}  // namespace

void CheckConfigEntry(std::string_view key, std::string_view value) {
  if (key.empty()) Fail(Code::kInvalidArgument, "the key is empty. Name the entry.");
  const bool is_format = key == "session.load_model_format" || key == "session.save_model_format";
  const bool is_off = value.empty() || value == (is_format ? "ONNX" : "0");
  const bool is_honoured = std::ranges::find(kHonoured, key) != std::end(kHonoured);
  if (is_honoured || is_off || StartsWithAny(key, kTuning) || !StartsWithAny(key, kOfTheRuntime)) {
    return;
  }
  Fail(Code::kNotImplemented,
       "sard cannot honour {:?} = {:?}, which may bear on results or on files. Leave it out.", key,
       value);
}

}  // namespace sard::ort
