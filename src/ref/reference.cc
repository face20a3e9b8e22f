#include "ref/reference.h"

#include "base/memory_account.h"
#include "base/working_memory.h"

namespace sard::ref {
namespace {

class ReferenceKernel final : public kernel::SimpleKernel {
 public:
  ReferenceKernel(const ops::Operator& op, UntypedRun run) : op_(op), run_(run) {}

  void Run(StepContext& ctx) const override {
    const WorkingMemory copies(MemoryAccount::Current());
    run_(op_, ctx);
  }
  std::string_view name() const override { return "reference"; }

 private:
  const ops::Operator& op_;
  UntypedRun run_;
};

void Run(const ops::Custom& op, StepContext& ctx) {
  if (!op.schema.kernel()) {
    Fail<UnsupportedError>("its schema has neither a kernel nor a body for this opset. Add one.");
  }
  const WorkingMemory not_ours(nullptr);
  op.schema.kernel()(OpNode(op.node, op.schema), ctx);
}
SARD_REFERENCE_KERNEL(Custom);

}  // namespace

std::unique_ptr<kernel::Kernel> MakeKernel(const ops::Operator& op, UntypedRun run) {
  return std::make_unique<ReferenceKernel>(op, run);
}

}  // namespace sard::ref
