#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sard/schema.h"

namespace sard {

// A set of schemas. This is a handle: copies are the same registry, and any thread may use it.
class SARD_API Registry {
 public:
  // The registry that is used unless another is given. It starts with ONNX's operators.
  static Registry Global();
  static Registry Empty();

  // A private registry that starts with this one's schemas.
  Registry Copy() const;
  // A private registry that has, of `domain`, only the schemas that are current in `opset`.
  Registry RestrictedTo(int64_t opset, std::string_view domain = "") const;

  // Throws if the schema is faulty, or if one of its versions is registered already.
  void Register(const Schema& schema);
  // Removes one version, or all. Programs that were compiled with it keep working.
  void Deregister(std::string_view name, std::string_view domain,
                  std::optional<int> version = std::nullopt);

  // The version that is current in `opset`, or null.
  std::shared_ptr<const Schema> Find(std::string_view name, std::string_view domain = "",
                                     int64_t opset = INT64_MAX) const;
  // The newest version of each operator or, with history, every version; by domain and name.
  std::vector<std::shared_ptr<const Schema>> List(bool with_history = false) const;
  // The newest opset of a domain, or nothing if it has no schemas.
  std::optional<int64_t> NewestOpset(std::string_view domain = "") const;

 private:
  struct State;
  explicit Registry(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace sard
