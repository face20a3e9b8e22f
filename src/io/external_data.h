// Weights that lie in files beside the model.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/string_map.h"
#include "sard/model.h"

namespace sard::io {

// Visits every tensor: initializers and attributes, in subgraphs, functions and training info.
void ForEachTensor(const Model& model, FunctionRef<void(const StoredTensor&)> visit);

// The value for "location", "offset" or "length".
std::optional<std::string_view> FindExternalKey(const StoredTensor& tensor, std::string_view key);

// The data files of one model. Each is mapped, or copied, once.
class ExternalFiles {
 public:
  static ExternalFiles Beside(const std::string& model_path, bool copy = false);
  // With an empty name, no file is found.
  static ExternalFiles In(const std::string& folder, bool copy = false);

  // Sets the `data` or the `data_fault` of an external tensor.
  void Attach(StoredTensor& tensor);

 private:
  const Bytes& Map(std::string_view location);
  Bytes Find(const StoredTensor& tensor);

  bool copy_ = false;
  std::string folder_;
  std::vector<std::string> allowed_folders_;  // Real paths, each with a final slash.
  StringMap<Bytes> files_;
};

}  // namespace sard::io
