#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/memory_account.h"
#include "ops/operator.h"

namespace sard::ref {

// Runs one node, which has no subgraphs, on its reference kernel. `inputs` has a null for each that
// the node leaves out. Gives nothing if the outputs would take more than `max_bytes`. The results
// own their memory, which counts against `account`.
std::optional<std::vector<Value>> Evaluate(const Node& node, const ops::Operator& op,
                                           std::span<const Value* const> inputs, int64_t max_bytes,
                                           MemoryAccount& account);

}  // namespace sard::ref
