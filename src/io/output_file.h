#pragma once

#include <string>

#include "base/atomic_file.h"

namespace sard::io {

// A file at a path that the user chose. It refuses to replace a model's external data.
class OutputFile : public AtomicFile {
 public:
  explicit OutputFile(const std::string& path);
};

[[noreturn]] void FailToReplaceData(const std::string& path, const std::string& user);

}  // namespace sard::io
