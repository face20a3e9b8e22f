// Which keys a query of Attention may see, for the kernels of any back end.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/attention.h"
#include "sard/kernel_context.h"

namespace sard::kernel {

// What causality, the window, padding and the mask's length leave. The mask may hide more.
class VisibleKeys {
 public:
  VisibleKeys(const ops::Attention& op, const KernelContext& ctx);

  ops::KeyRange Of(int64_t sample, int64_t query) const;

 private:
  const ops::Attention& op_;
  int64_t queries_;
  int64_t keys_;
  std::optional<int64_t> past_;
  const int64_t* valid_lengths_ = nullptr;
};

}  // namespace sard::kernel
