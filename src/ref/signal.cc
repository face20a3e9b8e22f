#include "ops/signal.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"
#include "ref/chunks.h"
#include "ref/reference.h"
#include "sard/cancel.h"

namespace sard::ref {
namespace {

using std::numbers::pi;

// std::complex multiplies through a library call that looks for infinities.
struct Complex {
  double re = 0;
  double im = 0;

  static Complex AtAngle(double angle) { return {std::cos(angle), std::sin(angle)}; }
  Complex Conjugate() const { return {re, -im}; }
  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex operator*(double x) const { return {re * x, im * x}; }
};

// A forward transform of any length in O(n log n). A length that is no power of two becomes a
// convolution with a chirp, whose length is one (Bluestein's algorithm).
class Fft {
 public:
  Fft(int64_t length, const StepContext& ctx) : length_(length) {
    ctx.CheckMemory(CheckedMul(length, 12 * sizeof(Complex)));
    const bool direct = std::has_single_bit<uint64_t>(length);
    values_.resize(direct ? length : std::bit_ceil<uint64_t>(2 * length));
    const int64_t size = std::ssize(values_);
    for (int64_t k = 0; k < size / 2; ++k) roots_.push_back(Complex::AtAngle(-2 * pi * k / size));
    if (direct) return;
    // k * k is kept modulo 2 * length, so that the angles lose no precision.
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
      chirp_.push_back(Complex::AtAngle(-pi * square / length));
      values_[k] = values_[(size - k) % size] = chirp_[k].Conjugate() * (1.0 / size);
    }
    Butterflies();
    filter_ = values_;
  }

  // The signal before Transform, and its spectrum afterwards.
  Complex& operator[](int64_t k) { return values_[k]; }

  void Transform() {
    if (chirp_.empty()) return Butterflies();
    for (int64_t k = 0; k < length_; ++k) values_[k] = values_[k] * chirp_[k];
    std::fill(values_.begin() + length_, values_.end(), Complex());
    Butterflies();
    // Conjugating before and after makes the second pass an inverse transform.
    for (size_t k = 0; k < values_.size(); ++k) values_[k] = (values_[k] * filter_[k]).Conjugate();
    Butterflies();
    for (int64_t k = 0; k < length_; ++k) values_[k] = values_[k].Conjugate() * chirp_[k];
  }

