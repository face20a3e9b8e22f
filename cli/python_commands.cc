#include "cli/python_commands.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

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
  const std::string beside = std::filesystem::path(argv[0]).replace_filename(name);
  std::string program = access(beside.c_str(), X_OK) == 0 ? beside : name;
  std::vector<char*> arguments = {program.data()};
  for (char** rest = argv + 2; *rest; ++rest) arguments.push_back(*rest);
  arguments.push_back(nullptr);
  execvp(program.c_str(), arguments.data());
  const std::string cause = std::generic_category().message(errno);
  throw FileError(Format("cannot start {}: {}. Install sard's Python package, which has it.",
                         Quoted(program), cause));
}

}  // namespace sard::cli
