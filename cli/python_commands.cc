#include "cli/python_commands.h"

#include "cli/system.h"
#include "cli/terminal.h"
#include "sard/error.h"

namespace sard::cli {

const std::map<std::string, std::string, std::less<>>& PythonCommands() {
  static const std::map<std::string, std::string, std::less<>> kCommands = {
      {"chat", "Talks with a language model"}, {"score", "Scores Parquet, Arrow and CSV files"}};
  return kCommands;
}

void HandOverToPython(char** argv) {
  const std::string name = Format("sard-{}", argv[1]);
  // pip puts the scripts side by side, in a folder that need not be on the PATH.
  const std::string cause = BecomeProgram(name, argv[0], argv + 2);
  throw FileError(Format("cannot start {}: {}. Install sard's Python package, which has it.",
                         Quoted(name), cause));
}

}  // namespace sard::cli
