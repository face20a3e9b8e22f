#pragma once

#include <chrono>
#include <string_view>

namespace sard::cli {

// A line on stderr, if that is a terminal. It shows once the work has lasted a moment, and is wiped
// at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // With a `total` of 0, it only counts.
  void Show(std::string_view stage, double done, double total);

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  bool is_shown_ = false;
};

}  // namespace sard::cli
