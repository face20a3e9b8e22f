#include "report/repeats.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <unordered_map>

#include "sard/cancel.h"

namespace sard::report {
namespace {

constexpr int kFewestNodes = 24;  // A smaller graph reads best as it is.
constexpr int kLeastSaving = 7;   // In nodes. A smaller fold hides more than it helps.

// Positions in which each operator equals the one `period` later.
struct Stretch {
  int begin;
  int end;
  int period;

  int count() const { return (end - begin) / period; }
  int saving() const { return (count() - 1) * period; }
  // Two long copies are often a coincidence that hides several runs of a shorter block.
  int64_t merit() const { return int64_t{saving()} * (count() - 1); }
};

class Finder {
 public:
  Finder(const Outline& outline, const std::vector<int>& nodes)
      : size_(static_cast<int>(nodes.size())), sources_(size_), live_(size_ + 1), taken_(size_) {
    constexpr uint64_t kBase = 0x9e3779b97f4a7c15;
    std::unordered_map<int, int> position_of;
    std::vector<int> last_reader(size_);
    for (int i = 0; i < size_; ++i) {
      const Outline::Node& node = outline.nodes[nodes[i]];
      operators_.push_back(&node.source->op_type);
      hashes_.push_back(hashes_.back() * kBase + std::hash<std::string>()(node.source->op_type));
      powers_.push_back(powers_.back() * kBase);
      for (const int value : node.reads) {
        const auto found = position_of.find(outline.values[value].producer);
        sources_[i].push_back(found == position_of.end() ? kNone : found->second);
        if (found != position_of.end()) last_reader[found->second] = i;
      }
      position_of[nodes[i]] = last_reader[i] = i;
    }
    for (int i = 0; i < size_; ++i) {
      ++live_[i + 1];
      --live_[last_reader[i] + 1];
    }
    for (int i = 0; i < size_; ++i) live_[i + 1] += live_[i];
  }

  std::vector<Repeat> Find() {
    // Stretches can overlap without end, so the work on them is kept in step with the graph's size.
    int64_t budget = int64_t{64} * size_;
    for (const auto& [rank, stretch] : Stretches()) {
      if (taken_[(stretch.begin + stretch.end) / 2]) continue;
      budget -= stretch.end - stretch.begin;
      if (budget < 0) break;
      Take(stretch);
    }
    std::vector<Repeat> in_order;
    for (const auto& [start, repeat] : repeats_) in_order.push_back(repeat);
    return in_order;
  }

 private:
  uint64_t Hash(int begin, int length) const {
    return hashes_[begin + length] - hashes_[begin] * powers_[length];
  }

  // For how many operators the positions agree, going on from both or going back.
  int Agreement(int first, int second, bool backwards) const {
    int low = 0, high = backwards ? first : size_ - second;
    while (low < high) {
      const int length = (low + high + 1) / 2, shift = backwards ? length : 0;
      if (Hash(first - shift, length) == Hash(second - shift, length)) {
        low = length;
      } else {
        high = length - 1;
      }
    }
    return low;
  }

  // The best come first. Any stretch covers a multiple of its period, so only those are tried.
  std::multimap<int64_t, Stretch> Stretches() const {
    std::multimap<int64_t, Stretch> stretches;
    for (int period = 1; 2 * period <= size_; ++period) {
      CheckCancelled();
      for (int at = 0; at + period < size_; at += period) {
        if (Hash(at, 1) != Hash(at + period, 1)) continue;
        const int ahead = Agreement(at, at + period, false);
        const Stretch stretch{at - Agreement(at, at + period, true), at + period + ahead, period};
        if (stretch.saving() >= kLeastSaving) stretches.emplace(-stretch.merit(), stretch);
        at += ahead / period * period;
      }
    }
    return stretches;
  }

  // Whether two blocks have the same operators and the same connections inside.
  bool AreAlike(int first, int second, int size) const {
    for (int i = 0; i < size; ++i) {
      const std::vector<int>&a = sources_[first + i], &b = sources_[second + i];
      if (*operators_[first + i] != *operators_[second + i] || a.size() != b.size()) return false;
      for (size_t k = 0; k < a.size(); ++k) {
        if (std::max(a[k] - first, kNone) != std::max(b[k] - second, kNone)) return false;
      }
    }
    return true;
  }

  void Take(const Stretch& whole) {
    const int size = whole.period, middle = (whole.begin + whole.end) / 2;
    Stretch free{middle, middle, size};
    while (free.begin > whole.begin && !taken_[free.begin - 1]) --free.begin;
    while (free.end < whole.end && !taken_[free.end]) ++free.end;
    if (free.saving() < kLeastSaving) return;
    // The copies are cut where the fewest values pass between them, even if that costs one copy.
    const auto rank = [&](int at) { return std::pair(live_[at + size], (at - free.end) / size); };
    int start = free.begin;
    for (int at = start; at < free.begin + size && at + 2 * size <= free.end; ++at) {
      if (rank(at) <= rank(start)) start = at;
    }
    while (start + size <= free.end) {
      int end = start + size;
      while (end + size <= free.end && AreAlike(start, end, size)) end += size;
      if (end - start - size >= kLeastSaving) {
        repeats_[start] = {start, size, (end - start) / size};
        std::fill(taken_.begin() + start, taken_.begin() + end, 1);
      }
      start = end;
    }
  }

  int size_;
  std::vector<const std::string*> operators_;
  std::vector<uint64_t> hashes_ = {0};  // Of each prefix of the operators.
  std::vector<uint64_t> powers_ = {1};
  std::vector<std::vector<int>> sources_;  // The position that makes each input.
  std::vector<int> live_;                  // How many earlier nodes are read from here on.
  std::vector<int> taken_;
  std::map<int, Repeat> repeats_;
};

}  // namespace

std::vector<Repeat> FindRepeats(const Outline& outline, const std::vector<int>& nodes) {
  return nodes.size() < kFewestNodes ? std::vector<Repeat>() : Finder(outline, nodes).Find();
}

}  // namespace sard::report
