// As much of the zip format as .npz files use: stored or deflated members, and zip64.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/field_writer.h"
#include "io/output_file.h"
#include "sard/limits.h"

namespace sard::io {

// The sizes of all members together are held to the memory limit before any is unpacked.
void ForEachZipMember(std::string_view archive, const Limits& limits,
                      FunctionRef<void(std::string_view name, std::string_view content)> visit);

class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path) : file_(path) {}

  // Calls `write` twice, as the size and the checksum go before the content.
  void Add(std::string_view name, FunctionRef<void(Sink)> write);
  void Commit();

 private:
  OutputFile file_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace sard::io
