#include "cpu/kernels/blocks.h"
#include "cpu/kernels/int8.h"

namespace sard::cpu {
namespace {

static_assert(Chain::kMaxInputs <= kMaxBlockInputs);

class ChainKernel final : public SimpleKernel {
 public:
  explicit ChainKernel(Int8Chain op) : op_(std::move(op)) {}

  void Run(StepContext& ctx) const override {
    // Starting a row costs as much as a few vectors, and it is paid again in each step.
    constexpr int64_t kShortRow = 32;
    const int64_t cost = std::ssize(op_.chain.steps) + (op_.output ? 2 : 0);
    ForEachBlock(ctx, cost, kShortRow, [&](const BroadcastBlock& block) {
      const int64_t size = block.rows * block.columns;
      simd::Operand operands[Chain::kMaxInputs + Chain::kMaxSteps];
      alignas(kAlignment) float floats[Chain::kMaxInputs + 1][kBlockBytes / sizeof(float)];
      for (int i = 0; i < ctx.num_inputs(); ++i) {
        const auto& [data, stride, repeats] = block.inputs[i];
        operands[i] = {reinterpret_cast<const float*>(data), stride, repeats};
        if (const std::optional<ByteScale>& bytes = op_.inputs[i]) {
          simd::DequantizeBytes(reinterpret_cast<const uint8_t*>(data), size, MeaningOf(*bytes),
                                floats[i]);
          operands[i] = {floats[i], block.columns};
        }
      }
      float* const result =
          op_.output ? floats[Chain::kMaxInputs] : reinterpret_cast<float*>(block.output);
      RunBlock(operands, {result, block.columns, block.rows, block.columns});
      if (op_.output) {
        simd::QuantizeFloats(result, size, op_.output->scale, RoundingTo(*op_.output),
                             reinterpret_cast<uint8_t*>(block.output));
      }
    });
  }
  std::string_view name() const override { return "elementwise chain"; }
  bool MayOverwrite(int) const override { return true; }

 private:
  void RunBlock(simd::Operand* operands, const simd::Block& output) const {
    const std::vector<Chain::Step>& steps = op_.chain.steps;
    alignas(kAlignment) float results[Chain::kMaxSteps][kBlockBytes / sizeof(float)];
    for (size_t i = 0; i < steps.size(); ++i) {
      const Chain::Step& step = steps[i];
      const simd::Block target = i + 1 == steps.size() ? output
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

  Int8Chain op_;
};

std::unique_ptr<Kernel> MakeChain(const Request& request) {
  return std::make_unique<ChainKernel>(Int8Chain{*request.op.As<Chain>()});
}
SARD_TUNED_KERNEL(Chain, MakeChain);

std::unique_ptr<Kernel> MakeInt8Chain(const Request& request) {
  return std::make_unique<ChainKernel>(*request.op.As<Int8Chain>());
}
SARD_TUNED_KERNEL(Int8Chain, MakeInt8Chain);

}  // namespace
}  // namespace sard::cpu
