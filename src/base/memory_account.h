#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace sard {

// Counts memory against a limit for as long as that memory lives, whoever comes to hold it.
// Make one with std::make_shared. One thread uses it, but any may destroy a Charge.
class MemoryAccount : public std::enable_shared_from_this<MemoryAccount> {
 public:
  // While one exists, Allocate charges this thread's allocations to the account, if there is one.
  class Scope {
   public:
    explicit Scope(MemoryAccount* account);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    MemoryAccount* before_;
  };

  // Counts bytes until it is destroyed, or until the account restarts.
  class Charge {
   public:
    Charge() = default;
    Charge(MemoryAccount& account, int64_t bytes);
    Charge(Charge&& other) noexcept = default;
    Charge& operator=(Charge other) noexcept;
    ~Charge();

   private:
    std::shared_ptr<MemoryAccount> account_;
    int64_t bytes_ = 0;
    int64_t period_ = 0;
  };

  explicit MemoryAccount(int64_t limit) : limit_(limit) {}

  static MemoryAccount* Current();

  int64_t left() const { return limit_ - held_ - charged_.load(std::memory_order_relaxed); }
  // Throws a LimitError unless this many more bytes fit.
  void Check(int64_t bytes) const;
  // For memory that is counted by hand. A negative number gives some back.
  void Hold(int64_t bytes) { held_ += bytes; }

  // Forgets the charges so far, as for results that now belong to the caller.
  void Restart();
  int64_t period() const { return period_.load(std::memory_order_relaxed); }

  // The characters of strings are not from Allocate. One kernel's are tallied as it copies them.
  void StartTally() { tally_ = 0; }
  void Tally(int64_t bytes) { Check(tally_ += bytes); }

 private:
  int64_t limit_;
  int64_t held_ = 0;
  int64_t tally_ = 0;
  std::atomic<int64_t> charged_ = 0;
  std::atomic<int64_t> period_ = 0;
};

// Makes memory that Allocate gave with no account count against this one until it is freed.
void ChargeTo(MemoryAccount& account, const std::shared_ptr<std::byte>& memory, int64_t bytes);

// Copies one element of a tensor. One long string can be copied a great many times, so it counts.
void CopyElement(const std::string& source, std::string& target);
template <class T>
void CopyElement(const T& source, T& target) {
  target = source;
}

}  // namespace sard
