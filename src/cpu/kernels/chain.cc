#include "cpu/kernels/blocks.h"
#include "cpu/kernels/tuned.h"
#include "cpu/operators/fused.h"

namespace sard::cpu {
namespace {

static_assert(Chain::kMaxInputs <= kMaxBlockInputs);

class ChainKernel final : public SimpleKernel {
 public:
  explicit ChainKernel(const Request& request) : steps_(request.op.As<Chain>()->steps) {}

  void Run(StepContext& ctx) const override {
    // Starting a row costs as much as a few vectors, and it is paid again in each step.
    constexpr int64_t kShortRow = 32;
    ForEachBlock(ctx, std::ssize(steps_), kShortRow, [&](const BroadcastBlock& block) {
      simd::Operand operands[Chain::kMaxInputs + Chain::kMaxSteps];
      for (int i = 0; i < ctx.num_inputs(); ++i) {
        const auto& [data, stride, repeats] = block.inputs[i];
        operands[i] = {reinterpret_cast<const float*>(data), stride, repeats};
      }
      RunBlock(operands,
               {reinterpret_cast<float*>(block.output), block.columns, block.rows, block.columns});
    });
  }
  std::string_view name() const override { return "elementwise chain"; }
  bool MayOverwrite(int) const override { return true; }

 private:
  void RunBlock(simd::Operand* operands, const simd::Block& output) const {
    alignas(kAlignment) float results[Chain::kMaxSteps][kBlockBytes / sizeof(float)];
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Chain::Step& step = steps_[i];
      const simd::Block target = i + 1 == steps_.size() ? output
                                                        : simd::Block{results[i], output.columns,
                                                                      output.rows, output.columns};
      if (step.b < 0) {
        simd::Activate(step.activation, operands[step.a], target);
      } else {
        simd::Combine(step.arithmetic, operands[step.a], operands[step.b], target);
      }
      operands[Chain::kMaxInputs + i] = {target.data, target.stride};
    }
  }

  const std::vector<Chain::Step>& steps_;
};

std::unique_ptr<Kernel> MakeChain(const Request& request) {
  return std::make_unique<ChainKernel>(request);
}
SARD_TUNED_KERNEL(Chain, MakeChain);

}  // namespace
}  // namespace sard::cpu
