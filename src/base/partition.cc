#include "base/partition.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "sard/cancel.h"

namespace sard {
namespace {

// Each thread that joins a loop adds a little to its cost, and so does each task.
constexpr double kCostOfAThread = 512, kCostOfATask = 1024;
// Cores differ in speed and start at different times, so the last task is waited for. This part of
// it is counted, which makes tasks smaller for as long as that is cheap.
constexpr double kWaitForTheLast = 0.1;
// How many tasks each thread is given, beyond those that the limits call for.
constexpr int64_t kExtraRounds[] = {0, 1, 2, 3, 5, 7, 11, 15};

// The numbers of pieces that an axis allows.
struct Choices {
  Choices(const WorkAxis& axis, const CacheSizes& caches)
      : axis(axis), most(DivideUp(axis.size, axis.unit)) {
    int64_t longest = axis.most;
    if (axis.cached_bytes > 0)
      longest = std::min(longest, std::max(caches.l2 / 2 / axis.cached_bytes, axis.least));
    fewest = longest >= axis.size ? 1 : DivideUp(most, std::max<int64_t>(longest / axis.unit, 1));
  }

  int64_t Nearest(int64_t pieces) const { return std::clamp(pieces, fewest, most); }
  Tasks::Cut Cut(int64_t pieces) const { return {axis.size, axis.unit, pieces}; }
  // In elements, with what each piece repeats.
  double Mean(int64_t pieces) const { return Real(axis.size) / Real(pieces) + axis.overhead; }
  double Longest(int64_t pieces) const { return Real(Cut(pieces).longest()) + axis.overhead; }

  const WorkAxis& axis;
  int64_t most, fewest;
};

class Search {
 public:
  Search(const Work& work, const CacheSizes& caches, int threads)
      : work_(work),
        rows_(work.rows, caches),
        columns_(work.columns, caches),
        threads_(threads),
        best_(work.items, rows_.Cut(rows_.fewest), columns_.Cut(columns_.fewest), 1),
        best_time_(Real(best_.count()) * MeanTime(rows_.fewest, columns_.fewest)) {}

  Tasks Best() {
    if (threads_ == 1 || best_time_ < kCostOfALoop) return best_;
    const int64_t fewest = best_.count(), rounds = DivideUp(fewest, threads_);
    for (int64_t count = 2; count < threads_; count *= 2) TryCount(count);
    for (const int64_t extra : kExtraRounds) TryCount((rounds + extra) * threads_);
    return best_;
  }

 private:
  double MeanTime(int64_t rows, int64_t columns) const {
    return work_.cost * rows_.Mean(rows) * columns_.Mean(columns) + kCostOfATask;
  }

  // Each way to make about that many tasks.
  void TryCount(int64_t count) {
    const int64_t pieces = count / work_.items;
    const int64_t most_rows = rows_.Nearest(pieces / columns_.fewest);
    const int64_t tried = std::min(most_rows, rows_.fewest + 2 * threads_);
    for (int64_t rows = rows_.fewest; rows < tried; ++rows)
      Try(rows, columns_.Nearest(pieces / rows));
    Try(most_rows, columns_.Nearest(pieces / most_rows));
  }

  void Try(int64_t rows, int64_t columns) {
    const int64_t count = work_.items * rows * columns;
    const double longest = work_.cost * rows_.Longest(rows) * columns_.Longest(columns);
    const double time = Real(DivideUp(count, threads_) - 1) * MeanTime(rows, columns) +
                        (1 + kWaitForTheLast) * (longest + kCostOfATask) + kCostOfALoop +
                        kCostOfAThread * Real(std::min<int64_t>(count, threads_));
    if (time >= best_time_) return;
    best_ = {work_.items, rows_.Cut(rows), columns_.Cut(columns), threads_};
    best_time_ = time;
  }

  const Work& work_;
  const Choices rows_, columns_;
  const int threads_;
  Tasks best_;
  double best_time_;
};

}  // namespace

Interval Tasks::Cut::operator[](int64_t piece) const {
  if (pieces == 1) return {0, size};
  const int64_t units = DivideUp(size, unit), each = units / pieces, spare = units % pieces;
  const auto start = [&](int64_t i) { return (each * i + spare * i / pieces) * unit; };
  return {start(piece), piece + 1 == pieces ? size : start(piece + 1)};
}

int64_t Tasks::Cut::longest() const {
  return std::min(DivideUp(DivideUp(size, unit), pieces) * unit, size);
}

Task Tasks::operator[](int64_t index) const {
  const int64_t line = index / columns_.pieces;
  return {line / rows_.pieces, rows_[line % rows_.pieces], columns_[index % columns_.pieces]};
}

void Tasks::Run(ThreadPool& pool, FunctionRef<void(const Task&)> run) const {
  if (count() == 1) return run({0, {0, rows_.size}, {0, columns_.size}});
  if (threads_ > 1) {
    return pool.For(count(), [&](int64_t index, int thread) {
      Task task = (*this)[index];
      task.thread = thread;
      run(task);
    });
  }
  for (int64_t index = 0; index < count(); ++index) {
    if (index > 0) CheckCancelled();
    run((*this)[index]);
  }
}

Tasks Partition(const Work& work, const CacheSizes& caches, int threads) {
  if (work.items == 0 || work.rows.size == 0 || work.columns.size == 0) return {};
  return Search(work, caches, threads).Best();
}

Tasks Partition(const Work& work, const ThreadPool& pool) {
  return Partition(work, ThisProcessor().caches, pool.threads());
}

}  // namespace sard
