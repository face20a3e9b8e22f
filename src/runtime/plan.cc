#include "runtime/plan.h"

#include <algorithm>

#include "base/late_bytes.h"
#include "cpu/operators/attention.h"
#include "runtime/lifetimes.h"
#include "runtime/source.h"
#include "runtime/wave.h"
#include "sard/cancel.h"

namespace sard::runtime {
namespace {

class PlanBuilder {
 public:
  PlanBuilder(const analysis::Environment& environment, const Source& source,
              const PlanBuilder* outer, bool tuned, ThreadPool& pool, kernel::PackedForms& forms)
      : scope_(environment, outer ? &outer->scope_ : nullptr),
        source_(source),
        nested_(outer != nullptr),
        tuned_(tuned),
        pool_(pool),
        forms_(forms) {}

  std::unique_ptr<const Plan> Build(Graph graph) {
    // A subgraph's declared shapes describe one iteration at best, so only element types count.
    for (ValueInfo& input : graph.inputs) {
      if (!nested_) break;
      input.type = input.type.is_tensor() ? ValueType(input.type.element_type()) : ValueType();
    }
    scope_.DeclareSources(graph);
    for (const ValueInfo& input : graph.inputs) plan_->inputs.push_back(Define(input.name));
    for (Node& node : graph.nodes) AddNode(std::move(node));
    for (const ValueInfo& output : graph.outputs) {
      if (!scope_.Find(output.name)) {
        Fail<ModelError>("nothing makes the output {}. Add a node that does, or remove the output.",
                         Quoted(output.name));
      }
      plan_->outputs.push_back(SlotOf(output.name));
      LoadElements(plan_->outputs.back());
    }
    FindCuts(*plan_);
    if (pool_.threads() > 1) FindWaves(*plan_);
    AssignBuffers(*plan_);
    return std::move(plan_);
  }

 private:
  int Define(const std::string& name) {
    if (!slots_.emplace(name, static_cast<int>(plan_->slots.size())).second) {
      Fail<ModelError>("the value {} is defined twice. Rename one of them.", Quoted(name));
    }
    plan_->slots.push_back({.name = name, .type = scope_.Find(name)->type});
    return static_cast<int>(plan_->slots.size()) - 1;
  }

  // Constants and captures get their slots on first use.
  int SlotOf(const std::string& name) {
    if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
    const analysis::Fact* fact = scope_.Find(name);
    if (!fact) {
      Fail<ModelError>("it reads {}, which nothing defines. Add it as an input or an initializer.",
                       Quoted(name));
    }
    const int slot = Define(name);
    if (const StoredTensor* constant = fact->constant.get()) {
      constant->Validate();
      plan_->slots[slot].constant = Tensor::View(constant->type, constant->dims, nullptr);
    } else {
      plan_->captures.push_back(slot);
    }
    return slot;
  }

  // A constant that every reader packs for itself is never loaded.
  void LoadElements(int index) {
    Slot& slot = plan_->slots[index];
    if (slot.is_constant() && !slot.constant.tensor().bytes()) {
      StoredTensor constant = *scope_.Find(slot.name)->constant;
      constant.data = LoadOnThreads(constant.data, pool_);
      slot.constant = constant.ToTensor();
    }
  }

  // Null for a faulty node of a subgraph.
  std::shared_ptr<const ops::Operator> Infer(const Node& node) {
    try {
      return scope_.Visit(node);
    } catch (const ShapeError&) {
      // A branch may be right only for the inputs with which it is taken. A run will tell.
      if (!nested_) throw;
      return nullptr;
    }
  }

  void AddNode(Node node) {
    CheckCancelled();
    Step step;
    step.op = Infer(node);
    const bool is_faulty = !step.op;
    if (is_faulty) {
      const analysis::Environment& environment = scope_.environment();
      step.op = ops::Operator::Parse(
          node, ops::ResolveSchema(node, environment.model->opsets, environment.registry));
    }
    if (node.inputs.empty() && node.outputs.size() == 1 && node.HasOutput(0) &&
        scope_.Find(node.outputs[0])->constant) {
      return;
    }
    try {
      for (const std::string& name : node.inputs) {
        step.inputs.push_back(name.empty() ? kNone : SlotOf(name));
        if (name.empty()) continue;
        plan_->slots[step.inputs.back()].readers.push_back(static_cast<int>(plan_->steps.size()));
      }
      for (Attribute& attribute : node.attributes) {
        if (attribute.graphs.size() == 1) step.subplans.push_back(BuildSubplan(attribute));
      }
      for (const std::string& name : node.outputs) {
        step.outputs.push_back(name.empty() ? kNone : Define(name));
      }
      ChooseKernel(node, is_faulty, step);
    } catch (Error& error) {
      error.AddPlace(source_.Describe(node));
      throw;
    }
    step.node = std::move(node);
    FindTwin(step);
    plan_->steps.push_back(std::move(step));
  }

