// What the fuzz targets share. A finding is a crash, a sanitizer's report, a hang, an exception
// from outside sard's family, or a broken property.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "sard/error.h"
#include "sard/io.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace sard::fuzz {

// Small, so that whatever stays within them is quick.
inline Limits SmallLimits() {
  return {.max_depth = 8, .max_rank = 8, .max_nodes = 2000, .max_memory = 1 << 18};
}

// In place, so that ASan sees a read past the end.
inline Bytes BytesOf(const uint8_t* data, size_t size) { return {data, size, nullptr}; }

// False if sard refuses, which any input may make it do.
inline bool Accepts(FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

inline void Require(bool holds, std::string_view property, std::string_view detail = "") {
  if (holds) return;
  std::fprintf(stderr, "Broken property: %s\n%s\n", std::string(property).c_str(),
               std::string(detail).c_str());
  std::abort();
}

}  // namespace sard::fuzz
