// Finding the schema and the body of ONNX Runtime's own operators, which fit no opset of the
// default domain.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sard/registry.h"

namespace sard::ops {

inline constexpr std::string_view kContribDomain = "com.microsoft";

// The version of `domain` that its nodes are read in. Some of ONNX Runtime's optimisers leave out
// the import of com.microsoft, which has only one version.
std::optional<int64_t> ImpliedOpset(const std::vector<Opset>& opsets, std::string_view domain);

// Whether this is one of the experimental operators that early releases of ONNX had. ONNX Runtime
// runs them before opset 10.
bool IsWithdrawn(std::string_view op_type);

// The node's schema in `opset` of its own domain, or null. The withdrawn operators, and two of ONNX
// Runtime's normalisations, are in the default domain in files. They get com.microsoft schemas.
std::shared_ptr<const Schema> FindSchema(const Node& node, int64_t opset, const Registry& registry);

// The opset of the default domain in which to build the schema's body for a model of `opset`. It is
// a later one if the operator is com.microsoft's and has no body that old.
std::optional<int64_t> FindBodyOpset(const Schema& schema, int64_t opset, const Registry& registry);

}  // namespace sard::ops