  void FindTwin(Step& step) {
    if (!cpu::AreTwins(*step.op, *step.op)) return;
    const auto alike = [](int a, int b) { return (a == kNone) == (b == kNone); };
    for (const int index : first_twins_) {
      const Step& other = plan_->steps[index];
      if (cpu::AreTwins(*step.op, *other.op) &&
          std::ranges::equal(step.inputs, other.inputs, alike) &&
          std::ranges::equal(step.outputs, other.outputs, alike)) {
        step.twin = index;
        return;
      }
    }
    constexpr size_t kMostKinds = 8;
    if (first_twins_.size() < kMostKinds)
      first_twins_.push_back(static_cast<int>(plan_->steps.size()));
  }

  Subplan BuildSubplan(Attribute& attribute) {
    Subplan subplan = {.attribute = attribute.name};
    const analysis::Environment inside = analysis::InsideSubgraph(scope_.environment());
    subplan.plan = PlanBuilder(inside, source_, this, tuned_, pool_, forms_)
                       .Build(std::move(attribute.graphs[0]));
    for (const int capture : subplan.plan->captures) {
      subplan.captures.push_back(SlotOf(subplan.plan->slots[capture].name));
      LoadElements(subplan.captures.back());
    }
    return subplan;
  }

  void ChooseKernel(const Node& node, bool is_faulty, Step& step) {
    std::vector<ValueType> types;
    std::vector<const StoredTensor*> constants;
    for (const int input : step.inputs) {
      const Slot* slot = input == kNone ? nullptr : &plan_->slots[input];
      types.push_back(slot ? slot->type : ValueType());
      // As for the rewrites, this includes what inference computed, such as small weights that are
      // dequantised.
      constants.push_back(slot ? scope_.Find(slot->name)->constant.get() : nullptr);
    }
    const kernel::Request request = {node, *step.op, types, constants, pool_, forms_};
    step.is_view = step.op->IsView() && node.HasOutput(0);
    // A tuned kernel trusts the shape rule to have passed. Only our own operators have no other.
    if (is_faulty) step.kernel = kernel::Make(kernel::Tier::kReference, request);
    if (tuned_ && !step.is_view && !step.kernel) {
      step.kernel = kernel::Make(kernel::Tier::kTuned, request);
      step.tuned = step.kernel != nullptr;
    }
    if (!step.kernel) step.kernel = kernel::Make(kernel::Tier::kReference, request);
    if (!step.kernel) Fail<UnsupportedError>("there is no kernel for this operator.");
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      if (step.inputs[i] != kNone && !step.kernel->Consumes(i)) LoadElements(step.inputs[i]);
    }
  }

  std::unique_ptr<Plan> plan_ = std::make_unique<Plan>();
  analysis::Scope scope_;
  const Source& source_;
  StringMap<int> slots_;
  std::vector<int> first_twins_;
  bool nested_;
  bool tuned_;
  ThreadPool& pool_;
  kernel::PackedForms& forms_;
};

}  // namespace

const Subplan& Step::SubplanOf(std::string_view attribute) const {
  for (const Subplan& subplan : subplans) {
    if (subplan.attribute == attribute) return subplan;
  }
  Fail<ModelError>("it has no subgraph {}. Add that attribute.", Quoted(attribute));
}

std::unique_ptr<const Plan> BuildPlan(Graph graph, const analysis::Environment& environment,
                                      const Source& source, bool tuned, ThreadPool& pool,
                                      kernel::PackedForms& forms) {
  return PlanBuilder(environment, source, nullptr, tuned, pool, forms).Build(std::move(graph));
}

}  // namespace sard::runtime
