// What the command asks of the operating system. system/ has a file for each kind.
#pragma once

#include <cstdio>
#include <string>

namespace sard::cli {

// Call it first.
void PrepareProcess();
bool IsTerminal(FILE* stream);
// Null if it is not known.
const char* HomeFolder();
// Has `program` take this process's place, with the arguments of a list that ends in null. It is
// sought beside `neighbour`, and then on the PATH. If that fails, this gives the cause.
std::string BecomeProgram(const std::string& program, const char* neighbour, char** arguments);

}  // namespace sard::cli
