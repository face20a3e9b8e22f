// The choice of instruction set.
#pragma once

#include <string_view>
#include <vector>

namespace sard::simd {

// From the least capable to the most. A build has those of its own processor family.
enum class Target { kBaseline, kSse4, kAvx2, kAvx512, kNeon };

std::string_view ToString(Target target);
// Those that this processor can run, in that order.
std::vector<Target> SupportedTargets();

// The best supported one, unless the environment variable SARD_ISA names another.
Target ActiveTarget();
// For tests. Weights are packed for one target, so no program may outlive a change.
void SetActiveTarget(Target target);

}  // namespace sard::simd
