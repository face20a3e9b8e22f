// STFT, for a frame whose length is known and has no large prime factor.
#include <cmath>
#include <numbers>
#include <optional>

#include "cpu/kernels/tuned.h"
#include "ops/signal.h"
#include "simd/fourier.h"
#include "simd/packing.h"

namespace sard::cpu {
namespace {

enum Inputs { kSignal, kStep, kWindow, kLength };

std::optional<std::vector<int>> RadicesOf(int64_t points) {
  std::vector<int> radices;
  for (; points % 4 == 0; points /= 4) radices.push_back(4);
  for (int radix = 2; radix <= simd::kLargestRadix; ++radix) {
    for (; points % radix == 0; points /= radix) radices.push_back(radix);
  }
  return points == 1 ? std::optional(radices) : std::nullopt;
}

class Tables {
 public:
  Tables(int64_t length, bool is_real)
      : length_(length),
        is_real_(is_real),
        places_(is_real && length % 2 == 0 ? length / 2 : length),
        radices_(*RadicesOf(std::ssize(places_))) {
    // The last pass joins the transforms of the points that have the same remainder.
    for (int64_t k = 0; k < std::ssize(places_); ++k) {
      int64_t rest = k, size = std::ssize(places_);
      for (auto radix = radices_.rbegin(); radix != radices_.rend(); rest /= *radix++)
        places_[k] += static_cast<int32_t>(rest % *radix * (size /= *radix));
    }
    for (int64_t k = 0; k < length; ++k) {
      const double angle = -2 * std::numbers::pi * Real(k) / Real(length);
      for (const double part : {std::cos(angle), std::sin(angle)})
        roots_.push_back(4 * k % length == 0 ? std::round(part) : part);
    }
  }

  simd::FourierTables view() const {
    return {length_, is_real_, std::ssize(places_), radices_, places_.data(), roots_.data()};
  }

 private:
  int64_t length_;
  bool is_real_;
  std::vector<int32_t> places_;
  std::vector<int> radices_;
  std::vector<double> roots_;
};

class StftKernel final : public Kernel {
 public:
  StftKernel(int64_t length, int64_t parts)
      : length_(length), parts_(parts), tables_(length, parts == 1) {}

  std::shared_ptr<const Route> Reshape(StepContext& ctx) const override {
    const Shape& y = ctx.Output(0).shape();
    const int64_t frames = y[1], bins = y[2], lanes = simd::FramesAtOnce();
    const Tasks tasks = Partition({.items = y[0],
                                   .rows = {frames, lanes, 0, 1024},
                                   .cost = Real(length_) * (8 + 2 * std::log2(Real(length_)))},
                                  ctx.pool());
    ScratchLayout layout;
    const auto data = layout.Reserve(2 * length_ * lanes, tasks.threads());
    const auto work = layout.Reserve<double>(2 * length_ * lanes, tasks.threads());
    return MakeRoute("fast Fourier transform", [=, this](StepContext& ctx) {
      ScratchLayout scratch = layout;
      scratch.Allocate(ctx);
      const Tensor& signal = ctx.Input(kSignal);
      // A longer step gives just one frame.
      const int64_t samples = signal.shape()[1],
                    step = std::min(ctx.Input(kStep).At<int64_t>(0), samples);
      tasks.Run(ctx.pool(), [&](const Task& task) {
        float* const turned = scratch.Get(data, task.thread);
        for (int64_t frame = task.rows.begin; frame < task.rows.end; frame += lanes) {
          const int64_t count = std::min(lanes, task.rows.end - frame);
          if (count < lanes) std::fill_n(turned, parts_ * length_ * lanes, 0.0F);
          simd::Transpose(signal.data<float>() + (task.item * samples + frame * step) * parts_,
                          step * parts_, {turned, lanes, parts_ * length_, count});
          simd::TransformFrames(tables_.view(), FloatsOrNull(ctx, kWindow), bins, turned,
                                scratch.Get(work, task.thread));
          float* const to = ctx.Output(0).data<float>() + (task.item * frames + frame) * 2 * bins;
          simd::Transpose(turned, lanes, {to, 2 * bins, count, 2 * bins});
        }
      });
    });
  }

 private:
  int64_t length_, parts_;
  Tables tables_;
};

std::unique_ptr<Kernel> MakeStft(const Request& request) {
  constexpr int64_t kLongestFrame = 1 << 16;
  const ValueType& signal = request.input_types[kSignal];
  if (!TakesFloat32(request) || (signal.rank() != 2 && signal.rank() != 3)) return nullptr;
  const Dim parts = signal.rank() == 2 ? 1 : signal.dim(2);
  Dim length = signal.dim(1);
  if (request.node.HasInput(kLength)) {
    const StoredTensor* given = ConstantInput(request, kLength);
    if (!given || given->ToTensor().size() != 1) return nullptr;
    length = given->ToTensor().At<int64_t>(0);
  } else if (request.node.HasInput(kWindow)) {
    if (request.input_types[kWindow].rank() != 1) return nullptr;
    length = request.input_types[kWindow].dim(0);
  }
  if (!(parts.Is(1) || parts.Is(2)) || !length.is_number() || length.number() < 1 ||
      length.number() > kLongestFrame || !RadicesOf(length.number())) {
    return nullptr;
  }
  return std::make_unique<StftKernel>(length.number(), parts.number());
}
SARD_TUNED_KERNEL(ops::Stft, MakeStft);

}  // namespace
}  // namespace sard::cpu
