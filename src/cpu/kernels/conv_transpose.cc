// A matrix product gives what each input pixel adds at each tap, and then each output pixel
// collects its share.
#include "cpu/fused_ops.h"
#include "cpu/kernels/image.h"
#include "cpu/kernels/tuned.h"
#include "cpu/multiply.h"
#include "simd/rows.h"

namespace sard::cpu {
namespace {

// Calls visit(input, tap) for each pair that lands on this output position.
template <class Visit>
void ForEachSource(const WindowAxis& axis, int64_t output, const Visit& visit) {
  const int64_t position = output + axis.pad_begin;
  if (position < 0) return;
  for (int64_t input = std::min(position / axis.stride, axis.input - 1); input >= 0; --input) {
    const int64_t distance = position - input * axis.stride;
    if (distance >= axis.span()) return;
    if (distance % axis.dilation == 0) visit(input, distance / axis.dilation);
  }
}

class ConvTransposeKernel final : public Kernel {
 public:
  explicit ConvTransposeKernel(const Request& request)
      : op_(request.op.As<FusedConvTranspose>()->op), weight_shape_(request.constants[1]->dims) {
    const int64_t channels = weight_shape_[0], maps = weight_shape_[1];
    const int64_t taps = weight_shape_.Product(2, weight_shape_.rank());
    // From [channels, maps, taps] to [channels, taps, maps].
    const Bytes& source = request.constants[1]->data;
    Tensor turned(kFloat32, {channels, taps * maps});
    for (int64_t at = 0; at < turned.size(); at += taps * maps) {
      simd::Transpose(source.data() + at * sizeof(float), taps,
                      {turned.data<float>() + at, maps, taps, maps});
    }
    source.ReleasePages();
    weights_ =
        PackedWeights::FromRows(StoredTensor(turned).data, channels, taps * maps, request.pool);
    bias_ = PackBias(ConstantInput(request, 2), maps);
    ones_.assign(taps + 1, 1.0F);
  }

  void Run(KernelContext& ctx) const override {
    const Tensor& x = ctx.Input(0);
    Shape channels_first = {x.shape()[0], x.shape().back()};
    for (const int64_t size : ImageSizes(x.shape())) channels_first.push_back(size);
    const Window2D window(op_.Resolve(channels_first, weight_shape_));
    const WindowAxis &down = window.y, &along = window.x;
    const Matrix& matrix = weights_.matrix();
    const int64_t maps = weight_shape_[1], pixels = down.input * along.input,
                  outputs = down.output * along.output;

    constexpr int64_t kPixelsInATask = 64;
    ScratchLayout scratch;
    const auto shares = scratch.Reserve(CheckedMul(pixels, matrix.columns));
    const auto terms = scratch.Reserve<const float*>(std::ssize(ones_), ctx.pool().threads());
    scratch.Allocate(ctx);
    for (int64_t image = 0; image < x.shape()[0]; ++image) {
      Multiply(ctx.pool(),
               {.a = {x.data<float>() + image * pixels * matrix.depth, matrix.depth, matrix.depth},
                .rows = pixels,
                .b = matrix,
                .c = scratch.Get(shares),
                .c_stride = matrix.columns});
      float* y = ctx.Output(0).data<float>() + image * outputs * maps;
      ctx.pool().For(DivideUp(outputs, kPixelsInATask), [&](int64_t task, int thread) {
        const float** rows = scratch.Get(terms, thread);
        rows[0] = bias_.data();
        for (int64_t at = task * kPixelsInATask;
             at < std::min((task + 1) * kPixelsInATask, outputs); ++at) {
          int64_t count = 1;
          ForEachSource(down, at / along.output, [&](int64_t row, int64_t tap_y) {
            ForEachSource(along, at % along.output, [&](int64_t column, int64_t tap_x) {
              rows[count++] = scratch.Get(shares) + (row * along.input + column) * matrix.columns +
                              (tap_y * along.kernel + tap_x) * maps;
            });
          });
          simd::BlendRows(rows, ones_.data(), count, y + at * maps, maps);
        }
      });
    }
  }
  std::string_view name() const override { return "transposed convolution"; }
  bool Consumes(int input) const override { return input > 0; }

 private:
  const ops::ConvTranspose& op_;
  Shape weight_shape_;
  PackedWeights weights_;
  std::vector<float> bias_;
  std::vector<float> ones_;
};

std::unique_ptr<Kernel> MakeConvTranspose(const Request& request) {
  return std::make_unique<ConvTransposeKernel>(request);
}
SARD_TUNED_KERNEL(FusedConvTranspose, MakeConvTranspose);

}  // namespace
}  // namespace sard::cpu
