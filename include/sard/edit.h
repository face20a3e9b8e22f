// Surgery on a model's main graph. If a function throws, the model is unchanged.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "sard/model.h"

namespace sard {

// Keeps only what computes `outputs` from `inputs`, which may be any values of the graph. With no
// `outputs`, they stay as they are. The model's own inputs stay if they are still needed.
SARD_API void Extract(Model& model, const std::vector<std::string>& inputs,
                      const std::vector<std::string>& outputs);

// Makes these values outputs too, with their inferred types.
SARD_API void AddOutputs(Model& model, const std::vector<std::string>& names);
// Removes these outputs, and the nodes and weights that only they needed.
SARD_API void DropOutputs(Model& model, const std::vector<std::string>& names);

// Takes the inputs that have a default value off the list of inputs. They are then constants, which
// Optimize can fold.
SARD_API void FreezeWeights(Model& model);

// Renames values, from old name to new, all at once. So two names can be swapped.
SARD_API void Rename(Model& model, const std::map<std::string, std::string>& names);

// Replaces named dimensions by numbers.
SARD_API void FixDims(Model& model, const std::map<std::string, int64_t>& dims);
// Gives inputs other sizes: a number fixes one, and a Dim::Symbol frees it. Where a fixed size
// changes, the constants that have it baked in are repaired, and the types of the outputs follow.
// Throws if the graph depends on the old size in some other way.
SARD_API void SetInputShapes(Model& model, const std::map<std::string, Dims>& shapes);
// The same for the batch axis of the inputs with no default: the first, except in a recurrent
// state. Throws unless each sample surely keeps the answer that it had.
SARD_API void SetBatchSize(Model& model, const Dim& size);

// Sets one of the model's metadata entries. An empty value removes it.
SARD_API void SetMetadata(Model& model, const std::string& key, const std::string& value);

struct JoinOptions {
  // Pairs of an output of the first model and the input of the second that it feeds. With none,
  // outputs feed the inputs of the same name, and if there are none, the models run side by side.
  std::vector<std::pair<std::string, std::string>> connections = {};
  // Put before the names of the second model's remaining inputs and outputs.
  std::string prefix = {};
};

// One model that runs both. Its inputs and outputs are those that are not connected; inputs of the
// same name become one. Inner names that clash are changed. A model of an older opset is converted
// to the other's.
SARD_API Model JoinModels(Model first, Model second, const JoinOptions& options = {});

}  // namespace sard
