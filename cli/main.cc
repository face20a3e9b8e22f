// The only file that sees CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cmath>
#include <cstdio>

#include "cli/command.h"
#include "cli/python_commands.h"
#include "cli/system.h"
#include "cli/terminal.h"
#include "sard/cancel.h"
#include "sard/error.h"

namespace sard::cli {
namespace {

void Declare(const Option& option, CLI::App& parser, Arguments::Values& values) {
  std::vector<std::string>& given = values[option.names.substr(option.names.rfind(',') + 1)];
  const bool positional = !option.names.starts_with('-');
  if (!positional && option.value_name.empty()) {
    parser.add_flag_callback(option.names, [&given] { given.emplace_back(); }, option.help);
    return;
  }
  const auto store = [&given](const CLI::results_t& results) {
    given = results;
    return true;
  };
  CLI::Option* declared = parser.add_option(option.names, store, option.help);
  declared->option_text(option.value_name.empty() ? " " : option.value_name);
  declared->required(option.count == Option::kRequired);
  if (option.count == Option::kRepeated) {
    declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (positional) declared->expected(-1)->allow_extra_args();
  }
}

int Dispatch(int argc, char** argv) {
  if (argc > 1 && PythonCommands().contains(argv[1])) HandOverToPython(argv);
  CLI::App app("Reads, checks, reshapes and runs ONNX models.", "sard");
  app.set_version_flag("--version", "sard " SARD_VERSION);
  app.footer(
      "Example:\n  sard run model.onnx --random-inputs\n\n`sard COMMAND --help` tells more.");
  app.require_subcommand(0, 1);
  std::map<std::string, Arguments::Values> values;
  for (const auto& [name, command] : AllCommands()) {
    CLI::App* parser = app.add_subcommand(name, command.summary)->group("Commands");
    parser->footer("Example:\n  " + Join(Split(command.example, '\n'), "\n  "));
    for (const Options& group : command.options) {
      for (const Option& option : group) Declare(option, *parser, values[name]);
    }
  }
  for (const auto& [name, summary] : PythonCommands())
    app.add_subcommand(name, summary)->group("With the Python package");
  if (argc > 1 && argv[1][0] != '-' && !AllCommands().contains(argv[1])) {
    const std::map<std::string_view, std::string_view> hints = {
        {"generate", " Run `sard chat`."},
        {"simplify", " Run `sard optimize`."},
        {"optimise", " Run `sard optimize`."},
        {"quantise", " Run `sard quantize`."}};
    const auto hint = hints.find(argv[1]);
    throw UsageError(Format("there is no command {}.{}", Quoted(argv[1]),
                            hint == hints.end() ? "" : hint->second));
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    throw UsageError(Format("{}.", error.what()));
  }
  if (app.get_subcommands().empty() || !values.contains(app.get_subcommands()[0]->get_name())) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  const std::string name = app.get_subcommands()[0]->get_name();
  const std::vector<std::string>& timeout = values[name]["--timeout"];
  const double seconds = timeout.empty() ? INFINITY : ParseNumber("--timeout", timeout[0]);
  if (seconds <= 0) {
    throw UsageError(Format("--timeout takes seconds, such as 2.5, not {}.", Quoted(timeout[0])));
  }
  const CancelScope scope(CancelToken{seconds});
  return AllCommands().at(name).run(Arguments(values[name]));
}

int Main(int argc, char** argv) {
  PrepareProcess();
  try {
    const int status = Dispatch(argc, argv);
    FlushOutput();
    return status;
  } catch (const UsageError& error) {
    const bool in_command = argc > 1 && AllCommands().contains(argv[1]);
    PrintError("usage", Format("{} See `sard {}--help`.", error.what(),
                               in_command ? Format("{} ", argv[1]) : ""));
    return kWrongUsage;
  } catch (const Error& error) {
    PrintError(ToString(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    PrintError("LimitError",
               "the system has no more memory to give. Use a smaller model or smaller inputs.");
  } catch (const std::exception& error) {
    PrintError("error", error.what());
  }
  return kRefused;
}

}  // namespace
}  // namespace sard::cli

int main(int argc, char** argv) { return sard::cli::Main(argc, argv); }
