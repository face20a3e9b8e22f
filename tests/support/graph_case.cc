#include "support/graph_case.h"

#include <cstdlib>

#include "base/format.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "sard/text.h"
#include "simd/target.h"

namespace sard::test {
namespace {

// For scripts/fuzz: one small model for each list of nodes.
void KeepAsSeed(const Model& model) {
  const char* folder = std::getenv("SARD_SEEDS");
  if (!folder || SerializeModel(model).size() > 16384) return;
  std::string nodes;
  for (const Node& node : model.graph.nodes) nodes += ToText(node);
  SaveModel(model, Format("{}/model/{:x}", folder, std::hash<std::string>()(nodes)));
}

}  // namespace

GraphCase::GraphCase(const std::string& nodes, const Shapes& input_shapes,
                     const Shapes& weight_shapes)
    : text(nodes),
      model(ParseText<Model>("<ir_version: 11, opset_import: [\"\": 23]> test () => (y) {" + nodes +
                             "}")) {
  for (const auto& [name, shape] : input_shapes) {
    model.graph.inputs.emplace_back(name, ValueType(kFloat32, ToDims(shape)));
    inputs[name] = RandomFloats(shape);
    text += Format(" {}{}", name, shape);
  }
  for (const auto& [name, shape] : weight_shapes) {
    model.graph.initializers.emplace_back(RandomFloats(shape), name);
    text += Format(" {}{}", name, shape);
  }
}

std::vector<Value> GraphCase::Run(const ProgramOptions& options) const {
  return Session(Program(model, options)).Run(inputs);
}

Model GraphCase::FromFile() const {
  const std::string path = Format("{}case{}.onnx", ::testing::TempDir(), os::ProcessId());
  SaveModel(model, path);
  Model loaded = LoadModel(path);
  os::RemoveFile(path);
  return loaded;
}

std::vector<std::string> GraphCase::Steps() const {
  Session session(Program(model, {.threads = 1}));
  for (const auto& [name, value] : inputs) session.SetInput(name, value);
  std::vector<std::string> steps;
  for (const StepProfile& step : session.Profile()) {
    if (step.kernel != "view") steps.push_back(step.op_type + (step.tuned ? "" : "*"));
  }
  return steps;
}

void GraphCase::ExpectMatchesReference(double tolerance) const {
  SCOPED_TRACE(text);
  KeepAsSeed(model);
  const std::vector<Value> want = Run({.backend = Backend::kReference, .threads = 1});
  ForEachTarget([&] {
    const std::vector<Value> alone = Run({.threads = 1});
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_TRUE(Near(alone[i].tensor(), want[i].tensor(), tolerance));
    for (const int threads : {3, 16}) ExpectSameBits(alone, Run({.threads = threads}));
  });
}

void GraphCase::ExpectTunedMatchesReference(double tolerance) const {
  ExpectMatchesReference(tolerance);
  for (const std::string& step : Steps())
    EXPECT_FALSE(step.ends_with('*')) << step << " in " << text;
}

void ExpectSameBits(const std::vector<Value>& a, const std::vector<Value>& b) {
  for (size_t i = 0; i < a.size(); ++i) EXPECT_TRUE(Identical(a[i].tensor(), b[i].tensor()));
}

void ForEachTarget(FunctionRef<void()> test) {
  if (std::getenv("SARD_ISA")) return test();
  const simd::Target usual = simd::ActiveTarget();
  for (const simd::Target target : simd::SupportedTargets()) {
    SCOPED_TRACE(simd::ToString(target));
    simd::SetActiveTarget(target);
    test();
  }
  simd::SetActiveTarget(usual);
}

}  // namespace sard::test
