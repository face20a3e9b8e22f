// Finding the schema and the body of ONNX Runtime's own operators, which fit no opset of the
// default domain.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "sard/registry.h"

namespace sard::ops {

inline constexpr std::string_view kContribDomain = "com.microsoft";

// The node's schema in `opset` of its own domain, or null. Files from ONNX Runtime's tools put two
// of its normalisations in the default domain, and those get their com.microsoft schemas.
std::shared_ptr<const Schema> FindSchema(const Node& node, int64_t opset, const Registry& registry);

// The opset of the default domain in which to build the schema's body for a model of `opset`. It is
// a later one if the operator is com.microsoft's and has no body that old.
std::optional<int64_t> FindBodyOpset(const Schema& schema, int64_t opset, const Registry& registry);

}  // namespace sard::ops
