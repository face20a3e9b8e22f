// From Menoh's dialect to standard ONNX.
#pragma once

#include <string>
#include <unordered_map>

#include "profile.h"
#include "sard/infer.h"

namespace sard::compat {

struct Translation {
  Model model;  // Its inputs and outputs are the request's.
  std::unordered_map<std::string, InferredValue> variables;
};

// A faulty node is an error only if an output needs it. With no outputs, every node counts.
Translation Translate(Model source, const Request& request);

}  // namespace sard::compat
