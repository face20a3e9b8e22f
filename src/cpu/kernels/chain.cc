#include "cpu/fused_ops.h"
#include "cpu/kernels/tuned.h"

namespace sard::cpu {
namespace {

// Floats in a block. The results of all steps then fit the L1 cache together.
constexpr int64_t kBlock = 1024;

// The output's shape, with neighbouring axes joined wherever every input steps evenly over both. It
// has at least two axes, and each input's last stride is 0 or 1.
struct Loops {
  explicit Loops(KernelContext& ctx) {
    const Shape& full = ctx.Output(0).shape();
    const int inputs = ctx.num_inputs();
    Shape each[Chain::kMaxInputs];
    for (int i = 0; i < inputs; ++i) {
      each[i] = BroadcastStrides(ctx.Input(i).shape(), full.rank());
      strides[i] = {0, 0};
    }
    for (int axis = 0; axis < full.rank(); ++axis) {
      if (full[axis] == 1) continue;
      bool joins = true;
      for (int i = 0; i < inputs; ++i) joins &= strides[i].back() == each[i][axis] * full[axis];
      if (!joins && shape.back() != 1) {
        shape.push_back(1);
        for (int i = 0; i < inputs; ++i) strides[i].push_back(0);
      }
      shape.end()[-1] *= full[axis];
      for (int i = 0; i < inputs; ++i) strides[i].end()[-1] = each[i][axis];
    }
  }

  Shape shape = {1, 1};
  Shape strides[Chain::kMaxInputs];
};

class ChainKernel final : public Kernel {
 public:
  explicit ChainKernel(const Request& request) : steps_(request.op.As<Chain>()->steps) {}

  void Run(KernelContext& ctx) const override {
    const Loops loops(ctx);
    const int rank = loops.shape.rank();
    const int64_t rows = loops.shape[rank - 2], columns = loops.shape[rank - 1];
    const int64_t block_columns = std::min(columns, kBlock), block_rows = kBlock / block_columns;
    Shape blocks = loops.shape;
    blocks[rank - 2] = DivideUp(rows, block_rows);
    blocks[rank - 1] = DivideUp(columns, block_columns);
    const Shape output_strides = loops.shape.Strides();
    float* y = ctx.Output(0).data<float>();
    const int64_t cost = std::min(rows, block_rows) * block_columns * std::ssize(steps_);
    ctx.pool().ForRanges(blocks.NumElements(), cost, [&](int64_t begin, int64_t end) {
      Shape block = IndexAt(begin, blocks);
      for (int64_t task = begin; task < end; ++task, NextIndex(block, blocks)) {
        Shape index = block;
        const int64_t row = index[rank - 2] *= block_rows,
                      column = index[rank - 1] *= block_columns;
        simd::Operand operands[Chain::kMaxInputs + Chain::kMaxSteps];
        for (int i = 0; i < ctx.num_inputs(); ++i) {
          const Shape& strides = loops.strides[i];
          operands[i] = {ctx.Input(i).data<float>() + Offset(index, strides), strides[rank - 2],
                         strides.back() == 0};
        }
        RunBlock(operands,
                 {y + Offset(index, output_strides), columns, std::min(block_rows, rows - row),
                  std::min(block_columns, columns - column)});
      }
    });
  }
  std::string_view name() const override { return "elementwise chain"; }
  bool MayOverwrite(int) const override { return true; }

 private:
  void RunBlock(simd::Operand* operands, const simd::Block& output) const {
    alignas(kAlignment) float results[Chain::kMaxSteps][kBlock];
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