 private:
  void Butterflies() {
    const size_t size = values_.size();
    for (size_t k = 1, reversed = 0; k < size; ++k) {
      size_t bit = size / 2;
      for (; reversed & bit; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (k < reversed) std::swap(values_[k], values_[reversed]);
    }
    for (size_t half = 1, step = size / 2; half < size; half *= 2, step /= 2) {
      CheckCancelled();
      for (size_t start = 0; start < size; start += 2 * half) {
        for (size_t k = 0; k < half; ++k) {
          const Complex even = values_[start + k],
                        odd = values_[start + half + k] * roots_[k * step];
          values_[start + k] = even + odd;
          values_[start + half + k] = even - odd;
        }
      }
    }
  }

  int64_t length_;
  std::vector<Complex> values_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

// The samples of a real or a complex tensor.
struct Samples {
  std::vector<double> numbers;
  int64_t parts;

  Complex Get(int64_t i) const { return {numbers[i * parts], parts == 2 ? numbers[i * 2 + 1] : 0}; }
  void Set(int64_t i, Complex z) {
    numbers[i * parts] = z.re;
    if (parts == 2) numbers[i * 2 + 1] = z.im;
  }
};

void Run(const ops::Dft& op, StepContext& ctx) {
  const Tensor& input = ctx.Input(0);
  Tensor& output = ctx.Output(0);
  const int last = input.rank() - 1;
  const int axis = NormalizeAxis(ctx.HasInput(2) ? ctx.Input(2).At<int64_t>(0) : op.axis, last + 1);
  const AxisSplit from(input.shape().Slice(0, last), axis), to(output.shape().Slice(0, last), axis);
  const int64_t length = ctx.HasInput(1) ? ctx.Input(1).At<int64_t>(0)
                         : op.inverse    ? to.length
                                         : from.length;
  Fft fft(length, ctx);
  const Samples x{input.ToVector<double>(), input.shape().back()};
  Samples y{std::vector<double>(output.size()), output.shape().back()};
  for (int64_t row = 0; row < from.rows(); ++row) {
    for (int64_t k = 0; k < length; ++k) {
      // The upper half of a real signal's spectrum is the conjugate of the lower, in reverse.
      const bool mirrored = op.inverse && op.onesided && k > length / 2;
      const int64_t source = mirrored ? length - k : k;
      const Complex z = source < from.length ? x.Get(from.At(row, source)) : Complex();
      fft[k] = op.inverse != mirrored ? z.Conjugate() : z;
    }
    fft.Transform();
    for (int64_t k = 0; k < to.length; ++k) {
      y.Set(to.At(row, k), op.inverse ? fft[k].Conjugate() * (1.0 / length) : fft[k]);
    }
  }
  output.Assign(y.numbers);
}
SARD_REFERENCE_KERNEL(Dft);

// A real signal's first and middle bins are real, and a negative one has the phase +pi. Vocoders
// are trained on that, but exporters spell atan2 so that it takes an imaginary part above 0 to get
// it. So that part is put there, by far less than the rounding error that it replaces.
void SettleRealBins(Fft& fft, int64_t length) {
  for (const int64_t k : {int64_t{0}, length % 2 == 0 ? length / 2 : 0}) {
    fft[k].im = fft[k].re < 0 && std::isfinite(fft[k].re) ? fft[k].re * -0x1p-60 : fft[k].re * 0;
  }
}

void Run(const ops::Stft& /*op*/, StepContext& ctx) {
  const Tensor& signal = ctx.Input(0);
  Tensor& output = ctx.Output(0);
  const int64_t samples = signal.shape()[1], step = ctx.Input(1).At<int64_t>(0);
  const int64_t frames = output.shape()[1], bins = output.shape()[2];
  const std::vector<double> window =
      ctx.HasInput(2) ? ctx.Input(2).ToVector<double>()
                      : std::vector(ctx.HasInput(3) ? ctx.Input(3).At<int64_t>(0) : samples, 1.0);
  Fft fft(std::ssize(window), ctx);
  const Samples x{signal.ToVector<double>(), signal.rank() == 3 ? signal.shape()[2] : 1};
  for (int64_t frame = 0; frame < signal.shape()[0] * frames; ++frame) {
    const int64_t start = frame / frames * samples + frame % frames * step;
    for (int64_t k = 0; k < std::ssize(window); ++k) fft[k] = x.Get(start + k) * window[k];
    fft.Transform();
    if (x.parts == 1) SettleRealBins(fft, std::ssize(window));
    ConvertElements(kFloat64, &fft[0], output.type(),
                    output.bytes() + frame * bins * 2 * ElementSize(output.type()), bins * 2);
  }
}
SARD_REFERENCE_KERNEL(Stft);

void Run(const ops::CosineWindow& op, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const int64_t period = op.periodic ? output.size() : output.size() - 1;
  ForEachChunk(output.size(), [&](Chunk chunk) {
    double values[kChunkSize];
    for (int i = 0; i < chunk.size; ++i) {
      // A symmetric window of one sample is its own peak.
      const double angle = period == 0 ? pi : 2 * pi * (chunk.first + i) / period;
      values[i] = op.a0 + op.a2 * std::cos(2 * angle) - op.a1 * std::cos(angle);
    }
    WriteChunk(values, chunk, output);
  });
}
SARD_REFERENCE_KERNEL(CosineWindow);

void Run(const ops::MelWeightMatrix& /*op*/, StepContext& ctx) {
  Tensor& output = ctx.Output(0);
  const int64_t bins = output.shape()[0], filters = output.shape()[1];
  const double length = ctx.Input(1).At<double>(0), rate = ctx.Input(2).At<double>(0);
  const double lower = ctx.Input(3).At<double>(0), upper = ctx.Input(4).At<double>(0);
  if (!(rate > 0 && lower >= 0 && lower <= upper &&
        std::floor((length + 1) * lower / rate) < bins &&
        std::floor((length + 1) * upper / rate) <= bins)) {
    Fail<RunError>(
        "the edges are {} and {} Hz. Use rising edges from 0 to half the sample rate, {} Hz.",
        lower, upper, rate / 2);
  }
  // Even steps on the mel scale are even factors of 700 Hz + the frequency.
  const auto corner = [&](int64_t k) {
    const double hertz =
        (700 + lower) * std::pow((700 + upper) / (700 + lower), k / (filters + 2.0)) - 700;
    return std::min(static_cast<int64_t>((length + 1) * hertz / rate), bins);
  };
  std::vector<double> weights(output.size());
  for (int64_t filter = 0; filter < filters; ++filter) {
    const int64_t left = corner(filter), peak = corner(filter + 1), right = corner(filter + 2);
    for (int64_t bin = left; bin < std::min(std::max(right, peak + 1), bins); ++bin) {
      weights[bin * filters + filter] = bin == peak ? 1
                                        : bin < peak
                                            ? static_cast<double>(bin - left) / (peak - left)
                                            : static_cast<double>(right - bin) / (right - peak);
    }
  }
  output.Assign(weights);
}
SARD_REFERENCE_KERNEL(MelWeightMatrix);

}  // namespace
}  // namespace sard::ref
