// What the tuned kernels share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/partition.h"
#include "base/thread_pool.h"
#include "kernel/kernel.h"
#include "tensor/index.h"

namespace sard::cpu {

using kernel::Kernel;
using kernel::Request;
using kernel::Route;
using kernel::SimpleKernel;

inline bool TakesFloat32(const Request& request, size_t input = 0) {
  return request.input_types[input].element_type() == kFloat32;
}

inline const StoredTensor* ConstantInput(const Request& request, size_t input) {
  return input < request.constants.size() ? request.constants[input] : nullptr;
}

inline const float* FloatsOrNull(const StepContext& ctx, int input) {
  return ctx.HasInput(input) ? ctx.Input(input).data<float>() : nullptr;
}

// The position that has this place in row-major order.
inline Shape IndexAt(int64_t place, const Shape& shape) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; place /= shape[axis--])
    index[axis] = place % shape[axis];
  return index;
}

// Cuts a kernel's scratch memory into aligned arrays: reserve each, then allocate once.
class ScratchLayout {
 public:
  template <class T>
  struct Part {
    int64_t offset;
    int64_t stride;
  };

  // `copies` arrays, usually one for each thread.
  template <class T = float>
  Part<T> Reserve(int64_t count, int64_t copies = 1) {
    const Part<T> part = {
        size_, CheckedAdd(CheckedMul(count, sizeof(T)), kAlignment - 1) & -int64_t{kAlignment}};
    size_ = CheckedAdd(size_, CheckedMul(part.stride, copies));
    return part;
  }
  void Allocate(StepContext& ctx) { base_ = size_ > 0 ? ctx.Scratch(size_) : nullptr; }
  template <class T>
  T* Get(const Part<T>& part, int64_t copy = 0) const {
    return reinterpret_cast<T*>(base_ + part.offset + copy * part.stride);
  }

 private:
  int64_t size_ = 0;
  std::byte* base_ = nullptr;
};

// A route is a function that has captured what Reshape settled.
template <class Base = Route, class Function>
std::shared_ptr<Base> MakeRoute(std::string name, Function run) {
  class Captured final : public Base {
   public:
    Captured(std::string name, Function run) : name_(std::move(name)), run_(std::move(run)) {}

    void Run(StepContext& ctx) const override { run_(ctx); }
    std::string_view name() const override { return name_; }

   private:
    std::string name_;
    Function run_;
  };
  return std::make_shared<Captured>(std::move(name), std::move(run));
}

// Or it is a small plan. Each run takes a copy, which it can point at its tensors and its scratch.
template <class Plan>
std::shared_ptr<const Route> RouteOfPlan(std::string name, Plan plan) {
  return MakeRoute(std::move(name), [plan](StepContext& ctx) { Plan(plan).Run(ctx); });
}

// A kernel with no state of its own beyond its operator's fields.
template <class Op, void (*Function)(const Op&, StepContext&)>
class PlainKernel final : public SimpleKernel {
 public:
  PlainKernel(const Request& request, std::string_view name, bool in_place)
      : op_(*request.op.As<Op>()), name_(name), in_place_(in_place) {}

  void Run(StepContext& ctx) const override { Function(op_, ctx); }
  std::string_view name() const override { return name_; }
  bool MayOverwrite(int input) const override { return in_place_ && input == 0; }

 private:
  const Op& op_;
  std::string_view name_;
  bool in_place_;
};

template <class Op, void (*Function)(const Op&, StepContext&)>
std::unique_ptr<Kernel> MakePlain(const Request& request, std::string_view name,
                                  bool in_place = false) {
  return std::make_unique<PlainKernel<Op, Function>>(request, name, in_place);
}

}  // namespace sard::cpu
