#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/arithmetic.h"
#include "base/memory.h"

namespace sard::runtime {
namespace {

// What has grown once tends to grow again, as a key-value cache does on every run.
int64_t WithHeadroom(int64_t size) { return size + std::min(size / 4, INT64_MAX - size); }

// The size is kNone if the input does not have the declared rank.
template <class Visit>
void ForEachOpenAxis(const Plan& plan, std::span<const Value> values, const Visit& visit) {
  for (const int input : plan.inputs) {
    const Dims& dims = plan.slots[input].type.dims();
    const bool fits =
        values[input].is_tensor() && values[input].tensor().rank() == std::ssize(dims);
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (!dims[axis].is_number())
        visit(dims[axis], fits ? values[input].tensor().shape()[axis] : kNone);
    }
  }
}

// Hands out ranges by best fit, and extends the end when none fits.
class RangeAllocator {
 public:
  int64_t Take(int64_t size) {
    constexpr int kMostTries = 256;  // Keeps a graph with a great many holes linear.
    auto best = holes_.end();
    int tries = 0;
    for (auto hole = holes_.begin(); hole != holes_.end() && tries++ < kMostTries; ++hole) {
      if (hole->second >= size && (best == holes_.end() || hole->second < best->second))
        best = hole;
    }
    if (best == holes_.end()) {
      const int64_t offset = top_;
      top_ = CheckedAdd(top_, size);
      peak_ = std::max(peak_, top_);
      return offset;
    }
    const auto [offset, length] = *best;
    holes_.erase(best);
    if (length > size) holes_.emplace(offset + size, length - size);
    return offset;
  }

  void Give(int64_t offset, int64_t size) {
    if (const auto next = holes_.find(offset + size); next != holes_.end()) {
      size += next->second;
      holes_.erase(next);
    }
    if (auto before = holes_.lower_bound(offset); before != holes_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        size += before->second;
        holes_.erase(before);
      }
    }
    if (offset + size == top_) {
      top_ = offset;
    } else {
      holes_.emplace(offset, size);
    }
  }

  int64_t peak() const { return peak_; }

 private:
  std::map<int64_t, int64_t> holes_;  // From offset to size.
  int64_t top_ = 0;
  int64_t peak_ = 0;
};

}  // namespace

Arena::Arena(const Plan& plan, Workspace& workspace)
    : plan_(plan), workspace_(workspace), rooms_(plan.buffers.size()) {}

// The sizes are those of one run. The largest of each axis over all runs could multiply to far more
// than any run needs.
void Arena::Forecast(std::span<const Value> values) {
  size_t axis = 0;
  bool grew = !std::exchange(forecast_made_, true);
  ForEachOpenAxis(plan_, values, [&](const Dim&, int64_t size) {
    if (axis == covered_.size()) covered_.push_back(kNone);
    grew |= size > covered_[axis++];
  });
  if (!grew) return;
  axis = 0;
  std::unordered_map<Dim, int64_t, analysis::DimHash> sizes;
  ForEachOpenAxis(plan_, values, [&](const Dim& symbol, int64_t size) {
    int64_t& covered = covered_[axis++];
    if (covered == kNone || size == kNone) {
      covered = size;
    } else if (size > covered || WithHeadroom(size) < covered) {
      covered = WithHeadroom(size);
    }
    if (covered != kNone) sizes.emplace(symbol, covered);
  });
  const std::function<std::optional<Dim>(const Dim&)> size_of = [&](const Dim& symbol) {
    const auto known = sizes.find(symbol);
    return known == sizes.end() ? std::nullopt : std::optional<Dim>(known->second);
  };
  for (size_t i = 0; i < rooms_.size(); ++i) {
    if (plan_.buffers[i].output != kNone) continue;
    const Dim bytes = plan_.buffers[i].bytes.Substitute(size_of);
    if (bytes.is_number() && bytes.number() <= workspace_.bytes_left())
      Want(rooms_[i], bytes.number());
  }
  Settle();
}

void Arena::Want(Room& room, int64_t bytes) {
  outgrown_ |= bytes > room.wanted;
  room.wanted = std::max(room.wanted, bytes);
}

bool Arena::Suits(const Workspace::Block& block, int buffer, int64_t bytes) const {
  if (!block.data() || block.size() < bytes) return false;
  // Only the session's state can hold a cache, and that is just what the cache must start with.
  if (plan_.buffers[buffer].cache_axis != kNone) return true;
  // Whoever keeps an output keeps all of its block.
  constexpr int64_t kSlack = 256;
  const bool snug =
      plan_.buffers[buffer].output == kNone || block.size() - bytes <= bytes / 2 + kSlack;
  return snug && block.memory().use_count() == 1;
}

std::byte* Arena::AcquireOwn(int buffer, int64_t bytes) {
  Room& room = rooms_[buffer];
  if (Suits(room.own, buffer, bytes)) return room.own.data();
  const bool is_held =
      plan_.buffers[buffer].cache_axis == kNone && room.own.memory().use_count() > 1;
  if (is_held || room.own.size() > bytes || Suits(room.spare, buffer, bytes))
    room.own.Swap(room.spare);
  if (!Suits(room.own, buffer, bytes)) {
    const bool regrown = std::max(room.capacity, room.own.size()) > 0 && room.own.size() < bytes;
    room.own = {};
    // A spare saves only time, so it must not be why a run passes the limit.
    if (std::max(bytes, room.spare.size()) > workspace_.bytes_left() / 16) room.spare = {};
    const bool roomy = regrown && bytes < workspace_.bytes_left() / 2;
    int64_t size = roomy ? WithHeadroom(bytes) : bytes;
    // A small cache would soon move again, and the pages that it has not reached cost nothing.
    constexpr int64_t kCacheRoom = 256 << 10;
    if (plan_.buffers[buffer].cache_axis != kNone && kCacheRoom < workspace_.bytes_left() / 1024)
      size = std::max(size, bytes + kCacheRoom);
    room.own = Workspace::Block(workspace_, size);
    if (plan_.buffers[buffer].output == kNone) Want(room, std::max<int64_t>(room.own.size(), 1));
  }
  return room.own.data();
}

void Arena::PlanOffsets() {
  outgrown_ = false;
  block_ = {};
  for (Room& room : rooms_) room.capacity = -1;
  const auto size = [&](int buffer) { return RoundUp(rooms_[buffer].wanted, kAlignment); };
  RangeAllocator ranges;
  int next = 0;
  for (int step = 0; step < std::ssize(plan_.steps); ++step) {
    for (; next < std::ssize(rooms_) && plan_.buffers[next].first_step == step; ++next) {
      if (size(next) > 0) rooms_[next].offset = ranges.Take(size(next));
    }
    for (const int buffer : plan_.steps[step].ended_buffers) {
      if (size(buffer) > 0) ranges.Give(rooms_[buffer].offset, size(buffer));
    }
  }
  // Near the limit, tensors get their memory one by one, which leaves no gaps and lets a refusal
  // name its node. The wishes start afresh, as later inputs may be smaller.
  if (ranges.peak() > workspace_.bytes_left() / 2) {
    for (Room& room : rooms_) room.wanted = 0;
    return;
  }
  block_ = Workspace::Block(workspace_, ranges.peak());
  for (int i = 0; i < std::ssize(rooms_); ++i) {
    if (size(i) > 0) rooms_[i].capacity = size(i);
  }
}

}  // namespace sard::runtime
