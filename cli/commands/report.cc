#include "sard/report.h"

#include "cli/paths.h"
#include "cli/terminal.h"
#include "cli/trial.h"

namespace sard::cli {
namespace {

// A model that cannot run is the one that most needs its page, so this only says why.
bool AddProfile(const Arguments& arguments, ReportOptions& options) {
  try {
    Trial trial(arguments);
    options.profile = trial.Profile().best_steps;
    options.profile_conditions = trial.Conditions();
    options.profile_note = trial.NoteOnSizes();
    options.input_shapes = trial.InputShapes();
    options.roofs = trial.MeasureRoofs(options.profile);
    if (!options.profile_note.empty()) PrintLine(options.profile_note);
    return true;
  } catch (const CancelledError&) {
    throw;
  } catch (const Error& error) {
    options.profile_note = Format("There are no times, as the model did not run. {}: {}",
                                  ToString(error.kind()), error.what());
    PrintError(ToString(error.kind()), Format("the report has no profile: {}", error.what()));
    return false;
  }
}

int Report(const Arguments& arguments) {
  const std::string path = arguments.OutputPath("--output", ".html");
  const std::string source = arguments.Text("MODEL");
  ReportOptions options = {.title = TextOf(PathOf(source).filename()),
                           .dims = ReadDims(arguments),
                           .layout_seconds = arguments.Number("--layout-seconds", 1),
                           .limits = ReadLimits(arguments)};
  const Model model = WithOpsetWarning(ReadModel(arguments));
  const bool is_complete = !arguments.Has("--profile") || AddProfile(arguments, options);
  SaveReport(model, path, options);
  PrintLine(Format("Wrote {}. Open it in a browser.", path));
  return is_complete ? kSuccess : kRefused;
}

const Registration kReport({
    .name = "report",
    .summary = "Writes a web page with a model's graph, shapes, faults and costs",
    .example = "sard report model.onnx -o report.html\n"
               "sard report model.onnx -o report.html --profile --dim batch=8",
    .options =
        {ModelArgument(),
         {{"-o,--output", "FILE", "Where to write the page, a .html file", Option::kRequired},
          {"--profile", "", "Runs the model, and shows where the time goes"},
          {"--layout-seconds", "N", "About how long a browser may take over one picture (1)"}},
         DimFlag(),
         RepeatFlags(),
         ProgramFlags(),
         InputFlags(),
         LimitFlags()},
    .run = Report,
});

}  // namespace
}  // namespace sard::cli
