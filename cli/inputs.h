// A model's inputs, from files or made up.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/command.h"
#include "sard/model.h"
#include "sard/value.h"

namespace sard::cli {

using Inputs = std::map<std::string, Value>;

Options InputFlags();  // -i, --random-inputs, and the options for images

// Shells expand a tilde only at the start of a word, so not in NAME=~/FILE.
std::string HomeExpanded(std::string path);
// Those at any depth that have one of these endings, in any case. They are sorted, and never none.
std::vector<std::string> FilesUnder(const std::string& folder,
                                    const std::vector<std::string>& endings);
// Those that no initializer supplies.
std::vector<ValueInfo> RequiredInputs(const Graph& graph);
// What -i names, and nothing more.
Inputs ReadInputFiles(const Arguments& arguments, const Model& model);
// The same for these items, each written as for -i.
Inputs ReadInputFiles(const Arguments& arguments, const Model& model,
                      const std::vector<std::string>& items);
// Every required input. Those with no file are random if --random-inputs says so, and an error
// otherwise. Takes --dim, --seed and the limits too.
Inputs ReadInputs(const Arguments& arguments, const Model& model);
// The same, with `inputs` in place of what -i names.
Inputs Completed(Inputs inputs, const Arguments& arguments, const Model& model);

}  // namespace sard::cli
