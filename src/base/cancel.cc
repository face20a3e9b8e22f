#include "sard/cancel.h"

#include <cmath>
#include <utility>

#include "base/active_scopes.h"
#include "base/os/process.h"
#include "sard/error.h"

namespace sard {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kPollInterval = kSecond / 10;
constexpr int64_t kNever = INT64_MAX;

thread_local const CancelScope* innermost = nullptr;

const void* ThisThread() { return static_cast<const void*>(&innermost); }

}  // namespace

struct [[gnu::visibility("hidden")]] CancelToken::State {
  const char* Cause() const {
    if (cancelled.load(std::memory_order_relaxed)) return "it was cancelled.";
    if (deadline == kNever || os::CoarseNow() < deadline) return nullptr;
    return "it was stopped at its deadline. Allow more time, or use smaller inputs.";
  }

  std::atomic<bool> cancelled = false;
  int64_t deadline = kNever;
};

CancelToken::CancelToken() : state_(std::make_shared<State>()) {}

CancelToken::CancelToken(double timeout_seconds) : CancelToken() {
  constexpr double kACentury = 3.2e9;
  if (std::isnan(timeout_seconds)) throw InputError("the timeout is NaN. Give it in seconds.");
  if (timeout_seconds <= 0) {
    state_->deadline = 0;
  } else if (timeout_seconds < kACentury) {
    state_->deadline = os::Now() + static_cast<int64_t>(timeout_seconds * kSecond);
  }
}

void CancelToken::Cancel() const noexcept { state_->cancelled = true; }
bool CancelToken::cancelled() const noexcept { return state_->Cause() != nullptr; }

CancelScope::CancelScope(const CancelToken& token)
    : outer_(std::exchange(innermost, this)), token_(token.state_) {}

CancelScope::CancelScope(std::function<bool()> should_stop)
    : outer_(std::exchange(innermost, this)),
      should_stop_(std::move(should_stop)),
      thread_(ThisThread()),
      next_poll_(os::CoarseNow() + kPollInterval) {}

CancelScope::~CancelScope() { innermost = outer_; }

const char* CancelScope::Cause() const noexcept {
  if (token_) return token_->Cause();
  if (!stopped_ && should_stop_ && thread_ == ThisThread() && os::CoarseNow() >= next_poll_) {
    const ActiveScopes none(nullptr);  // It may run code that uses sard.
    stopped_ = should_stop_();
    next_poll_ = os::CoarseNow() + kPollInterval;
  }
  return stopped_ ? "it was interrupted." : nullptr;
}

ActiveScopes::ActiveScopes(const CancelScope* scopes) : before_(std::exchange(innermost, scopes)) {}
ActiveScopes::~ActiveScopes() { innermost = before_; }

const CancelScope* ActiveScopes::Innermost() { return innermost; }

const char* ActiveScopes::Cause() noexcept {
  for (const CancelScope* scope = innermost; scope; scope = scope->outer_) {
    if (const char* cause = scope->Cause()) return cause;
  }
  return nullptr;
}

void CheckCancelled() {
  if (const char* cause = ActiveScopes::Cause()) throw CancelledError(cause);
}

}  // namespace sard
