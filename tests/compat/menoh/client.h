// Short ways to do what Menoh's clients do.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "menoh/menoh.hpp"

namespace menoh {

using Dims = std::vector<int32_t>;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;
using Inputs = std::map<std::string, Dims>;

inline constexpr const char* kDigits = "examples/digits/digits.onnx";

inline model_data FromBytes(const std::string& bytes) {
  return make_model_data_from_onnx_data_on_memory(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                  bytes.size());
}

// From nodes in ONNX's text syntax. The declared types are wrong, as they must not matter.
inline model_data FromText(const std::string& nodes, int opset = 17) {
  return FromBytes("<ir_version: 8, opset_import: [\"\": " + std::to_string(opset) +
                   "]> g (float[7] x) => (float[7] y) {" + nodes + "}");
}

inline void AddNode(model_data& data, const std::string& op_type, const Names& inputs,
                    const std::string& output = "y") {
  data.add_new_node(op_type);
  for (const std::string& name : inputs) data.add_input_name_to_current_node(name);
  data.add_output_name_to_current_node(output);
}

inline variable_profile_table Table(const model_data& data, const Inputs& inputs,
                                    const Names& outputs = {"y"},
                                    dtype_t dtype = dtype_t::float32) {
  variable_profile_table_builder builder;
  for (const auto& [name, dims] : inputs) builder.add_input_profile(name, dtype, dims);
  for (const std::string& name : outputs) builder.add_output_name(name);
  return builder.build_variable_profile_table(data);
}

inline model Build(const model_data& data, const Inputs& inputs, const Names& outputs = {"y"}) {
  return model_builder(Table(data, inputs, outputs)).build_model(data, "mkldnn");
}

inline Floats Read(const model& model, const std::string& name) {
  const variable found = model.get_variable(name);
  const auto* values = static_cast<const float*>(found.buffer_handle);
  return {values,
          values + std::accumulate(found.dims.begin(), found.dims.end(), 1, std::multiplies())};
}

// Feeds x, and returns y.
inline Floats Evaluate(model& model, const Floats& x) {
  std::copy(x.begin(), x.end(), static_cast<float*>(model.get_variable("x").buffer_handle));
  model.run();
  return Read(model, "y");
}

inline Floats Evaluate(const model_data& data, const Dims& dims, const Floats& x) {
  model built = Build(data, {{"x", dims}});
  return Evaluate(built, x);
}

}  // namespace menoh
