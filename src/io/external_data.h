// Weights that lie in files beside the model.
#pragma once

#include <cstdint>
#include <map>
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

// Sard ends a data file with a stamp, which is a hash of the rest, and gives the model the same
// one. So a model that meets a later version's data is refused. A stamp of 0 stands for none.
std::string DataFileEnd(int64_t stamp);

// The data files of one model. Each is opened once.
class ExternalFiles {
 public:
  static ExternalFiles Beside(const std::string& model_path, bool copy = false);
  // With an empty name, no file is found.
  static ExternalFiles In(const std::string& folder, bool copy = false);

  // Sets the `data` or the `data_fault` of an external tensor.
  void Attach(StoredTensor& tensor, int64_t stamp = 0);
  bool copies() const { return copy_; }

 private:
  struct File {
    Bytes content;
    int64_t stamp;
    // By offset and length, so that tensors which share their data are known to.
    std::map<std::pair<uint64_t, uint64_t>, Bytes> parts = {};
  };

  File& Open(std::string_view location);
  Bytes Find(const StoredTensor& tensor, int64_t stamp);

  bool copy_ = false;
  std::string folder_;
  std::vector<std::string> allowed_folders_;  // Real paths, each with a final slash.
  StringMap<File> files_;
};

}  // namespace sard::io
