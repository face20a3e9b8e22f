// Putting a model and its data file in place: whole, one save at a time, and at no other's cost.
#pragma once

#include <string>

#include "base/atomic_file.h"
#include "base/function_ref.h"

namespace sard::io {

// Removes the temporary files of saves that were killed, unless a model uses them.
void RemoveLeftovers(const std::string& folder);

// `model` is written, and has no data file.
void ReplaceModel(const std::string& path, AtomicFile& model);

struct ModelWriters {
  FunctionRef<void(AtomicFile&)> data;
  // Called after `data`, with the name of the data file.
  FunctionRef<void(AtomicFile&, const std::string& location)> model;
};
void ReplaceModelAndData(const std::string& path, AtomicFile& model, const ModelWriters& write);

}  // namespace sard::io
