// windows.manifest makes the arguments, the environment and all paths UTF-8.
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <cstdlib>

#include "cli/system.h"

namespace sard::cli {
namespace {

HANDLE HandleOf(FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

}  // namespace

void PrepareProcess() {
  // The console outlives the command, so it gets its own code page back.
  static const UINT kCodePage = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(stdout);
    SetConsoleOutputCP(kCodePage);
  });
  for (FILE* stream : {stdout, stderr}) {
    if (DWORD mode = 0; GetConsoleMode(HandleOf(stream), &mode)) {
      SetConsoleMode(HandleOf(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    } else {
      _setmode(_fileno(stream), _O_BINARY);
    }
  }
}

bool IsTerminal(FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(HandleOf(stream), &mode);
}

const char* HomeFolder() { return std::getenv("USERPROFILE"); }

std::string BecomeProgram(const std::string& /*program*/, const char* /*neighbour*/,
                          char** /*arguments*/) {
  return "it runs on Linux, as under WSL, but not on Windows itself";
}

}  // namespace sard::cli
