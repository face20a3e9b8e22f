#pragma once

#include <string>

#include "sard/bytes.h"

namespace sard {

// As Bytes::MapFile, but with `copy` the content is read into memory.
Bytes ReadFile(const std::string& path, bool copy);
// Whether the bytes are in a mapped file, so that keeping them takes no memory.
bool IsMapped(const Bytes& bytes);

}  // namespace sard
