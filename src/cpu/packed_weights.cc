#include "cpu/packed_weights.h"

#include <atomic>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "base/memory_account.h"
#include "base/read_file.h"

namespace sard::cpu {
namespace {

// Pages are given back after each piece of at most this size, which bounds what is held twice.
constexpr int64_t kPieceBytes = 1 << 20;
// Most layers are smaller than a huge page, so they share slabs that are not. Streaming weights
// from small pages costs a TLB miss for every 4 kB.
constexpr int64_t kLeastInSlab = 32 << 10, kSlabBytes = 32 << 20, kMostInSlab = kSlabBytes / 2;
constexpr int64_t kPartBytes = 2 << 20;

// Memory that one thread hands out piece by piece. It lives as long as any piece does.
class Slab {
 public:
  std::shared_ptr<std::byte> Take(int64_t bytes) {
    std::shared_ptr<std::byte> memory = memory_.lock();
    if (!memory || next_ - memory.get() + bytes > kSlabBytes) {
      const MemoryAccount::Scope uncounted(nullptr);
      memory_ = memory = Allocate(kSlabBytes);
      next_ = memory.get();
    }
    return {memory, std::exchange(next_, next_ + RoundUp(bytes, kAlignment))};
  }
  // If this was the last piece, it will be the next one.
  void GiveBack(std::byte* start, int64_t bytes) {
    if (next_ == start + RoundUp(bytes, kAlignment)) next_ = start;
  }

 private:
  std::weak_ptr<std::byte> memory_;
  std::byte* next_ = nullptr;
};

thread_local Slab weight_slab, loan_slab;

// Whole threads' worth of pieces, each of a multiple of `unit` of the `count` lines.
int64_t LinesInPiece(int64_t count, int64_t line_bytes, int64_t unit, const ThreadPool& pool) {
  constexpr int64_t kWorthATask = 128 << 10;
  const int64_t bytes = std::clamp(count * line_bytes / pool.threads(), kWorthATask, kPieceBytes);
  return RoundUp(DivideUp(bytes, line_bytes), unit);
}

}  // namespace

std::shared_ptr<std::byte> AllocateWeights(int64_t bytes) {
  const MemoryAccount::Scope uncounted(nullptr);
  return bytes < kLeastInSlab || bytes > kMostInSlab ? Allocate(bytes) : weight_slab.Take(bytes);
}

// Nothing here waits for a lock, which a fork could leave held. While one thread moves the stage
// on, the others make do with loans.
struct PackedWeights::Store {
  enum Stage { kUnused, kUsed, kPacked, kChanging };

  Store(const Matrix& shape, int64_t items)
      : whole(shape), items(items), memory(AllocateWeights(BytesOf(shape))) {
    whole.data = reinterpret_cast<float*>(memory.get());
  }

  int64_t BytesOf(const Matrix& part) const { return items * part.size() * sizeof(float); }

  // Counts a use, and returns whether `whole` has the weights.
  bool Use(ThreadPool& pool) {
    Stage now = stage.load(std::memory_order_acquire);
    if (now >= kPacked || !stage.compare_exchange_strong(now, kChanging)) return now == kPacked;
    try {
      if (now == kUsed) Fill(whole, 0, /*releases=*/true, pool);
      kept_slab = now == kUsed ? nullptr : loan_slab.Take(0);
    } catch (...) {
      stage = now;
      throw;
    }
    stage = now == kUsed ? kPacked : kUsed;
    return now == kUsed;
  }

  Loan Lend(int64_t first_column, int64_t columns, ThreadPool& pool) const {
    Loan loan = {Matrix(whole.depth, columns)};
    const int64_t bytes = BytesOf(loan.matrix);
    const std::shared_ptr<std::byte> lent =
        bytes > kMostInSlab ? AllocateWeights(bytes) : loan_slab.Take(bytes);
    loan.memory = std::shared_ptr<std::byte>(
        lent.get(), [lent, bytes](std::byte* start) { loan_slab.GiveBack(start, bytes); });
    loan.matrix.data = reinterpret_cast<float*>(lent.get());
    Fill(loan.matrix, first_column, /*releases=*/false, pool);
    return loan;
  }

  void ReleaseSource() const {
    source.Slice({source.data(), items * whole.depth * whole.columns * sizeof(float)})
        .ReleasePages();
  }

