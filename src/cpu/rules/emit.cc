#include "cpu/rules/emit.h"

namespace sard::cpu {
namespace {

constexpr const char* kDomain = "sard.cpu";
constexpr const char* kOpTypes[] = {
    "Attention", "Concat",   "Conv",   "ConvTranspose", "Elementwise", "Gather",          "Gemm",
    "Moments",   "Pool",     "Reduce", "Reshape",       "Resize",      "RotaryEmbedding", "Shuffle",
    "Split",     "Transpose"};
// These set their outputs' element types. The others' are float.
constexpr const char* kTypingOpTypes[] = {"ChannelsFirst", "Int8Conv",   "Int8Gemm",
                                          "Int8Pool",      "Int8Lookup", "Int8Elementwise",
                                          "Int8Mean",      "KeyEnds"};

std::unique_ptr<const ops::Operator> ParseCarried(const OpNode& node) {
  return (*static_cast<const OperatorMaker*>(node.TensorAttr("fields").data.owner().get()))();
}

}  // namespace

void AddOwnDomain(Model& model, Registry& registry) {
  model.opsets.push_back({kDomain, 1});
  registry = registry.Copy();
  const auto add = [&](const char* op_type, const char* output_type) {
    Schema schema(op_type, {1});
    schema.Domain(kDomain)
        .Input("inputs", "T", kVariadic | kHeterogeneous)
        .Output("outputs", output_type, kVariadic)
        .Allow("U", kNumericTypes)
        .Allow("T", kNumericTypes | kBool | kBFloat16 | kInt4 | kUInt4 | kInt2 | kUInt2)
        .RequiredAttr("fields", AttributeType::kTensor);
    ops::Operator::SetParser(schema, &ParseCarried);
    registry.Register(schema);
  };
  for (const char* op_type : kOpTypes) add(op_type, "tensor(float)");
  for (const char* op_type : kTypingOpTypes) add(op_type, "U");
}

Node CarryingNode(std::string op_type, OperatorMaker maker, std::vector<std::string> inputs) {
  // The struct travels as the owner of an attribute's bytes.
  StoredTensor carrier;
  carrier.data = Bytes(nullptr, 0, std::make_shared<const OperatorMaker>(std::move(maker)));
  while (inputs.back().empty()) inputs.pop_back();
  return {std::move(op_type),
          std::move(inputs),
          {},
          {Attribute("fields", std::move(carrier))},
          kDomain};
}

}  // namespace sard::cpu
