#include "ref/evaluate.h"

#include "base/arithmetic.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernel/packed_forms.h"
#include "kernel/run_shapes.h"
#include "tensor/text_size.h"

namespace sard::ref {
namespace {

struct TooLarge {};

class OneNode final : public StepContext {
 public:
  OneNode(const ShapeContext& shapes, std::span<const Value* const> inputs, int64_t max_bytes,
          const MemoryAccount& account)
      : shapes_(shapes), results_(shapes.num_outputs()), max_bytes_(max_bytes), account_(account) {
    for (size_t i = 0; i < results_.size(); ++i) {
      pointers_.push_back(shapes.node().HasOutput(i) ? &results_[i] : nullptr);
    }
    inputs_ = inputs;
    outputs_ = pointers_;
  }

  std::vector<Value>& results() { return results_; }

  Tensor& AllocateOutput(int index, const Shape& shape) override {
    const ElementType type = shapes_.Output(index).element_type();
    Spend(CheckedMul(shape.NumElements(), static_cast<int64_t>(ElementSize(type))));
    results_[index] = Tensor(type, shape);
    return results_[index].tensor();
  }
  void SetOutput(int index, const Value& value) override {
    if (HasOutput(index)) results_[index] = value.Owned();
  }
  std::vector<Value> RunSubgraph(std::string_view attribute, std::span<const Value>) override {
    Fail<UnsupportedError>("the subgraph {} runs only in a session.", Quoted(attribute));
  }
  void CheckMemory(int64_t bytes) const override {
    // A reference kernel may widen each element to a complex double.
    constexpr int64_t kWidening = 16, kAlwaysAllowed = 1 << 20;
    if ((bytes - kAlwaysAllowed) / kWidening > max_bytes_) throw TooLarge();
    account_.Check(bytes);
  }
  uint64_t Seed() override { return 0; }
  std::byte* Scratch(size_t bytes) override {
    scratch_ = Allocate(bytes);
    return scratch_.get();
  }
  ThreadPool& pool() override { return pool_; }

  void Spend(int64_t bytes) {
    if (bytes > max_bytes_ - spent_) throw TooLarge();
    spent_ += bytes;
  }

 private:
  const ShapeContext& shapes_;
  std::vector<Value> results_;
  std::vector<Value*> pointers_;
  int64_t max_bytes_;
  const MemoryAccount& account_;
  int64_t spent_ = 0;
  std::shared_ptr<std::byte> scratch_;
  ThreadPool pool_{1};
};

}  // namespace

std::optional<std::vector<Value>> Evaluate(const Node& node, const ops::Operator& op,
                                           std::span<const Value* const> inputs, int64_t max_bytes,
                                           MemoryAccount& account) try {
  const MemoryAccount::Scope charged(&account);
  account.StartTally();
  kernel::RunShapes shapes(node, inputs);
  op.Infer(shapes);
  OneNode ctx(shapes, inputs, max_bytes, account);
  bool has_work = false;
  for (int i = 0; i < shapes.num_outputs(); ++i) {
    if (!node.HasOutput(i)) continue;
    const auto shape = shapes.Output(i).is_tensor() ? shapes.Output(i).shape() : std::nullopt;
    has_work |= !shape || ctx.AllocateOutput(i, *shape).size() > 0;
  }
  kernel::PackedForms forms;
  const auto kernel = kernel::Make(kernel::Tier::kReference, {node, op, {}, {}, ctx.pool(), forms});
  if (!kernel) return std::nullopt;
  if (has_work) kernel->Reshape(ctx)->Run(ctx);
  for (const Value& result : ctx.results()) {
    const int64_t text = result.is_tensor() ? TextSize(result.tensor()) : 0;
    ctx.Spend(text);
    account.Hold(text);  // For good, as a stored tensor takes a copy of its strings.
  }
  return std::move(ctx.results());
} catch (const TooLarge&) {
  return std::nullopt;
}

}  // namespace sard::ref
