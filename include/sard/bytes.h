#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "sard/export.h"

namespace sard {

// A read-only range of bytes that keeps its owner alive. Copies and slices share them.
//
// Those of a file are read when they are needed. They are then what the file held when it was
// opened, or else a FileError says that it has changed.
class SARD_API Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string content);
  // With no owner, the caller keeps the memory alive for as long as any copy is in use.
  Bytes(const void* data, size_t size, std::shared_ptr<const void> owner);
  static Bytes OpenFile(const std::string& path);
  // For a file that is never written to. Its pages are shared with other processes.
  static Bytes MapFile(const std::string& path);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // Bytes that these have to read stay in memory for as long as any copy of this lives.
  const char* data() const { return is_late_ ? Keep() : data_; }
  std::string_view view() const { return {data(), size_}; }
  // The same bytes, in memory that lasts only as long as the result does.
  Bytes Loaded() const;

  // The part must lie within this range. Nothing is read.
  Bytes Slice(size_t offset, size_t size) const;

 private:
  friend class LateBytes;

  const char* Keep() const;

  const char* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  bool is_late_ = false;  // The owner is then a LateBytes.
};

}  // namespace sard
