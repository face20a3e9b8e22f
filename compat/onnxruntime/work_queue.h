#pragma once

#include <functional>
#include <memory>

namespace sard::ort {

// Starts jobs in order, on threads that last only while there is work.
class WorkQueue {
 public:
  explicit WorkQueue(int most_threads);
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;
  // Waits for all jobs. If one of them destroys the queue, the others go on without it.
  ~WorkQueue();

  // The job must not throw.
  void Add(std::function<void()> job);

 private:
  struct State;
  static void Work(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_;
};

}  // namespace sard::ort
