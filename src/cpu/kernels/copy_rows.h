#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace sard::cpu {

// Steps and sizes count bytes. Rows of one or two numbers cost no call each.
inline void CopyRows(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t rows,
                     int64_t size) {
  const auto copy = [=](auto bytes) {
    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(static_cast<std::byte*>(to) + i * to_step,
                  static_cast<const std::byte*>(from) + i * from_step, bytes);
    }
  };
  switch (size) {
    case 0: return;
    case 4: return copy(std::integral_constant<size_t, 4>());
    case 8: return copy(std::integral_constant<size_t, 8>());
    case 16: return copy(std::integral_constant<size_t, 16>());
    default: return copy(static_cast<size_t>(size));
  }
}

}  // namespace sard::cpu
