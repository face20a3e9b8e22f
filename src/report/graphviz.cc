#include "report/graphviz.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <map>

#include "base/active_scopes.h"
#include "base/format.h"
#include "sard/cancel.h"

namespace sard::report {
namespace {

double Now() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// Returns false if the time ran out first, or the work was cancelled.
bool ReadAll(int descriptor, double seconds, std::string& output) {
  for (const double end = Now() + seconds; Now() < end && !ActiveScopes::Cause();) {
    pollfd waiting = {descriptor, POLLIN, 0};
    if (poll(&waiting, 1, static_cast<int>(std::clamp(end - Now(), 0.001, 0.05) * 1000)) <= 0) {
      continue;
    }
    char buffer[1 << 14];
    const ssize_t size = read(descriptor, buffer, sizeof buffer);
    if (size == 0 || (size < 0 && errno != EINTR)) return true;
    if (size > 0) output.append(buffer, size);
  }
  return false;
}

// Returns what to say if the output turns out to be incomplete.
std::string RunDot(const std::string& input, double seconds, std::string& output) {
  // The input is a file, so that writing it can neither block nor raise SIGPIPE.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  int ends[2];
  if (!file || std::fwrite(input.data(), 1, input.size(), file.get()) != input.size() ||
      std::fseek(file.get(), 0, SEEK_SET) != 0 || pipe2(ends, O_CLOEXEC) != 0) {
    return Format("Graphviz cannot be given the graph: {}. Check the temporary folder.",
                  std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(file.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  char program[] = "dot", format[] = "-Tplain";
  char* const arguments[] = {program, format, nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program, &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  const bool in_time = error == 0 && ReadAll(ends[0], seconds, output);
  close(ends[0]);
  if (error != 0) {
    return Format(
        "The picture needs Graphviz, but `dot` cannot be started: {}. Install it, as with `apt "
        "install graphviz`, and make the report again.",
        std::strerror(error));
  }
  kill(child, SIGKILL);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  CheckCancelled();
  if (in_time) return "Graphviz failed to lay out the graph. Check that `dot -V` works.";
  return Format(
      "Graphviz did not lay out the graph in {} seconds. Raise --layout-seconds, or simplify the "
      "model with `sard optimize`.",
      seconds);
}

}  // namespace

Layouts LayOut(const std::vector<View>& views, double seconds) {
  // The small ones go first, so that one that takes too long does not cost the others.
  std::map<std::pair<size_t, std::string_view>, int> distinct;
  for (const View& view : views) distinct[{view.dot.size(), view.dot}];
  std::string input;
  int count = 0;
  for (auto& [key, position] : distinct) {
    input += key.second;
    position = count++;
  }
  Layouts layouts;
  for (const View& view : views) layouts.of_view.push_back(distinct[{view.dot.size(), view.dot}]);
  std::string output;
  layouts.fault = RunDot(input, seconds, output);
  constexpr std::string_view kEnd = "stop\n";
  for (size_t at = 0, end; (end = output.find(kEnd, at)) != std::string::npos;
       at = end + kEnd.size()) {
    layouts.plain.push_back(output.substr(at, end - at));
  }
  if (layouts.plain.size() == distinct.size()) layouts.fault.clear();
  return layouts;
}

}  // namespace sard::report
