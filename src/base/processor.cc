// The releases of cpuinfo and cpu_features that distributions carry do not know AVX-VNNI, and
// libgcc knows only two vendors. So x86 is asked directly, by the bits in Intel's manual.
#include "base/processor.h"

#include <initializer_list>

#include "base/os/process.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace sard {
namespace {

#if defined(__x86_64__)
// All zeros if the processor lacks the leaf.
struct Leaf {
  explicit Leaf(unsigned leaf, unsigned part = 0) {
    __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool HasAll(unsigned word, std::initializer_list<int> bits) {
  unsigned mask = 0;
  for (const int bit : bits) mask |= 1U << bit;
  return (word & mask) == mask;
}

// The registers that the system saves for each thread.
unsigned SavedRegisters() {
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

void AskForInstructions(Processor& processor) {
  const Leaf basic(1), extended(7), newer(extended.eax > 0 ? 7 : 0x7FFFFFFF, 1);
  constexpr int kSsse3 = 9, kFma = 12, kSse41 = 19, kSse42 = 20, kXsave = 27, kAvx = 28, kF16c = 29;
  constexpr int kBmi1 = 3, kAvx2 = 5, kBmi2 = 8, kF = 16, kDq = 17, kBw = 30, kVl = 31;
  constexpr int kAvx512Vnni = 11, kAvxVnni = 4, kAvx512Bf16 = 5;
  const unsigned saved = HasAll(basic.ecx, {kXsave}) ? SavedRegisters() : 0;
  processor.sse4 = HasAll(basic.ecx, {kSsse3, kSse41, kSse42});
  processor.avx2 = processor.sse4 && HasAll(saved, {1, 2}) &&
                   HasAll(basic.ecx, {kFma, kAvx, kF16c}) &&
                   HasAll(extended.ebx, {kBmi1, kAvx2, kBmi2});
  processor.avx_vnni = processor.avx2 && HasAll(newer.eax, {kAvxVnni});
  processor.avx512 =
      processor.avx2 && HasAll(saved, {5, 6, 7}) && HasAll(extended.ebx, {kF, kDq, kBw, kVl});
  processor.avx512_vnni = processor.avx512 && HasAll(extended.ecx, {kAvx512Vnni});
  processor.avx512_bf16 = processor.avx512 && HasAll(newer.eax, {kAvx512Bf16});
}
#endif

}  // namespace

const Processor& ThisProcessor() {
  static const Processor kProcessor = [] {
    Processor processor;
    os::DescribeProcessor(processor);
#if defined(__x86_64__)
    AskForInstructions(processor);
#endif
    return processor;
  }();
  return kProcessor;
}

}  // namespace sard
