// What every kind of packed weight needs: memory, the source piece by piece, and the way back.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "sard/bytes.h"

namespace sard::cpu {

// Uninitialised memory for packed weights.
std::shared_ptr<std::byte> AllocateWeights(int64_t bytes, ThreadPool& pool);

// Reads weights through a small buffer for each thread, so that they are never whole in memory.
class PieceReader {
 public:
  PieceReader(const Bytes& source, const ThreadPool& pool);

  // How many of `count` lines to take at a time: a multiple of `unit` that stays in the cache.
  static int64_t LinesInPiece(int64_t count, int64_t line_bytes, int64_t unit);
  // The result lasts until that thread's next call.
  const char* Read(int64_t offset, int64_t size, int thread);

 private:
  struct Buffer {
    std::shared_ptr<std::byte> memory;
    int64_t size = 0;
  };

  Bytes source_;
  std::vector<Buffer> buffers_;
};

// From now on the source, which is `lines` of equal size, is read from its packed form. `unpack`
// writes one line, bit for bit as it was, to an address that need not be aligned.
void ReadBackFromPacked(const Bytes& source, int64_t lines, int64_t line_bytes,
                        std::function<void(int64_t line, char* target)> unpack);
// The same for a source that was packed in slices, which are given in order.
void ReadBackFromParts(const Bytes& source, std::vector<Bytes> parts);

}  // namespace sard::cpu
