#pragma once

#include <cstddef>
#include <memory>

namespace sard {

// A cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;
inline constexpr size_t kHugePage = size_t{2} << 20;

// Uninitialised, aligned memory. Large blocks ask for huge pages. Throws a LimitError if the
// process cannot have that much.
std::shared_ptr<std::byte> Allocate(size_t bytes);

}  // namespace sard
