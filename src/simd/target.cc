#include "simd/target.h"

#include <cstdlib>

#include "base/format.h"
#include "base/processor.h"

namespace sard::simd {
namespace {

Target ChooseTarget() {
  const std::vector<Target> supported = SupportedTargets();
  const char* wanted = std::getenv("SARD_ISA");
  if (!wanted || !*wanted) return supported.back();
  std::vector<std::string> names;
  for (const Target target : supported) {
    if (ToString(target) == wanted) return target;
    names.emplace_back(ToString(target));
  }
  Fail<InputError>(
      "SARD_ISA is {}, but this processor has only: {}. Name one of those, or unset it.",
      Quoted(wanted), Join(names));
}

Target& Active() {
  static Target target = ChooseTarget();
  return target;
}

}  // namespace

std::string_view ToString(Target target) {
  constexpr std::string_view kNames[] = {"baseline", "sse4", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(target)];
}

std::vector<Target> SupportedTargets() {
#if defined(__x86_64__)
  std::vector<Target> targets = {Target::kBaseline};
  if (ThisProcessor().sse4) targets.push_back(Target::kSse4);
  if (ThisProcessor().avx2) targets.push_back(Target::kAvx2);
  if (ThisProcessor().avx512) targets.push_back(Target::kAvx512);
  return targets;
#elif defined(__aarch64__)
  return {Target::kNeon};
#else
  return {Target::kBaseline};
#endif
}

Target ActiveTarget() { return Active(); }
void SetActiveTarget(Target target) { Active() = target; }

}  // namespace sard::simd
