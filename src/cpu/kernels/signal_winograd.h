#pragma once

#include <memory>

#include "cpu/kernels/convolution.h"

namespace sard::cpu {

// For an ungrouped window. Null unless it lies along one axis, as a 1x7 one does too, with a stride
// of 1, and Winograd's method is faster.
std::shared_ptr<const Route> SignalWinogradRoute(const Convolution& conv, const ThreadPool& pool);

}  // namespace sard::cpu
