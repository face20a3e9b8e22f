// What the definitions of ONNX Runtime's own operators share.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "ops/checks.h"
#include "ops/expansion.h"

namespace sard::ops {

inline constexpr TypeSet kContribFloats = {kFloat32, kFloat16, kBFloat16};

inline Schema ContribSchema(std::string_view name, std::string_view doc,
                            std::source_location location = std::source_location::current()) {
  Schema schema(name, {1}, doc, location);
  schema.Domain(kContribDomain);
  return schema;
}

// Here 0 asks for the usual scale too.
inline std::optional<float> ContribScale(const OpNode& node) {
  const float scale = node.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// Refuses a node that uses one of these inputs or outputs, or sets one of these integer attributes
// to anything but 0.
inline void RefuseFeatures(const OpNode& node, std::initializer_list<std::string_view> names) {
  const auto has_port = [](const std::vector<Port>& ports, const std::vector<std::string>& values,
                           std::string_view name) {
    for (size_t i = 0; i < ports.size() && i < values.size(); ++i) {
      if (ports[i].name == name) return !values[i].empty();
    }
    return false;
  };
  for (const std::string_view name : names) {
    if (node.Int(name, 0) != 0 || has_port(node.schema().inputs(), node.node().inputs, name) ||
        has_port(node.schema().outputs(), node.node().outputs, name)) {
      Fail<UnsupportedError>(
          "it uses {}, which sard does not support. Export the model without it.", name);
    }
  }
}

// Checks that a node has both of two inputs, or neither.
inline void CheckPaired(const OpNode& node, int first, int second) {
  if (node.node().HasInput(first) == node.node().HasInput(second)) return;
  Fail<ModelError>("only one of {} and {} is given. Give both or neither.",
                   node.schema().inputs()[first].name, node.schema().inputs()[second].name);
}

}  // namespace sard::ops
