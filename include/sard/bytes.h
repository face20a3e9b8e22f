#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "sard/export.h"

namespace sard {

// A read-only range of memory that keeps its owner alive. Copies and slices share the memory.
class SARD_API Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string content);
  // With no owner, the caller keeps the memory alive for as long as any copy is in use.
  Bytes(const void* data, size_t size, std::shared_ptr<const void> owner);
  static Bytes MapFile(const std::string& path);

  const char* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // `part` must lie within this range.
  Bytes Slice(std::string_view part) const;
  // Gives a mapped file's pages back to the system. They are read again if they are needed.
  void ReleasePages() const;

 private:
  const char* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
  bool mapped_ = false;
};

}  // namespace sard
