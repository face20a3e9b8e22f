#include "cpu/rules/lower.h"

#include "cpu/rules/emit.h"
#include "cpu/rules/int8.h"
#include "cpu/rules/narrow.h"
#include "cpu/rules/rules.h"
#include "simd/target.h"

namespace sard::cpu {

Origins Lower(Model& model, analysis::Environment& environment, bool in_bf16,
              const CarriedValues& carried) {
  AddOwnDomain(model, environment.registry);
  const passes::SimplifyOptions options = {
      .for_engine = true, .folded = std::make_shared<MemoryAccount>(environment.limits.max_memory)};
  std::vector<passes::Rules> stages = WideningStages(model, options);
  for (passes::Rules& stage : passes::SimplifyStages(options)) stages.push_back(std::move(stage));
  const size_t num_simplifying = stages.size();
  // Each stage needs the one before to have ended. An activation must be in the right layout
  // before it can join a convolution, and may join a chain only if it has found no better place.
  AddInt8ProductRules(stages.emplace_back(), options);
  AddDequantizedConstantRule(stages.emplace_back(), options);
  AddAttentionRules(stages.emplace_back());
  AddRotaryRule(stages.back());
  AddProductRules(stages.emplace_back());
  AddLayoutRules(stages.back());
  AddInt8LayoutRules(stages.back());
  passes::AddFoldingRules(stages.back(), options);
  AddRowRule(stages.emplace_back());
  AddEpilogueRules(stages.emplace_back());
  AddInt8EpilogueRules(stages.back());
  // A formula over the channels is now one over the last axis.
  passes::AddNormalizationRules(stages.back(), options);
  AddRespellingRules(stages.back());
  AddLookupRule(stages.emplace_back(), options);
  AddExpansionRule(stages.emplace_back());
  AddChainRules(stages.back());
  if (in_bf16) AddRoundingRule(stages.emplace_back());
  AddGateRule(stages.emplace_back());
  AddSiblingRule(stages.emplace_back());
  if (!carried.empty()) AddCacheRules(stages.emplace_back(), carried);
  AddPaddingRules(stages.emplace_back());
  AddInt8ChainRules(stages.emplace_back());

  Origins origins;
  const auto record = [&](const passes::Patch& patch, const std::vector<std::string>& removed) {
    // What a patch removes is put down to the last of its new nodes that does real work.
    const Node* heir = nullptr;
    for (const Node& node : patch.nodes()) {
      const bool auxiliary = node.op_type == "Transpose" || node.op_type == "ChannelsFirst" ||
                             node.op_type == "Cast" || node.op_type == "KeyEnds";
      if (node.op_type != "Constant" && (!heir || !auxiliary)) heir = &node;
    }
    std::vector<std::string> covered;
    for (const std::string& name : removed) {
      const auto earlier = origins.find(name);
      if (earlier == origins.end()) {
        covered.push_back(name);
        continue;
      }
      covered.insert(covered.end(), earlier->second.begin(), earlier->second.end());
      origins.erase(earlier);
    }
    if (!heir) {
      // The node that makes the new value takes over the old name, if that is a graph output's.
      for (const auto& [old_name, new_name] : patch.replacements()) {
        if (!patch.nodes().empty()) break;
        const auto earlier = origins.find(new_name);
        origins[old_name] = earlier == origins.end() ? std::vector{new_name} : earlier->second;
      }
      return;
    }
    for (const Node& node : patch.nodes()) {
      if (node.op_type != "Constant") origins[node.outputs[0]].clear();
    }
    origins[heir->outputs[0]] = std::move(covered);
  };
  passes::Rewrite(model, environment, stages, record, stages.size() - num_simplifying);
  if (!carried.empty()) HoldCachesInFloat(model, environment, carried);
  return origins;
}

std::string InstructionSet() { return std::string(simd::ToString(simd::ActiveTarget())); }
bool HasBf16() { return simd::HasBf16(); }

}  // namespace sard::cpu
