// The checker's first pass: names, order, attributes and schemas. It infers nothing.
#pragma once

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/findings.h"
#include "ir/function_call.h"

namespace sard::analysis {

class StructureChecker {
 public:
  // `model` supplies the IR version, the opsets and the functions. `outer_values` are visible in
  // every graph.
  StructureChecker(const Model& model, const std::vector<ValueInfo>& outer_values,
                   const CheckOptions& options, Findings& findings);

  void CheckModel();
  void CheckGraph(const Graph& graph, bool is_main);
  void CheckNode(const Node& node);
  void CheckAttribute(const Attribute& attribute);
  void CheckFunctions();

  // Whether inferring the node would only repeat a fault, or follow from one.
  bool IsFaulty(const Node& node) const;

 private:
  static constexpr int64_t kSource = -1;

  struct Definition {
    int64_t position = kSource;  // That of the node which makes it.
    bool is_read = false;
    bool is_faulty = false;
  };
  // The names of one graph or function body.
  struct Names {
    Names* outer = nullptr;
    std::unordered_map<std::string_view, Definition> definitions = {};
    int64_t position = 0;                // That of the node being checked.
    const std::string* early_read = {};  // The first name that was read before it was made.
    int64_t early_reader = 0;
  };

  void CheckHeader();
  void CheckOpsets(const std::vector<Opset>& opsets);
  void CheckFunction(const Function& function);
  void CheckExpansion(FunctionRef<void()> measure);
  void CheckGraph(const Graph& graph, bool is_main, FunctionRef<void()> while_in_scope);
  void DefineSources(const Graph& graph, bool is_main);
  void CheckBody(const std::vector<Node>& nodes);
  void CheckOrder(const std::vector<Node>& nodes);
  void CheckOutputName(const std::string& name);
  void WarnOfLeftovers(const Graph& graph, bool is_main);
  bool Read(const std::string& name);
  void CheckOutputsAreNew(const std::vector<Node>& nodes, const Node& node);
  std::string Suggest(const std::string& name);
  bool CheckAttributes(const Node& node);
  void CheckCall(const Node& node, const Function& callee);
  bool CheckAgainstSchema(const Node& node, bool has_sound_attributes);
  void CheckSameVersion(const Node& node, const Schema& schema);

  const Model* model_;
  const CheckOptions* options_;
  Findings* findings_;
  ir::FunctionTable functions_;
  Names outermost_;
  Names* names_ = &outermost_;
  const Function* function_ = nullptr;  // The one being checked.
  int depth_ = 0;
  int suggestions_left_ = 20;  // Each costs a search through all names.
  StringSet undefined_;
  std::unordered_set<const Node*> faulty_nodes_;
  std::unordered_set<const Function*> faulty_functions_;
};

}  // namespace sard::analysis
