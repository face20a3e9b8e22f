// A folder that -i names, as one run for each image in it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/inputs.h"

namespace sard::cli {

class ImageFolder {
 public:
  using Visitor = std::function<void(const std::string& file, const Inputs& inputs)>;

  static std::optional<ImageFolder> Find(const Arguments& arguments);

  // An error that is an image's fault names it, and with --skip-bad is only a warning.
  void ForEach(const Arguments& arguments, const Model& model, const Visitor& visit) const;
  // The path that `file` would have if this folder were `target`. Makes the folders above it.
  std::string MakePlace(const std::string& file, const std::string& target) const;

 private:
  std::string prefix_;  // "NAME=", or nothing.
  std::string path_;
  std::vector<std::string> other_items_;
};

}  // namespace sard::cli