  void Fill(const Matrix& part, int64_t first_column, bool releases, ThreadPool& pool) const {
    const auto done_with = [&](int64_t first, int64_t count) {
      constexpr int64_t kWorthACall = 16 << 10;
      if (releases && count >= kWorthACall)
        source.Slice({FloatAt(source.data(), first), count * sizeof(float)}).ReleasePages();
    };
    // A small model should not have to start the threads.
    ThreadPool alone(1);
    ThreadPool& packers = BytesOf(part) < kPieceBytes / 4 ? alone : pool;
    const int64_t depth = whole.depth, width = whole.panel_width;
    if (by_rows) {
      const int64_t rows = LinesInPiece(depth, part.columns * sizeof(float), 16, pool);
      return packers.For(DivideUp(depth, rows), [&](int64_t piece, int) {
        const int64_t first = piece * rows, last = std::min(first + rows, depth);
        part.PackRows(FloatAt(source.data(), first_column), whole.columns, first, last);
        done_with(first * whole.columns, (last - first) * whole.columns);
      });
    }
    const int64_t columns = LinesInPiece(items * part.columns, depth * sizeof(float), width, pool);
    const int64_t pieces = DivideUp(part.columns, columns);
    packers.For(items * pieces, [&](int64_t task, int) {
      const int64_t item = task / pieces, start = (item * whole.columns + first_column) * depth;
      const int64_t first = task % pieces * columns, last = std::min(first + columns, part.columns);
      for (int64_t p = first / width; p * width < last; ++p)
        part.Item(item).PackTransposed(FloatAt(source.data(), start), depth, p, taps);
      done_with(start + first * depth, (last - first) * depth);
    });
  }

  Matrix whole;
  int64_t items;
  std::shared_ptr<std::byte> memory;  // Until it is touched, it is only a range of addresses.
  Bytes source;
  bool by_rows = false;
  int64_t taps = 1;
  std::atomic<Stage> stage = kPacked;
  std::shared_ptr<std::byte> kept_slab;  // So that the next layer's loan finds the same pages.
};

PackedWeights::PackedWeights(int64_t items, const Matrix& shape)
    : shape_(shape), store_(std::make_shared<Store>(shape, items)) {}

void PackedWeights::Read(const Bytes& source, ThreadPool& pool) {
  store_->source = source;
  if (IsMapped(source) && store_->BytesOf(shape_) >= kLeastInSlab) {
    store_->stage = Store::kUnused;
    return;
  }
  store_->Fill(store_->whole, 0, /*releases=*/true, pool);
  store_->source = {};
}

PackedWeights PackedWeights::FromRows(const Bytes& source, int64_t depth, int64_t columns,
                                      ThreadPool& pool) {
  PackedWeights packed(1, {depth, columns});
  packed.store_->by_rows = true;
  packed.Read(source, pool);
  return packed;
}

PackedWeights PackedWeights::FromColumns(const Bytes& source, int64_t items, int64_t columns,
                                         int64_t channels, int64_t taps, ThreadPool& pool) {
  PackedWeights packed(items, {channels * taps, columns});
  packed.store_->taps = taps;
  packed.Read(source, pool);
  return packed;
}

PackedWeights::Loan PackedWeights::Borrow(ThreadPool& pool) const {
  if (!store_) return {};
  if (store_->Use(pool)) return {store_->whole};
  Loan loan = store_->Lend(0, shape_.columns, pool);
  store_->ReleaseSource();
  return loan;
}

void PackedWeights::ForEachPart(ThreadPool& pool,
                                FunctionRef<void(const Matrix&, int64_t)> use) const {
  if (store_->Use(pool)) return use(store_->whole, 0);
  const int64_t least = shape_.panel_width * pool.threads();
  const int64_t step = EvenPiece(shape_.columns, kPartBytes / sizeof(float) / shape_.depth, least);
  for (int64_t column = 0; column < shape_.columns; column += step)
    use(store_->Lend(column, std::min(step, shape_.columns - column), pool).matrix, column);
  store_->ReleaseSource();
}

std::vector<float> PackBias(const StoredTensor* bias, int64_t size) {
  std::vector<float> values(RoundUp(size, simd::PanelWidth()));
  if (bias) std::memcpy(values.data(), bias->data.data(), size * sizeof(float));
  return values;
}

}  // namespace sard::cpu
