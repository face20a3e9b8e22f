// Telling weights that a person chose from those that were trained.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace sard::passes {

// Products with weights such as 1, -1 or 0.25 are exact, and so is a difference of large, close
// numbers that is made with them. Rearranging such a sum adds rounding errors where it had none.
// Products with trained weights round anyway.
class WeightSurvey {
 public:
  void Add(double weight) {
    constexpr uint64_t kPastFourBits = (uint64_t{1} << 49) - 1;
    if (weight == 0) return;
    const double size = std::abs(weight);
    has_integer_ |= size >= 1 && size == std::trunc(size);
    lead_of_short_ += (std::bit_cast<uint64_t>(weight) & kPastFourBits) == 0 ? 1 : -1;
  }

  bool LooksHandMade() const { return has_integer_ || lead_of_short_ > 0; }

 private:
  bool has_integer_ = false;
  int64_t lead_of_short_ = 0;  // How many more weights have at most four bits than have more.
};

}  // namespace sard::passes
