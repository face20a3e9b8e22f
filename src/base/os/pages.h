// Memory straight from the operating system.
#pragma once

#include <cstddef>

namespace sard::os {

// Null if there is not that much.
void* MapPages(size_t bytes);
// Takes exactly what MapPages took and gave.
void UnmapPages(void* start, size_t bytes);
// Only a hint, for a part of such memory.
void PreferHugePages(void* start, size_t bytes);

}  // namespace sard::os
