#include "base/partition.h"

#include <algorithm>
#include <random>

#include "base/format.h"
#include "support/tensors.h"

namespace sard::test {
namespace {

constexpr CacheSizes kCaches = {.l2 = 512 << 10};

Work Product(int64_t rows, int64_t depth, int64_t columns) {
  return {
      .rows = {rows, 6, 4}, .columns = {columns, 16, 2}, .cost = static_cast<double>(depth) / 2};
}

double Area(const Task& task, double more_rows = 0, double more_columns = 0) {
  return (static_cast<double>(task.rows.size()) + more_rows) *
         (static_cast<double>(task.columns.size()) + more_columns);
}

// The mean thread's work over the busiest one's, if each task goes to the first that is free.
double Balance(const Tasks& tasks, int threads) {
  std::vector<double> loads(threads);
  double total = 0;
  for (int64_t i = 0; i < tasks.count(); ++i) {
    *std::min_element(loads.begin(), loads.begin() + tasks.threads()) += Area(tasks[i]);
    total += Area(tasks[i]);
  }
  return total / threads / *std::max_element(loads.begin(), loads.end());
}

void ExpectFits(const Interval& piece, const WorkAxis& axis, const Tasks::Cut& cut) {
  EXPECT_GT(piece.size(), 0);
  EXPECT_EQ(piece.begin % axis.unit, 0);
  EXPECT_LE(piece.size(), cut.longest());
  EXPECT_LE(piece.size(), std::max(axis.most, axis.unit));
  if (axis.cached_bytes > 0 && piece.size() > std::max(axis.least, axis.unit)) {
    EXPECT_LE(piece.size() * axis.cached_bytes, kCaches.l2 / 2);
  }
}

TEST(PartitionTest, CoversAnyWorkOnceAndKeepsToItsLimits) {
  std::mt19937 random(17);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(random() % most + 1); };
  const auto axis = [&] {
    return WorkAxis{
        up_to(40), up_to(7), static_cast<double>(up_to(5) - 1), up_to(60), (up_to(4) - 1) << 13,
        up_to(6)};
  };
  for (int trial = 0; trial < 256; ++trial) {
    const Work work = {up_to(3), axis(), axis(), static_cast<double>(1 << up_to(16))};
    const int threads = trial % 64 + 1;
    SCOPED_TRACE(trial);
    const Tasks tasks = Partition(work, kCaches, threads);
    std::vector<int> visits(work.items * work.rows.size * work.columns.size);
    for (int64_t i = 0; i < tasks.count(); ++i) {
      const Task task = tasks[i];
      ExpectFits(task.rows, work.rows, tasks.rows());
      ExpectFits(task.columns, work.columns, tasks.columns());
      for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
        for (int64_t column = task.columns.begin; column < task.columns.end; ++column)
          ++visits.at((task.item * work.rows.size + row) * work.columns.size + column);
      }
    }
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), std::ssize(visits));
  }
}

TEST(PartitionTest, KeepsEveryThreadBusyAndRepeatsLittle) {
  const struct {
    const char* name;
    Work work;
  } cases[] = {
      {"one row times a wide matrix", Product(1, 4096, 11008)},
      {"a sentence through a transformer", Product(128, 768, 3072)},
      {"a small image with many channels", Product(49, 2048, 2048)},
      {"a large image with few channels", Product(12544, 147, 64)},
      {"a long row of cheap elements", {.columns = {1 << 22}, .cost = 2}},
      {"bands that share rows", {.rows = {112, 1, 1}, .columns = {256, 16}, .cost = 4000}},
  };
  for (const auto& [name, work] : cases) {
    for (int threads = 1; threads <= 64; ++threads) {
      SCOPED_TRACE(Format("{} on {} threads", name, threads));
      const Tasks tasks = Partition(work, kCaches, threads);
      // Few units do not go evenly into many threads, or into an odd number.
      const bool is_usual = threads <= 16 && threads % 2 == 0;
      EXPECT_GE(Balance(tasks, threads), is_usual ? 0.85 : 0.7);
      double done = 0;
      for (int64_t i = 0; i < tasks.count(); ++i)
        done += Area(tasks[i], work.rows.overhead, work.columns.overhead);
      const Task whole = {0, {0, work.rows.size}, {0, work.columns.size}};
      EXPECT_LE(done / Area(whole, work.rows.overhead, work.columns.overhead),
                is_usual ? 1.15 : 1.3);
    }
  }
}

TEST(PartitionTest, GivesLittleWorkToFewThreads) {
  EXPECT_EQ(Partition(Product(1, 64, 64), kCaches, 64).threads(), 1);
  EXPECT_EQ(Partition(Product(1, 64, 64), kCaches, 64).count(), 1);
  const Tasks some = Partition({.columns = {1 << 16}}, kCaches, 64);
  EXPECT_GT(some.count(), 1);
  EXPECT_LE(some.count(), 16);
}

TEST(PartitionTest, MakesNoTaskOfNoWork) {
  EXPECT_EQ(Partition({.items = 0}, kCaches, 4).count(), 0);
  EXPECT_EQ(Partition(Product(0, 64, 64), kCaches, 4).count(), 0);
}

}  // namespace
}  // namespace sard::test
