// --verify, for the commands that write a model, and what it shares with `sard verify`.
#pragma once

#include <string>

#include "cli/command.h"
#include "sard/verify.h"

namespace sard::cli {

Options ComparisonFlags();  // -i, --dim, --seed and --tolerance
// Takes the limits too.
VerifyOptions ReadVerifyOptions(const Arguments& arguments, const Model& model);
// Such as: "y", from node "fc" (Gemm), is off by 0.5 ...
std::string Describe(const Comparison& comparison);

Options VerifyFlags();  // --verify, and the ComparisonFlags
// Call this before WriteModel. With --verify, it throws unless both give the same answers.
// `dims_are_edits` is for a command in which --dim changes the model, and not just the inputs.
void VerifyIfAsked(const Model& original, const Model& result, const Arguments& arguments,
                   bool dims_are_edits = false);

}  // namespace sard::cli
