#pragma once

#include <memory>

#include "cpu/kernels/convolution.h"

namespace sard::cpu {

// For an ungrouped window that HasWinogradWindow. Null unless the method applies, and is faster.
std::shared_ptr<const Route> WinogradRoute(const Convolution& conv, const ThreadPool& pool);

}  // namespace sard::cpu
