// The memory of a plan's buffers. They share one block, at offsets that are planned by capacity and
// hold for as long as the tensors fit. A tensor that does not fit gets memory of its own, and the
// offsets are planned again after the run.
#pragma once

#include <span>
#include <vector>

#include "runtime/plan.h"
#include "runtime/workspace.h"

namespace sard::runtime {

class Arena {
 public:
  Arena(const Plan& plan, Workspace& workspace);

  // Makes room for the sizes that follow from these inputs, so that even a first run fits.
  void Forecast(std::span<const Value> values);
  // Memory for the buffer. If it already has enough, that stays, along with its content.
  std::byte* Acquire(int buffer, int64_t bytes) {
    const Room& room = rooms_[buffer];
    return bytes <= room.capacity ? block_.data() + room.offset : AcquireOwn(buffer, bytes);
  }
  void Release(int buffer) {
    if (rooms_[buffer].own.data()) rooms_[buffer].own = {};
  }
  // What keeps an output's buffer alive outside the frame.
  const std::shared_ptr<std::byte>& Owner(int buffer) const { return rooms_[buffer].own.memory(); }
  // Call it between runs.
  void Settle() {
    if (outgrown_) PlanOffsets();
  }

 private:
  struct Room {
    int64_t offset = 0;
    int64_t capacity = -1;
    int64_t wanted = 0;
    Workspace::Block own;
    // An output that the caller still holds during the next run is free again by the one after,
    // and one that is too large for this run may suit the next.
    Workspace::Block spare;
  };

  std::byte* AcquireOwn(int buffer, int64_t bytes);
  bool Suits(const Workspace::Block& block, int buffer, int64_t bytes) const;
  void Want(Room& room, int64_t bytes);
  void PlanOffsets();

  const Plan& plan_;
  Workspace& workspace_;
  std::vector<Room> rooms_;
  Workspace::Block block_;
  std::vector<int64_t> covered_;  // The last forecast's size for each open axis of the inputs.
  bool forecast_made_ = false;
  bool outgrown_ = false;
};

}  // namespace sard::runtime
