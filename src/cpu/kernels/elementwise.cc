// The elementwise nodes that are no part of a chain, as they read or write other types than float:
// masks, the integers that they come from, the choices that they make, and doubles.
#include "ops/elementwise.h"

#include <cmath>
#include <functional>

#include "cpu/kernels/blocks.h"
#include "cpu/kernels/tuned.h"
#include "ops/cast.h"
#include "tensor/convert.h"

namespace sard::cpu {
namespace {

using Loop = void (*)(const BroadcastBlock&);
using Bool = uint8_t;  // Compilers vectorise this, and not bool.

// An inner loop of a fixed length is one that GCC vectorises at -O2.
template <class Function, class Y, class... X>
void Map(int64_t size, Y* __restrict y, const X*... x) {
  constexpr int64_t kStrip = 16;
  int64_t i = 0;
  for (; i + kStrip <= size; i += kStrip) {
    for (int64_t j = 0; j < kStrip; ++j) y[i + j] = static_cast<Y>(Function()(x[i + j]...));
  }
  for (; i < size; ++i) y[i] = static_cast<Y>(Function()(x[i]...));
}

template <class T>
const T* In(const BroadcastBlock& block, int index) {
  return reinterpret_cast<const T*>(block.inputs[index].data);
}

template <class Function, class X, class Y>
void UnaryLoop(const BroadcastBlock& block) {
  Map<Function>(block.columns, reinterpret_cast<Y*>(block.output), In<X>(block, 0));
}

template <class Function, class X, class Y = X>
void BinaryLoop(const BroadcastBlock& block) {
  Map<Function>(block.columns, reinterpret_cast<Y*>(block.output), In<X>(block, 0),
                In<X>(block, 1));
}

template <class T>
void WhereLoop(const BroadcastBlock& block) {
  constexpr auto kChoose = [](Bool takes_a, T a, T b) { return b ^ ((a ^ b) & (T{0} - takes_a)); };
  Map<decltype(kChoose)>(block.columns, reinterpret_cast<T*>(block.output), In<Bool>(block, 0),
                         In<T>(block, 1), In<T>(block, 2));
}

class LoopKernel final : public SimpleKernel {
 public:
  explicit LoopKernel(Loop loop) : loop_(loop) {}

  void Run(StepContext& ctx) const override {
    ForEachBlock(ctx, 2, INT64_MAX, [&](const BroadcastBlock& block) { loop_(block); });
  }
  std::string_view name() const override { return "elementwise"; }

