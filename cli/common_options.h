// Options that several commands share. Each group is declared by one function and read by another.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cli/command.h"
#include "cli/json.h"
#include "sard/model.h"
#include "sard/session.h"

namespace sard::cli {

Options ModelArgument();  // MODEL
Model ReadModel(const Arguments& arguments, std::string_view name = "MODEL");

// For a command that works on an opset that is newer than sard.
Model WithOpsetWarning(Model model);

Options SaveFlags();  // -o, which is required, and --weights
void WriteModel(const Model& model, const Arguments& arguments);

Options DimFlag();  // --dim batch=4
std::map<std::string, int64_t> ReadDims(const Arguments& arguments);

Options LimitFlags();  // --max-depth and its kin
Limits ReadLimits(const Arguments& arguments);

Options ProgramFlags();  // --backend, --precision, --threads and --seed
// Takes the dims and the limits too.
ProgramOptions ReadProgramOptions(const Arguments& arguments);

Options JsonFlag();  // --json
// A number, an expression, or null if it is unknown.
Json ToJson(const Dim& dim);
// The name, the type as text and, for a tensor, "element_type" and "shape".
Json ToJson(const ValueInfo& value);

}  // namespace sard::cli
