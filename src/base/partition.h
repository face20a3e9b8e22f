// How a kernel's work is cut into tasks. Every kernel describes its work here, and has no rule of
// its own. It is a pure function, so tests can try machines that we do not have.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/processor.h"

namespace sard {

class ThreadPool;

// A count, for working out a cost that could overflow an integer.
inline double Real(int64_t count) { return static_cast<double>(count); }

struct Interval {
  int64_t size() const { return end - begin; }

  int64_t begin = 0, end = 0;
};

// An axis along which any piece can be computed alone, and gives the same bits. So it is never the
// axis of a sum.
struct WorkAxis {
  int64_t size = 1;
  // Cuts fall on multiples of this.
  int64_t unit = 1;
  // What each piece repeats, such as reading the other operand, as a number of extra elements.
  double overhead = 0;
  // The longest piece, though one unit is always allowed.
  int64_t most = INT64_MAX;
  // What a piece keeps in the L2 cache for each element. That limits it too, but not below `least`.
  int64_t cached_bytes = 0;
  int64_t least = 1;
};

// Some items of equal size, such as images or heads, each of rows and columns.
struct Work {
  int64_t items = 1;
  WorkAxis rows = {}, columns = {};
  // For one row and column, in simple operations on vectors' lanes: some 16 to a nanosecond.
  double cost = 1;
};

struct Task {
  int64_t item;
  Interval rows, columns;
  int thread = 0;  // Below Tasks::threads(), and no two tasks have the same one at once.
};

// They run through the columns first, then the rows, then the items.
class Tasks {
 public:
  // An axis in pieces whose lengths differ by at most a unit.
  struct Cut {
    Interval operator[](int64_t piece) const;
    int64_t longest() const;

    int64_t size = 1, unit = 1, pieces = 1;
  };

  Tasks() = default;
  Tasks(int64_t items, const Cut& rows, const Cut& columns, int threads)
      : items_(items), rows_(rows), columns_(columns), threads_(threads) {}

  int64_t count() const { return items_ * rows_.pieces * columns_.pieces; }
  Task operator[](int64_t index) const;
  const Cut& rows() const { return rows_; }
  const Cut& columns() const { return columns_; }
  // How many need scratch memory: 1 if the work is too little to share.
  int threads() const { return threads_; }

  // The pool has the number of threads that the work was cut up for.
  void Run(ThreadPool& pool, FunctionRef<void(const Task&)> run) const;

 private:
  int64_t items_ = 0;
  Cut rows_, columns_;
  int threads_ = 1;
};

// What a loop on several threads costs, in the units of Work::cost. Opening and closing it takes
// about half a microsecond, and its results then have to cross between caches.
inline constexpr double kCostOfALoop = 16384;

// The cut that should finish soonest.
Tasks Partition(const Work& work, const CacheSizes& caches, int threads);
// For this machine.
Tasks Partition(const Work& work, const ThreadPool& pool);

}  // namespace sard
