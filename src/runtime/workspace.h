#pragma once

#include <cstdint>
#include <memory>

#include "base/memory_account.h"
#include "base/split_mix.h"
#include "base/thread_pool.h"
#include "sard/limits.h"

namespace sard::runtime {

// What the frames of one session share: the threads, the memory budget and the scratch memory.
class Workspace {
 public:
  // Memory that counts against the budget for as long as this object holds it.
  class Block {
   public:
    Block() = default;
    Block(Workspace& workspace, int64_t bytes);
    Block(Block&& other) noexcept { Swap(other); }
    Block& operator=(Block other) noexcept {
      Swap(other);
      return *this;
    }
    ~Block();

    void Swap(Block& other) noexcept;
    std::byte* data() const { return memory_.get(); }
    int64_t size() const { return size_; }
    const std::shared_ptr<std::byte>& memory() const { return memory_; }

   private:
    Workspace* workspace_ = nullptr;
    int64_t size_ = 0;
    int64_t period_ = 0;
    std::shared_ptr<std::byte> memory_;
  };

  Workspace(ThreadPool& pool, const Limits& limits, uint64_t seed)
      : pool_(pool), limits_(limits), seed_(seed) {}

  ThreadPool& pool() const { return pool_; }
  const Limits& limits() const { return limits_; }
  MemoryAccount& account() const { return *account_; }
  int64_t bytes_left() const { return account_->left(); }
  void CheckMemory(int64_t bytes) const { account_->Check(bytes); }
  std::byte* Scratch(int64_t bytes);
  void ReleaseScratch() { scratch_ = {}; }
  uint64_t NextSeed() { return NextRandomBits(seed_); }

 private:
  ThreadPool& pool_;
  Limits limits_;
  uint64_t seed_;
  std::shared_ptr<MemoryAccount> account_ = std::make_shared<MemoryAccount>(limits_.max_memory);
  Block scratch_;
};

}  // namespace sard::runtime
