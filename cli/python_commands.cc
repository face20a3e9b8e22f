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
  // The one that was installed with this program comes first, as its folder may not be on the PATH.
  std::error_code unknown;
  const std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / name;
  std::string program = !unknown && access(beside.c_str(), X_OK) == 0 ? beside : name;
  std::vector<char*> arguments = {program.data()};
  for (char** rest = argv + 2; *rest; ++rest) arguments.push_back(*rest);
  arguments.push_back(nullptr);
  execvp(program.c_str(), arguments.data());
  const std::string cause = std::generic_category().message(errno);
  throw FileError(Format("cannot start {}: {}. Install sard's Python package, which has it.",
                         Quoted(program), cause));
}

}  // namespace sard::cli
