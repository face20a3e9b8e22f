#include "cli/progress.h"

#include <algorithm>
#include <cstdio>

#include "cli/system.h"
#include "cli/terminal.h"

namespace sard::cli {

ProgressBar::~ProgressBar() {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::Show(std::string_view stage, double done, double total) {
  constexpr int kWidth = 30;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(100)) return;
  last_ = now;
  if (!IsTerminal(stderr)) return;
  is_shown_ = true;
  const double share = total > 0 ? std::clamp(done / total, 0.0, 1.0) : 0;
  const std::string filled(static_cast<size_t>(share * kWidth), '#');
  const std::string state =
      total > 0 ? Format("[{:<{}}] {:3.0f}%", filled, kWidth, 100 * share) : Format("{:.0f}", done);
  std::fputs(Format("\r{:<12}{}\x1b[K", stage, state).c_str(), stderr);
}

}  // namespace sard::cli
