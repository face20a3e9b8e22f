#include "cli/verify_option.h"

#include <algorithm>
#include <cmath>

#include "cli/common_options.h"
#include "cli/inputs.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {

Options ComparisonFlags() {
  Options options = InputFlags();
  options.push_back(DimFlag()[0]);
  options.push_back({"--seed", "N", "For random inputs and random operators (0)"});
  options.push_back(
      {"--tolerance", "X", "The error allowed, as a share of a tensor's largest value (1e-4)"});
  return options;
}

VerifyOptions ReadVerifyOptions(const Arguments& arguments, const Model& model) {
  VerifyOptions options{.inputs = ReadInputFiles(arguments, model),
                        .dims = ReadDims(arguments),
                        .seed = static_cast<uint64_t>(arguments.Int("--seed", 0)),
                        .limits = ReadLimits(arguments)};
  options.tolerance = arguments.Number("--tolerance", options.tolerance);
  return options;
}

std::string Describe(const Comparison& comparison) {
  const std::string source = comparison.node.empty() ? "" : Format(", from {},", comparison.node);
  const std::string size =
      std::isinf(comparison.error)
          ? "differs"
          : Format("is off by {:.3g} in values up to {:.3g}", comparison.error, comparison.scale);
  return Format("{}{} {}: {}", Quoted(comparison.name), source, size, comparison.detail);
}

Options VerifyFlags() {
  Options options = ComparisonFlags();
  options.insert(options.begin(),
                 {"--verify", "", "Runs the old model and the new, and writes only if they agree"});
  return options;
}

void VerifyIfAsked(const Model& original, const Model& result, const Arguments& arguments,
                   bool dims_are_edits) {
  if (!arguments.Has("--verify")) {
    for (const std::string_view name : {"--input", "--dim", "--seed", "--tolerance"}) {
      if (!arguments.Has(name) || (dims_are_edits && name == "--dim")) continue;
      throw UsageError(Format("{} only sets up --verify. Add that, or leave it out.", name));
    }
    return;
  }
  VerifyOptions options = ReadVerifyOptions(arguments, original);
  if (dims_are_edits) options.dims.clear();
  Verification verification;
  try {
    verification = Verify(original, result, options);
  } catch (Error& error) {
    error.AddPlace("nothing was written, as --verify could not compare the models");
    throw;
  }
  if (!verification.agrees) {
    throw RunError(Format(
        "nothing was written, as the new model gives other answers. First, {}. If that is only "
        "rounding, raise --tolerance.",
        Describe(*verification.first_difference)));
  }
  if (arguments.Has("--json")) return;
  double largest = 0;
  for (const Comparison& output : verification.outputs) largest = std::max(largest, output.error);
  PrintLine(Format("Verified {} output(s). The largest error is {:.3g}.",
                   verification.outputs.size(), largest),
            Style::kGreen);
}

}  // namespace sard::cli
