#include "cpu/matrix/weight_memory.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/arithmetic.h"
#include "base/late_bytes.h"
#include "base/memory.h"
#include "base/memory_account.h"
#include "base/per_thread.h"
#include "cpu/matrix/matrix.h"

namespace sard::cpu {
namespace {

// Most layers are smaller than a huge page, so they share slabs that are not. Streaming weights
// from small pages costs a TLB miss for every 4 kB.
constexpr int64_t kLeastInSlab = 32 << 10, kSlabBytes = 32 << 20, kMostInSlab = kSlabBytes / 2;
constexpr auto kPage = static_cast<int64_t>(kHugePage);

// The system clears a page for each thread that touches it first, and then keeps one. So before
// the threads pack together, each takes pages of its own.
void TouchPages(std::byte* start, int64_t pages, ThreadPool& pool) {
  pool.For(pages, [&](int64_t page, int) { start[page * kPage] = {}; });
}

// Memory that one thread hands out piece by piece. It lives as long as any piece does.
class Slab {
 public:
  std::shared_ptr<std::byte> Take(int64_t bytes, ThreadPool& pool) {
    std::shared_ptr<std::byte> memory = memory_.lock();
    if (!memory || used_ + bytes > kSlabBytes) {
      if (!memory) pages_so_far_ = 0;
      memory_ = memory = Allocate(kSlabBytes);
      used_ = touched_ = 0;
    }
    const int64_t start = std::exchange(used_, used_ + RoundUp(bytes, kAlignment));
    if (used_ > touched_) {
      // Touching pages early keeps more threads busy. That is only for a large model, and where any
      // next piece will fit, so that few are never used.
      const int64_t early = std::min({int64_t{pool.threads()}, pages_so_far_ / 8,
                                      (kSlabBytes - kMostInSlab - touched_) / kPage});
      const int64_t pages = std::max(early, DivideUp(used_ - touched_, kPage));
      TouchPages(memory.get() + touched_, pages, pool);
      touched_ += pages * kPage;
      pages_so_far_ += pages;
    }
    return {memory, memory.get() + start};
  }

 private:
  std::weak_ptr<std::byte> memory_;
  int64_t used_ = 0, touched_ = 0;
  int64_t pages_so_far_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> AllocateWeights(int64_t bytes, ThreadPool& pool) {
  const MemoryAccount::Scope uncounted(nullptr);
  if (bytes >= kLeastInSlab && bytes <= kMostInSlab) return PerThread<Slab>().Take(bytes, pool);
  std::shared_ptr<std::byte> memory = Allocate(bytes);
  TouchPages(memory.get(), bytes / kPage, pool);
  return memory;
}

PieceReader::PieceReader(const Bytes& source, const ThreadPool& pool)
    : source_(source), buffers_(pool.threads()) {
  const LateBytes* late = LateBytes::Of(source);
  if (Bytes resident = late ? late->Resident() : Bytes(); !resident.empty()) {
    source_ = std::move(resident);
  }
}

int64_t PieceReader::LinesInPiece(int64_t count, int64_t line_bytes, int64_t unit) {
  constexpr int64_t kPieceBytes = 192 << 10;
  if (count == 0 || line_bytes == 0) return std::max(RoundUp(count, unit), unit);
  return EvenPiece(count, kPieceBytes / line_bytes, unit);
}

const char* PieceReader::Read(int64_t offset, int64_t size, int thread) {
  if (!LateBytes::Of(source_)) return source_.data() + offset;
  Buffer& buffer = buffers_[thread];
  if (buffer.size < size) {
    const MemoryAccount::Scope uncounted(nullptr);
    buffer = {Allocate(size), size};
  }
  char* const target = reinterpret_cast<char*>(buffer.memory.get());
  CopyBytes(source_, offset, size, target);
  return target;
}

void ReadBackFromPacked(const Bytes& source, int64_t lines, int64_t line_bytes,
                        std::function<void(int64_t, char*)> unpack) {
  LateBytes* late = LateBytes::Of(source);
  if (!late || lines * line_bytes != std::ssize(source)) return;
  late->MoveTo([length = static_cast<size_t>(line_bytes), unpack = std::move(unpack)](
                   size_t offset, size_t size, char* target) {
    for (const size_t end = offset + size; offset < end;) {
      const size_t skipped = offset % length, taken = std::min(length - skipped, end - offset);
      std::string line(taken < length ? length : 0, '\0');
      unpack(static_cast<int64_t>(offset / length), line.empty() ? target : line.data());
      if (!line.empty()) line.copy(target, taken, skipped);
      offset += taken;
      target += taken;
    }
  });
}

void ReadBackFromParts(const Bytes& source, std::vector<Bytes> parts) {
  size_t total = 0;
  for (const Bytes& part : parts) {
    // Such a part would still read the source.
    if (!LateBytes::Of(part) || !LateBytes::Of(part)->has_moved()) return;
    total += part.size();
  }
  LateBytes* late = LateBytes::Of(source);
  if (!late || total != source.size()) return;
  late->MoveTo([parts = std::move(parts)](size_t offset, size_t size, char* target) {
    for (const Bytes& part : parts) {
      const size_t skipped = std::min(offset, part.size());
      const size_t taken = std::min(size, part.size() - skipped);
      CopyBytes(part, skipped, taken, target);
      offset -= skipped;
      size -= taken;
      target += taken;
    }
  });
}

}  // namespace sard::cpu
