#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "cli/system.h"

namespace sard::cli {

// A write past `ulimit -f` then fails like any other, and its temporary file is removed.
void PrepareProcess() { std::signal(SIGXFSZ, SIG_IGN); }

bool IsTerminal(FILE* stream) { return isatty(fileno(stream)) != 0; }

const char* HomeFolder() { return std::getenv("HOME"); }

std::string BecomeProgram(const std::string& program, const char* neighbour, char** arguments) {
  const std::string beside = std::filesystem::path(neighbour).replace_filename(program);
  std::string path = access(beside.c_str(), X_OK) == 0 ? beside : program;
  std::vector<char*> all = {path.data()};
  for (; *arguments; ++arguments) all.push_back(*arguments);
  all.push_back(nullptr);
  execvp(path.c_str(), all.data());
  return std::generic_category().message(errno);
}

}  // namespace sard::cli