 private:
  Loop loop_;
};

std::unique_ptr<Kernel> KernelOf(Loop loop) {
  return loop ? std::make_unique<LoopKernel>(loop) : nullptr;
}

template <class T>
Loop Comparison(ops::Binary::Fn fn) {
  using enum ops::Binary::Fn;
  switch (fn) {
    case kEqual: return BinaryLoop<std::equal_to<>, T, Bool>;
    case kGreater: return BinaryLoop<std::greater<>, T, Bool>;
    case kGreaterOrEqual: return BinaryLoop<std::greater_equal<>, T, Bool>;
    case kLess: return BinaryLoop<std::less<>, T, Bool>;
    case kLessOrEqual: return BinaryLoop<std::less_equal<>, T, Bool>;
    default: return nullptr;
  }
}

template <class T>
Loop OnIntegers(ops::Binary::Fn fn) {
  using enum ops::Binary::Fn;
  using Wrapping = std::make_unsigned_t<T>;
  switch (fn) {
    case kAdd: return BinaryLoop<std::plus<>, Wrapping>;
    case kSub: return BinaryLoop<std::minus<>, Wrapping>;
    case kMul: return BinaryLoop<std::multiplies<>, Wrapping>;
    default: return Comparison<T>(fn);
  }
}

Loop OnDoubles(ops::Binary::Fn fn) {
  using enum ops::Binary::Fn;
  switch (fn) {
    case kAdd: return BinaryLoop<std::plus<>, double>;
    case kSub: return BinaryLoop<std::minus<>, double>;
    case kMul: return BinaryLoop<std::multiplies<>, double>;
    case kDiv: return BinaryLoop<std::divides<>, double>;
    default: return nullptr;
  }
}

Loop Logic(ops::Binary::Fn fn) {
  using enum ops::Binary::Fn;
  switch (fn) {
    case kAnd: return BinaryLoop<std::bit_and<>, Bool>;
    case kOr: return BinaryLoop<std::bit_or<>, Bool>;
    case kXor: return BinaryLoop<std::bit_xor<>, Bool>;
    case kEqual: return BinaryLoop<std::equal_to<>, Bool>;
    default: return nullptr;
  }
}

std::unique_ptr<Kernel> MakeBinary(const Request& request) {
  const ops::Binary& op = *request.op.As<ops::Binary>();
  if (op.legacy_axis) return nullptr;
  switch (request.input_types[0].element_type()) {
    case kFloat32: return KernelOf(Comparison<float>(op.fn));
    case kFloat64: return KernelOf(OnDoubles(op.fn));
    case kInt32: return KernelOf(OnIntegers<int32_t>(op.fn));
    case kInt64: return KernelOf(OnIntegers<int64_t>(op.fn));
    case kBool: return KernelOf(Logic(op.fn));
    default: return nullptr;
  }
}
SARD_TUNED_KERNEL(ops::Binary, MakeBinary);

std::unique_ptr<Kernel> MakeUnary(const Request& request) {
  constexpr auto kIsNan = [](float x) { return std::isnan(x); };
  constexpr auto kRelu = [](double x) { return x <= 0 ? 0 : x; };
  const ops::Unary::Fn fn = request.op.As<ops::Unary>()->fn;
  if (fn == ops::Unary::Fn::kNot) return KernelOf(UnaryLoop<std::logical_not<>, Bool, Bool>);
  if (fn == ops::Unary::Fn::kIsNaN && TakesFloat32(request))
    return KernelOf(UnaryLoop<decltype(kIsNan), float, Bool>);
  if (fn == ops::Unary::Fn::kRelu && request.input_types[0].element_type() == kFloat64)
    return KernelOf(UnaryLoop<decltype(kRelu), double, double>);
  return nullptr;
}
SARD_TUNED_KERNEL(ops::Unary, MakeUnary);

std::unique_ptr<Kernel> MakeWhere(const Request& request) {
  switch (request.input_types[1].element_type()) {
    case kBool: return KernelOf(WhereLoop<Bool>);
    case kFloat32:
    case kInt32: return KernelOf(WhereLoop<uint32_t>);
    case kInt64: return KernelOf(WhereLoop<uint64_t>);
    default: return nullptr;
  }
}
SARD_TUNED_KERNEL(ops::Where, MakeWhere);

struct Same {
  auto operator()(auto x) const { return x; }
};

struct IsNonzero {
  bool operator()(auto x) const { return x != 0; }
};

template <class Y>
struct Truncate {
  Y operator()(float x) const {
    if (std::abs(x) < 0x1p31F) return static_cast<int32_t>(x);
    Y y = 0;
    ConvertElements(kFloat32, &x, ElementTypeOf<Y>(), &y, 1);
    return y;
  }
};

template <class X>
Loop CastFrom(ElementType to) {
  constexpr bool kReal = std::is_same_v<X, float>;
  switch (to) {
    case kBool: return UnaryLoop<IsNonzero, X, Bool>;
    case kFloat32: return UnaryLoop<Same, X, float>;
    case kInt32: return UnaryLoop<std::conditional_t<kReal, Truncate<int32_t>, Same>, X, int32_t>;
    case kInt64: return UnaryLoop<std::conditional_t<kReal, Truncate<int64_t>, Same>, X, int64_t>;
    default: return nullptr;
  }
}

std::unique_ptr<Kernel> MakeNumberCast(const Request& request) {
  const ElementType to = request.op.As<ops::Cast>()->to;
  switch (request.input_types[0].element_type()) {
    case kBool:
    case kUInt8: return KernelOf(CastFrom<uint8_t>(to));
    case kInt32: return KernelOf(CastFrom<int32_t>(to));
    case kInt64: return KernelOf(CastFrom<int64_t>(to));
    case kFloat32: return KernelOf(CastFrom<float>(to));
    default: return nullptr;
  }
}
SARD_TUNED_KERNEL(ops::Cast, MakeNumberCast);

}  // namespace
}  // namespace sard::cpu
