// How a reference kernel is declared. These kernels are the oracle, so they are plain rather than
// fast. They compute in double, int64_t or uint64_t, converting with Tensor::ToVector and
// Tensor::Assign, and move data of any type with tensor/convert.h.
#pragma once

#include <memory>

#include "kernel/kernel.h"
#include "tensor/convert.h"
#include "tensor/index.h"

namespace sard::ref {

using UntypedRun = void (*)(const ops::Operator&, StepContext&);

std::unique_ptr<kernel::Kernel> MakeKernel(const ops::Operator& op, UntypedRun run);

template <class Op, void (*Run)(const Op&, StepContext&)>
std::unique_ptr<kernel::Kernel> Factory(const kernel::Request& request) {
  return MakeKernel(request.op,
                    [](const ops::Operator& op, StepContext& ctx) { Run(*op.As<Op>(), ctx); });
}

// Registers the overload `void Run(const ops::Op&, StepContext&)` that is in scope. It is not
// called if all outputs are tensors with no elements.
#define SARD_REFERENCE_KERNEL(Op)                                      \
  [[maybe_unused]] const bool k##Op##Added = ::sard::kernel::Register( \
      ::sard::kernel::Tier::kReference, typeid(ops::Op), &::sard::ref::Factory<ops::Op, &Run>)

}  // namespace sard::ref
