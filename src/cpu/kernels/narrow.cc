// Turning narrow numbers into floats, and back.
#include "cpu/kernels/tuned.h"
#include "cpu/matrix/coding.h"
#include "ops/cast.h"

namespace sard::cpu {
namespace {

// The table stays as narrow as the file has it.
class GatherRowsKernel final : public SimpleKernel {
 public:
  explicit GatherRowsKernel(const Request& request)
      : op_(*request.op.As<GatherRows>()),
        table_(op_.coding, *request.constants[GatherRows::kCodes],
               request.constants[GatherRows::kScales],
               ConstantInput(request, GatherRows::kZeroPoints)) {
    table_.LoadCodes(request.pool);
  }

  void Run(StepContext& ctx) const override {
    const Tensor& indices = ctx.Input(GatherRows::kIndices);
    const int64_t rows = op_.coding.rows, columns = op_.coding.columns;
    float* y = ctx.Output(0).data<float>();
    ctx.pool().ForRanges(indices.size(), 8 * columns, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index =
            indices.type() == kInt64 ? indices.data<int64_t>()[i] : indices.data<int32_t>()[i];
        if (index >= -rows && index < rows) {
          table_.DecodeRow(index < 0 ? index + rows : index, y + i * columns);
        } else if (op_.pads) {
          std::fill_n(y + i * columns, columns, 0.0F);
        } else {
          Fail<RunError>(
              "index {} is out of range for a table of {} rows. Use an index from {} to {}.", index,
              rows, -rows, rows - 1);
        }
      }
    });
  }
  std::string_view name() const override { return "quantised gather"; }
  bool Consumes(int input) const override { return input != GatherRows::kIndices; }

 private:
  const GatherRows& op_;
  CodedMatrix table_;
};

std::unique_ptr<Kernel> MakeGatherRows(const Request& request) {
  return std::make_unique<GatherRowsKernel>(request);
}
SARD_TUNED_KERNEL(GatherRows, MakeGatherRows);

void RunHalfCast(const ops::Cast&, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  Tensor& y = ctx.Output(0);
  ctx.pool().ForRanges(x.size(), 1, [&](int64_t begin, int64_t end) {
    if (y.type() == kFloat32) {
      simd::WidenHalves(HalfFormat(x.type()), x.bytes() + 2 * begin, y.data<float>() + begin,
                        end - begin);
    } else {
      simd::RoundToHalves(HalfFormat(y.type()), x.data<float>() + begin, y.bytes() + 2 * begin,
                          end - begin);
    }
  });
}

std::unique_ptr<Kernel> MakeHalfCast(const Request& request) {
  const ElementType from = request.input_types[0].element_type();
  const ElementType to = request.op.As<ops::Cast>()->to;
  const bool suits = (from == kFloat32 && IsHalf(to)) || (IsHalf(from) && to == kFloat32);
  return suits ? MakePlain<ops::Cast, RunHalfCast>(request, "half cast") : nullptr;
}
SARD_TUNED_KERNEL(ops::Cast, MakeHalfCast);

}  // namespace
}  // namespace sard::cpu
