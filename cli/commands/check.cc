#include "sard/check.h"

#include "cli/common_options.h"
#include "cli/terminal.h"

namespace sard::cli {
namespace {

// A file that cannot be loaded has one fault, which is reported like any other.
CheckReport CheckFile(const Arguments& arguments) {
  const CheckOptions options{.requires_schemas = arguments.Has("--require-schemas"),
                             .limits = ReadLimits(arguments)};
  try {
    return Check(ReadModel(arguments), options);
  } catch (const CancelledError&) {
    throw;
  } catch (const Error& error) {
    return {{{Severity::kError, error.kind(), {}, error.what()}}};
  }
}

void PrintJson(const CheckReport& report) {
  Json findings = Json::Array();
  for (const Finding& finding : report.findings) {
    findings.Add(Json::Object({{"severity", ToString(finding.severity)},
                               {"kind", ToString(finding.kind)},
                               {"path", finding.path},
                               {"message", finding.message}}));
  }
  Json::Object({{"ok", report.ok()}, {"findings", findings}}).Print();
}

void PrintFindings(const CheckReport& report) {
  for (const Finding& finding : report.findings) {
    std::vector<std::string> parts = finding.path;
    parts.push_back(finding.message);
    if (finding.severity == Severity::kWarning) {
      PrintWarning(Join(parts, ": "));
    } else {
      PrintError(ToString(finding.kind), Join(parts, ": "));
    }
  }
}

std::string Counted(int64_t count, std::string_view noun) {
  return Format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

int Run(const Arguments& arguments) {
  const CheckReport report = CheckFile(arguments);
  const int64_t warnings = report.Count(Severity::kWarning);
  const bool passes = report.ok() && (warnings == 0 || !arguments.Has("--fail-on-warnings"));
  const std::string counts = Format("{} and {}.", Counted(report.Count(Severity::kError), "error"),
                                    Counted(warnings, "warning"));
  if (arguments.Has("--json")) {
    PrintJson(report);
  } else {
    PrintFindings(report);
    if (passes) PrintLine("The model is valid: " + counts, Style::kGreen);
  }
  if (!passes) PrintError("failed", counts);
  return passes ? kSuccess : kRefused;
}

const Registration kCheck({
    .name = "check",
    .summary = "Reports every fault in a model",
    .example = "sard check model.onnx",
    .options = {ModelArgument(),
                {{"--require-schemas", "", "Counts an unknown custom operator as an error"},
                 {"--fail-on-warnings", "", "Exits with status 1 on a warning too"}},
                JsonFlag(),
                LimitFlags()},
    .run = Run,
});

}  // namespace
}  // namespace sard::cli
