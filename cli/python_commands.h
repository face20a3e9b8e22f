// The commands that are written in Python, and installed with its package as `sard-NAME`.
#pragma once

#include <map>
#include <string>

namespace sard::cli {

// The summary of each, by name.
const std::map<std::string, std::string, std::less<>>& PythonCommands();

// Replaces this process by the command that argv[1] names, with the arguments after it.
[[noreturn]] void HandOverToPython(char** argv);

}  // namespace sard::cli
