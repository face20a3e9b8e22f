// The interface between a node and its implementation, and the registry of kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <typeindex>

#include "ops/operator.h"
#include "sard/kernel_context.h"

namespace sard {

class ThreadPool;

// What sard's own kernels get: that of a custom kernel, and the threads.
class StepContext : public KernelContext {
 public:
  virtual ThreadPool& pool() = 0;
};

}  // namespace sard

namespace sard::kernel {

// How a kernel computes one set of shapes: its method, geometry, tasks and scratch memory.
class Route {
 public:
  Route() = default;
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  virtual ~Route() = default;

  virtual void Run(StepContext& ctx) const = 0;
  // For the profile.
  virtual std::string_view name() const = 0;
};

// A kernel is made once for each node, and shared by all sessions.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // A session keeps the route until a shape changes. It may depend on the types and shapes of the
  // inputs and outputs, but not on their elements or addresses.
  virtual std::shared_ptr<const Route> Reshape(StepContext& ctx) const = 0;
  // Whether the kernel keeps this constant input in a form of its own. If so, runs give it that
  // input's type and shape, but no elements.
  virtual bool Consumes(int /*input*/) const { return false; }
  // Whether output 0 may be written over this input, when both have the same type and shape.
  virtual bool MayOverwrite(int /*input*/) const { return false; }
};

// A kernel that has too little to settle for that to pay is its own route.
class SimpleKernel : public Kernel, public Route {
 public:
  std::shared_ptr<const Route> Reshape(StepContext&) const final {
    return {std::shared_ptr<void>(), this};
  }
};

class PackedForms;

// What is known of a node when its kernel is chosen.
struct Request {
  const Node& node;
  const ops::Operator& op;
  std::span<const ValueType> input_types;
  std::span<const StoredTensor* const> constants;  // Null where an input is not constant.
  ThreadPool& pool;
  PackedForms& forms;
};

enum class Tier { kReference, kTuned };

// Returns null to decline, as for an element type that it does not handle.
using Factory = std::unique_ptr<Kernel> (*)(const Request&);

bool Register(Tier tier, std::type_index op, Factory factory);
// The first kernel of that tier that takes the node, or null. It may refer to `request.op`.
std::unique_ptr<Kernel> Make(Tier tier, const Request& request);

// SARD_TUNED_KERNEL(ops::Conv, MakeConv);
#define SARD_TUNED_KERNEL(Op, factory)                   \
  [[maybe_unused]] static const bool k##factory##Added = \
      ::sard::kernel::Register(::sard::kernel::Tier::kTuned, typeid(Op), &(factory))

}  // namespace sard::kernel
